//! Wakes whoever waits for a commit about one topic.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::ids::IdentityId;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Something has changed in their inbox or transcript.
    Of(IdentityId),
    /// Someone has been erased, of whom work in flight may have read.
    Erasure,
}

impl From<IdentityId> for Topic {
    fn from(id: IdentityId) -> Self {
        Self::Of(id)
    }
}

#[derive(Default)]
pub struct Watchers(Mutex<HashMap<Topic, Vec<Weak<Notify>>>>);

pub struct Watch(Arc<Notify>);

impl Watchers {
    pub fn watch(&self, topic: Topic) -> Watch {
        let (watch, mut watchers) = (Watch(Arc::default()), self.0.lock());
        // Only now and then, since it looks at them all.
        if watchers.len() == watchers.capacity() {
            watchers.retain(|_, of_topic| of_topic.iter().any(|watcher| watcher.strong_count() > 0));
        }
        let of_topic = watchers.entry(topic).or_default();
        of_topic.retain(|watcher| watcher.strong_count() > 0);
        of_topic.push(Arc::downgrade(&watch.0));
        watch
    }

    pub fn wake(&self, topics: &[Topic]) {
        let watchers = self.0.lock();
        let all = topics.iter().filter_map(|topic| watchers.get(topic)).flatten();
        all.filter_map(Weak::upgrade).for_each(|watcher| watcher.notify_one());
    }
}

impl Watch {
    /// Resolves at once if there has been such a commit since the last time.
    pub async fn changed(&self) {
        self.0.notified().await;
    }
}
