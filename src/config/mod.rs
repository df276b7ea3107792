//! Settings: their layers, their checks, and the one handle that running code reads them through.

mod editing;
mod faults;
mod layers;
mod settings;
mod sources;
mod times;
mod values;

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::watch;

pub use layers::{Effective, FILE_NAME, Flags, Loaded};
pub use settings::*;
pub use sources::Entry;
pub use times::{Weekly, Zone};
pub use values::{Listen, Secret, WebUrl, is_loopback};

/// The current settings. Take one snapshot for a piece of work, so that it sees one version.
#[derive(Clone)]
pub struct Config {
    current: watch::Sender<Arc<Settings>>,
    flags: Arc<Flags>,
}

impl Config {
    pub fn new(settings: Settings, flags: Flags) -> Self {
        Self { current: watch::Sender::new(Arc::new(settings)), flags: Arc::new(flags) }
    }

    pub fn get(&self) -> Arc<Settings> {
        self.current.borrow().clone()
    }

    /// Tells of each reload.
    pub fn changes(&self) -> watch::Receiver<Arc<Settings>> {
        self.current.subscribe()
    }

    /// What the sources say now, with each value's origin.
    pub fn sources(&self) -> Result<Loaded> {
        Loaded::read(&self.flags)
    }

    /// Reads the sources again. Returns whether some change has to wait for a restart.
    /// On an error the running settings stay.
    pub fn reload(&self) -> Result<bool> {
        let mut settings = self.sources()?.settings;
        settings.wording()?.install();
        let needs_restart = settings.keep_fixed(&self.get());
        self.current.send_replace(Arc::new(settings));
        Ok(needs_restart)
    }
}
