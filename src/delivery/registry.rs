//! The channels that are connected now. Each can be replaced while the server runs.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::RwLock;

use super::channel::{Capabilities, Channel};
use super::chat::{ChannelId, Platform};
use super::pace::Pacer;
use super::{outbox, platforms};
use crate::jobs;
use crate::store::{Store, Tx};

#[derive(Clone, Default)]
pub struct Channels(Arc<RwLock<HashMap<Platform, Arc<Connection>>>>);

/// A channel, and what is left of its rate limits.
pub struct Connection {
    pub channel: Arc<dyn Channel>,
    pub id: ChannelId,
    pub capabilities: Capabilities,
    pub pacer: Pacer,
}

impl Channels {
    pub fn get(&self, platform: &Platform) -> Option<Arc<Connection>> {
        self.0.read().get(platform).cloned()
    }

    /// Makes `channel` its platform's, or turns the platform off. What was waiting for such a change is then sent.
    /// A full disk must not stop start-up, so [`Self::keep_recording`] should follow.
    pub async fn set(&self, store: &Store, platform: Platform, channel: Option<Arc<dyn Channel>>) {
        match channel {
            Some(channel) => {
                let (id, capabilities) = (channel.id(), channel.capabilities());
                let connection =
                    Connection { channel, id, capabilities, pacer: Pacer::new(capabilities.rate) };
                self.0.write().insert(platform.clone(), connection.into())
            }
            None => self.0.write().remove(&platform),
        };
        let _ = self.record(store, &platform).await;
    }

    /// Returns once the store has a platform's present channel.
    pub async fn keep_recording(&self, store: &Store, platform: &Platform) {
        while self.record(store, platform).await.is_err() {
            tokio::time::sleep(jobs::backoff(1)).await;
        }
    }

    async fn record(&self, store: &Store, platform: &Platform) -> Result<()> {
        let (channel, platform) =
            (self.get(platform).map(|now| (now.id.clone(), now.capabilities)), platform.clone());
        let record = move |tx: &Tx<'_>| {
            let is_changed = platforms::set(tx, &platform, channel.as_ref())?;
            if is_changed { jobs::enqueue(tx, outbox::REDELIVER, "", &()) } else { Ok(()) }
        };
        store.write(record).await
    }
}
