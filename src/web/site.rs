//! What every page's handler is given.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::link_limit::LinkLimiter;
use crate::config::Config;
use crate::connector::live::LiveTurns;
use crate::engine::Engine;
use crate::health::Health;
use crate::lifecycle::Registry;
use crate::matching::search::Finder;
use crate::mcp::agents::Ports;
use crate::store::Store;

pub struct Web {
    pub store: Store,
    pub config: Config,
    pub registry: Registry,
    pub live: LiveTurns,
    pub engine: Arc<Engine>,
    pub finder: Arc<Finder>,
    pub ports: Arc<Ports>,
    pub client: reqwest::Client,
    pub health: Health,
    pub is_demo: bool,
    /// Ends the chats' event streams, which would otherwise hold up a shutdown.
    pub stop: CancellationToken,
    /// In cookies' names, since a browser does not keep apart two servers on one host.
    pub cookie_mark: String,
    pub link_uses: LinkLimiter,
}

pub type State = axum::extract::State<Arc<Web>>;
