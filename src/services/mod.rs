//! Sidecar services: containers with their own image, data and lifetime, shared by any number of instances.

pub mod catalog;
mod change;
mod client_env;
mod holders;
mod image;
mod instance;
mod lifecycle;
mod listing;
mod placement;
mod ports;
mod probe;
mod project;
mod runtime;
pub mod scaffold;
pub mod sidecars;
mod state;
mod teardown;
mod volume;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::config::Settings;
use catalog::Catalog;
use runtime::Runtime;
use state::State;

pub use change::Change;
pub use client_env::Client;
pub use lifecycle::Up;
pub use listing::Row;

/// The operations behind `appliance svc`. The supervisor calls the same ones.
#[derive(Clone)]
pub struct Services {
    settings: Arc<Settings>,
    catalog: Catalog,
    runtime: Runtime,
    state: State,
    voice: Voice,
}

/// Who hears of progress.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Voice {
    /// Standard error, with the runtime's own output as it builds.
    Terminal,
    Log,
}

impl Services {
    /// Fails without a container runtime.
    pub fn new(settings: Arc<Settings>, voice: Voice) -> Result<Self> {
        let (catalog, state) = (Catalog::new(&settings.catalog_dir), State::new(&settings.svc.state_dir));
        Ok(Self { runtime: Runtime::find(settings.svc.runtime)?, catalog, state, settings, voice })
    }

    fn say(&self, news: &str) {
        match self.voice {
            Voice::Terminal => eprintln!("{news}"),
            Voice::Log => tracing::info!("{news}"),
        }
    }

    fn health_time(&self) -> Duration {
        Duration::from_secs(self.settings.svc.health_seconds.get().into())
    }
}

/// A short, stable fingerprint of `parts`.
fn fingerprint<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let joined: Vec<u8> = parts
        .into_iter()
        .flat_map(|part| [&part.as_ref().len().to_le_bytes(), part.as_ref()].concat())
        .collect();
    crate::text::hex(&crate::text::hash(joined)[..8])
}
