//! How a running server is doing, as it tells and as others ask.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use crate::config::{Mcp, Settings};
use crate::health::{Health, State};
use crate::http;
use crate::store::inspection::Inspection;
use crate::store::{self, Folder, Store};

const HTTPS_ADDRESS: &str = "https_address";
const ANSWER_TIME: Duration = Duration::from_secs(5);
const ANSWER_BYTES: usize = 1 << 20;

/// The body of `/health`. Whoever asks reads a part's state as text, since the server may be another release.
#[derive(Deserialize, Serialize)]
pub struct Report<S = State> {
    pub status: Status,
    /// The parts that are down.
    #[serde(default)]
    pub degraded: Vec<String>,
    pub parts: BTreeMap<String, S>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Degraded,
    /// The store cannot be written.
    Down,
}

pub async fn report(store: &Store, health: &Health) -> Report {
    let is_writable = store.is_writable().await;
    let mut parts = health.parts();
    parts.insert("store".into(), if is_writable { State::Ok } else { State::Down });
    let degraded: Vec<String> =
        parts.iter().filter(|(_, state)| **state == State::Down).map(|(name, _)| name.clone()).collect();
    let status = match (is_writable, degraded.is_empty()) {
        (false, _) => Status::Down,
        (true, false) => Status::Degraded,
        (true, true) => Status::Ok,
    };
    Report { status, degraded, parts }
}

/// `--domain` moves `listen`, and whoever asks is seldom given that flag. `None` for plain HTTP.
pub async fn note_https_address(store: &Store, address: Option<SocketAddr>) {
    let address = address.map(|address| address.to_string()).unwrap_or_default();
    // On a full disk, the asker's own settings have to do.
    let _ = store.write(move |tx| store::set_value(tx, HTTPS_ADDRESS, &address)).await;
}

fn https_address(settings: &Settings) -> Option<SocketAddr> {
    let data_dir = Folder::is_in_use(&settings.data_dir).then_some(&settings.data_dir)?;
    store::value(&Inspection::of_folder(data_dir).ok()?.db, HTTPS_ADDRESS).ok()??.parse().ok()
}

/// Asks the server that `settings` describe, on this machine.
pub async fn ask(settings: &Settings) -> Result<Report<String>> {
    let mut url = Mcp::local_url(https_address(settings).unwrap_or(settings.listen.0)).url().clone();
    url.set_path("health");
    let request = http::builder().no_proxy().build()?.get(url.clone()).timeout(ANSWER_TIME);
    let response = request.send().await.map_err(|error| {
        anyhow!(
            "nothing answers at {url} ({}); start `appliance serve`, or give this command the same `listen`",
            http::describe(error)
        )
    })?;
    let body = http::body(response, ANSWER_BYTES, ANSWER_TIME).await?;
    serde_json::from_slice(&body)
        .ok()
        .with_context(|| format!("what answers at {url} is not an appliance; check `listen`"))
}
