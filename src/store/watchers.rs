//! Wakes whoever waits for a commit about one topic.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tokio::sync::Notify;

#[derive(Default)]
pub struct Watchers(Mutex<HashMap<i64, Weak<Notify>>>);

pub struct Watch(Arc<Notify>);

impl Watchers {
    /// A topic has one watcher, the latest.
    pub fn watch(&self, topic: i64) -> Watch {
        let watch = Watch(Arc::default());
        self.lock().insert(topic, Arc::downgrade(&watch.0));
        watch
    }

    pub fn wake(&self, topics: &[i64]) {
        let watchers = self.lock();
        topics
            .iter()
            .filter_map(|topic| watchers.get(topic)?.upgrade())
            .for_each(|watcher| watcher.notify_one());
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<i64, Weak<Notify>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Watch {
    /// Resolves at once if there has been such a commit since the last time.
    pub async fn changed(&self) {
        self.0.notified().await;
    }
}
