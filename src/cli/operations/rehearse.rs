//! `appliance doctor --rehearse`.

use std::path::Path;

use anyhow::Result;

use crate::cli::output::{columns, progress};
use crate::config::Settings;
use crate::operations::rehearsal::{self, Outcome, script};
use crate::{http, text};

const SAID_CHARS: usize = 60;

/// What to print, and whether the model is good enough.
pub async fn run(settings: &Settings, file: Option<&Path>, json: bool) -> Result<(String, bool)> {
    let conversations = script::read(file)?;
    settings.wording()?.install();
    let bar = progress("rehearsing: {pos} of {len} conversations")?;
    bar.set_length(conversations.len().try_into()?);
    let report = rehearsal::rehearse(&http::client()?, settings, &conversations, || bar.inc(1)).await?;
    if json {
        return Ok((serde_json::to_string_pretty(&report)?, report.ok));
    }
    let row = |outcome: &Outcome| {
        let caught = outcome.caught.iter().map(|flaw| format!("caught: it {flaw}"));
        let findings = outcome.mistake.clone().into_iter().chain(caught);
        let status = if outcome.mistake.is_some() { "WRONG" } else { "right" };
        [
            status.into(),
            text::one_line(&outcome.says.join(" / "), SAID_CHARS),
            Vec::from_iter(findings).join("; "),
        ]
    };
    Ok((
        format!("{}\n\n{}", columns(report.conversations.iter().map(row).collect()), report.summary),
        report.ok,
    ))
}
