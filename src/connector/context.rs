//! What the Connector's work is done with.

use std::sync::Arc;

use super::live::LiveTurns;
use crate::config::{Config, Settings, WebUrl};
use crate::delivery::Channels;
use crate::engine::Engine;
use crate::lifecycle::Registry;
use crate::matching::search::Finder;
use crate::safety::Screener;
use crate::services::sidecars::Sidecars;
use crate::store::Store;

/// The parts that the Connector is made from. Whoever else needs one keeps a handle of their own.
pub struct Dependencies {
    pub store: Store,
    pub config: Config,
    pub registry: Registry,
    pub channels: Channels,
    pub engine: Arc<Engine>,
    pub finder: Arc<Finder>,
    pub screener: Screener,
    pub sidecars: Sidecars,
    /// Where harnessd reaches the tools.
    pub mcp_url: WebUrl,
    pub live: LiveTurns,
}

/// Outside this module it is only a handle, to be passed to the module's functions.
pub struct Connector {
    pub(super) store: Store,
    pub(super) config: Config,
    pub(super) registry: Registry,
    pub(super) channels: Channels,
    pub(super) engine: Arc<Engine>,
    pub(super) finder: Arc<Finder>,
    pub(super) screener: Screener,
    pub(super) sidecars: Sidecars,
    pub(super) mcp_url: WebUrl,
    pub(super) live: LiveTurns,
}

impl Connector {
    pub fn new(dependencies: Dependencies) -> Self {
        let Dependencies {
            store,
            config,
            registry,
            channels,
            engine,
            finder,
            screener,
            sidecars,
            mcp_url,
            live,
        } = dependencies;
        Self { store, config, registry, channels, engine, finder, screener, sidecars, mcp_url, live }
    }

    /// Where members' own MCP hosts reach the tools.
    pub(super) fn public_mcp_url(&self, settings: &Settings) -> WebUrl {
        settings.mcp.public_url.as_ref().unwrap_or(&self.mcp_url).clone()
    }

    /// Work that no one is waiting for gets a small share of the model.
    pub(super) fn background_concurrency(&self) -> usize {
        usize::from(self.config.get().model.concurrency.get()).div_ceil(8)
    }
}
