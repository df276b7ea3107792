//! Looking after a server: checks, backups, exports and metrics.

pub mod checks;
pub mod export;

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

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
#[serde(rename_all = "snake_case")]
pub enum Request {
    Export { what: export::What, format: export::Format, after: i64 },
}

pub async fn execute(store: &Store, request: Request) -> Result<Value> {
    Ok(match request {
        Request::Export { what, format, after } => {
            json!(store.read(move |db| export::page(db, what, format, after)).await?)
        }
    })
}
