//! What all agents' endpoints share.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::listeners::Listeners;
use crate::connector::Connector;
use crate::store::Store;

pub struct Hub {
    pub store: Store,
    /// It screens and judges what an agent sends.
    pub connector: Arc<Connector>,
    pub listeners: Listeners,
}

/// The MCP server behind them. `stop` ends its streams.
#[derive(Clone)]
pub struct Agents {
    pub hub: Arc<Hub>,
    pub stop: CancellationToken,
}
