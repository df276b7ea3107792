//! Looking after a server: checks, backups, exports and metrics.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Config;
use crate::health::Health;
use crate::jobs::Handler;
use crate::store::Store;

pub fn handlers(_store: &Store, _config: &Config, _health: &Health) -> Vec<Arc<dyn Handler>> {
    Vec::new()
}

pub fn routes(_store: &Store, _config: &Config, _health: &Health) -> Router {
    Router::new()
}

/// Called at start-up and after the settings change.
pub async fn follow_settings(_store: &Store, _config: &Config) -> Result<()> {
    Ok(())
}

/// What the CLI asks of a running server.
#[derive(Deserialize, Serialize)]
pub enum Request {}

pub async fn execute(_store: &Store, request: Request) -> Result<Value> {
    match request {}
}
