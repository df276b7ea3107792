//! The findings of `doctor` and of set-up. Each names its cause and its fix in a sentence or two, and holds no secret.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::Serialize;

/// How long a live check waits for one call.
pub const CALL_TIME: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Off,
    Warning,
    Failed,
}

/// An error is a failed check.
pub type Finding = Result<(Status, String)>;

/// What a check can know of the server.
#[derive(Clone, Copy)]
pub enum Running<'a> {
    No,
    /// With the state of each part, as `/health` has them.
    Answering(&'a BTreeMap<String, String>),
    /// Something holds `data_dir`, but `/health` cannot be read.
    Silent,
}

pub fn ok(detail: impl ToString) -> Finding {
    Ok((Status::Ok, detail.to_string()))
}

pub fn off(detail: impl ToString) -> Finding {
    Ok((Status::Off, detail.to_string()))
}

pub fn warning(detail: impl ToString) -> Finding {
    Ok((Status::Warning, detail.to_string()))
}

/// A cause, as the rest of the program words it, and a fix, as sentences.
pub fn failure(cause: impl std::fmt::Display, fix: &str) -> anyhow::Error {
    let mut cause = format!("{cause:#}");
    // A setting's name or a path keeps its case.
    let starts_plainly = cause.split(' ').next().is_some_and(|word| !word.contains(['.', '_', '/']));
    if let Some(first) = cause.get_mut(..1).filter(|_| starts_plainly) {
        first.make_ascii_uppercase();
    }
    anyhow!(format!("{}. {fix}", cause.trim_end_matches('.')).trim_end().to_owned())
}
