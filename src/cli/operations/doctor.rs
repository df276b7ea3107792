//! `appliance doctor`.

use anyhow::Result;
use serde_json::json;

use crate::cli::output::{columns, progress};
use crate::config::Loaded;
use crate::diagnosis::Status;
use crate::operations::doctor::{self, Check};

/// What to print, and whether nothing failed.
pub async fn run(loaded: Result<Loaded>, json: bool) -> Result<(String, bool)> {
    let _bar = progress("checking")?;
    let checks = doctor::examine(loaded).await?;
    let failed: Vec<_> =
        checks.iter().filter(|check| check.status == Status::Failed).map(|check| check.name).collect();
    let is_well = failed.is_empty();
    if json {
        return Ok((serde_json::to_string_pretty(&json!({ "ok": is_well, "checks": checks }))?, is_well));
    }
    let row = |Check { name, status, detail }| {
        let status = match status {
            Status::Ok => "ok",
            Status::Off => "off",
            Status::Warning => "warning",
            Status::Failed => "FAILED",
        };
        [status.into(), name.into(), detail]
    };
    let verdict = if is_well { "Nothing failed.".into() } else { format!("To fix: {}.", failed.join(", ")) };
    Ok((format!("{}\n\n{verdict}", columns(checks.into_iter().map(row).collect())), is_well))
}
