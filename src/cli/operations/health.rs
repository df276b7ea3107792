//! `appliance health`.

use anyhow::Result;

use crate::config::Settings;
use crate::operations::status::{self, Status};

/// What to print, and whether the server can serve.
pub async fn run(settings: &Settings, json: bool) -> Result<(String, bool)> {
    let report = status::ask(settings).await?;
    let text = match report.status {
        _ if json => serde_json::to_string_pretty(&report)?,
        Status::Ok => "ok".into(),
        Status::Degraded => format!("degraded: {}", report.degraded.join(", ")),
        Status::Down => format!("down: {}", report.degraded.join(", ")),
    };
    Ok((text, report.status != Status::Down))
}
