//! An operation that an agent may not do, with one of the closed reasons that clients branch on.

use serde_json::{Value, json};

/// Returned as an error, so that it undoes the transaction that it interrupts.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0["detail"].as_str().or(.0["reason"].as_str()).unwrap_or_default())]
pub struct Refusal(pub Value);

impl Refusal {
    pub fn because(reason: &str, detail: impl Into<String>) -> anyhow::Error {
        Self(json!({ "reason": reason, "detail": detail.into() })).into()
    }

    pub fn of_collective(id: &str, failure: Value) -> anyhow::Error {
        Self(json!({ "reason": "collective-failed", "id": id, "failure": failure })).into()
    }
}
