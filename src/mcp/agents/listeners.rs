//! The one consumer that each endpoint may have. None of this is stored: the inbox is what lasts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::ids::EndpointId;

const LEASE: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Listeners(Arc<Mutex<HashMap<EndpointId, Consumer>>>);

#[derive(Clone)]
pub struct Consumer {
    pub generation: String,
    /// A poller's place lasts until then, and a stream's as long as it does.
    pub lease: Option<Instant>,
    pub revoked: CancellationToken,
}

/// A stream's place, which is freed when this is dropped.
pub struct StreamSlot {
    listeners: Listeners,
    endpoint: EndpointId,
    pub consumer: Consumer,
}

impl Listeners {
    /// `None` if someone is listening already.
    pub fn stream(&self, endpoint: EndpointId) -> Option<StreamSlot> {
        Some(StreamSlot { consumer: self.take(endpoint, None)?, listeners: self.clone(), endpoint })
    }

    pub fn lease(&self, endpoint: EndpointId) -> Option<Consumer> {
        self.take(endpoint, Some(Instant::now() + LEASE))
    }

    /// Extends the lease of `generation`, if it still has it.
    pub fn renew(&self, endpoint: EndpointId, generation: &str) -> bool {
        let mut all = self.0.lock();
        let held = all
            .get_mut(&endpoint)
            .filter(|held| held.generation == generation && held.lease.is_some() && held.is_live());
        held.map(|held| held.lease = Some(Instant::now() + LEASE)).is_some()
    }

    pub fn current(&self, endpoint: EndpointId) -> Option<Consumer> {
        self.0.lock().get(&endpoint).filter(|held| held.is_live()).cloned()
    }

    pub fn revoke(&self, endpoint: EndpointId) {
        self.0.lock().remove(&endpoint).inspect(|held| held.revoked.cancel());
    }

    fn take(&self, endpoint: EndpointId, lease: Option<Instant>) -> Option<Consumer> {
        let mut all = self.0.lock();
        if all.get(&endpoint).is_some_and(Consumer::is_live) {
            return None;
        }
        let consumer = Consumer {
            generation: uuid::Uuid::new_v4().to_string(),
            lease,
            revoked: CancellationToken::new(),
        };
        all.insert(endpoint, consumer.clone());
        Some(consumer)
    }
}

impl Consumer {
    fn is_live(&self) -> bool {
        self.lease.is_none_or(|until| until > Instant::now())
    }
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        let mut all = self.listeners.0.lock();
        if all.get(&self.endpoint).is_some_and(|held| held.generation == self.consumer.generation) {
            all.remove(&self.endpoint);
        }
    }
}
