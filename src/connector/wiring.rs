//! The Connector's background work, for the server to run.

use std::sync::Arc;

use super::context::Connector;
use super::{agents, compactor, data, groups, preparation, recheck, requests, sharing, summarizer, turn};
use crate::community::announcements::Announcer;
use crate::config::Settings;
use crate::delivery::{Acknowledger, Exporter, Platform, Redelivery, Sender};
use crate::jobs::Handler;
use crate::store::Tx;

impl Connector {
    pub fn handlers(self: &Arc<Self>) -> Vec<Arc<dyn Handler>> {
        vec![
            Arc::new(requests::Requests(self.clone())),
            Arc::new(sharing::Sharing(self.clone())),
            Arc::new(agents::Admissions(self.clone())),
            Arc::new(agents::Deadlines),
            Arc::new(turn::Turns(self.clone())),
            Arc::new(summarizer::Summarizer(self.clone())),
            Arc::new(compactor::Compactor(self.clone())),
            Arc::new(groups::Groups(self.clone())),
            Arc::new(Announcer(self.store.clone())),
            Arc::new(data::erasure::Eraser {
                store: self.store.clone(),
                config: self.config.clone(),
                registry: self.registry.clone(),
            }),
            Arc::new(data::erasure::Rewriter(self.store.clone())),
            Arc::new(data::remote::RemoteEraser(self.clone())),
            Arc::new(data::retention::Sweeper(self.config.clone(), self.registry.clone())),
            Arc::new(data::upgrade::Upgrader(self.registry.clone())),
            Arc::new(recheck::Rechecker(self.clone())),
            Arc::new(Redelivery),
        ]
    }

    /// The handlers that each platform has of its own.
    pub fn handlers_for(self: &Arc<Self>, platform: &Platform) -> [Arc<dyn Handler>; 3] {
        let registry = self.registry.clone();
        let exporter: Exporter = Arc::new(move |db, export| data::export::file(db, &registry, export));
        [
            Arc::new(Sender::new(platform.clone(), self.store.clone(), self.channels.clone(), exporter)),
            Arc::new(Acknowledger::new(platform, self.channels.clone())),
            Arc::new(preparation::Preparer::new(platform, self.clone())),
        ]
    }
}

/// Schedules the background work that the settings call for.
pub fn follow_settings(tx: &Tx<'_>, settings: &Settings) -> anyhow::Result<()> {
    data::retention::follow_settings(tx, settings)?;
    data::remote::follow_settings(tx, settings)?;
    recheck::follow_settings(tx, settings)
}
