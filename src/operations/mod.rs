//! Looking after a server: checks, backups, exports and metrics.

pub mod checks;
mod daily;
pub mod doctor;
pub mod export;
mod metrics;
pub mod status;

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::clock::Millis;
use crate::config::Config;
use crate::health::Health;
use crate::jobs::Handler;
use crate::store::{Store, backups};

pub fn handlers(store: &Store, config: &Config, health: &Health) -> Vec<Arc<dyn Handler>> {
    vec![Arc::new(daily::Daily::new(store.clone(), config.clone(), health.clone()))]
}

pub fn routes(store: &Store, config: &Config, health: &Health) -> Router {
    metrics::routes(store.clone(), config.clone(), health.clone())
}

/// Called at start-up and after the settings change.
pub async fn follow_settings(store: &Store, _config: &Config) -> Result<()> {
    store.write(daily::schedule).await
}

/// What the CLI asks of a running server.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Export { what: export::What, format: export::Format, after: i64 },
    NoteBackup { taken_at: Millis },
}

pub async fn execute(store: &Store, request: Request) -> Result<Value> {
    Ok(match request {
        Request::NoteBackup { taken_at } => {
            json!(store.write(move |tx| backups::note_elsewhere(tx, taken_at)).await?)
        }
        Request::Export { what, format, after } => {
            json!(store.read(move |db| export::page(db, what, format, after)).await?)
        }
    })
}
