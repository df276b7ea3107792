//! The ways a model call fails, sorted by what is worth doing next.

use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// Down, slow or busy. It is likely to work later.
    #[error("the model is unavailable: {reason}")]
    Outage { reason: String, retry_after: Option<Duration> },
    /// It answered, but not with anything usable. Worth a few more tries.
    #[error("the model's answer is unusable: {0}")]
    Garbled(String),
    /// The key, the account or the address is wrong, so any request would fail.
    #[error("the model cannot be used: {0}")]
    Misconfigured(String),
    /// It objects to this request, and would again.
    #[error("the model rejected the request: {0}")]
    Rejected(String),
    #[error(
        "the prompt does not fit the model's context; set model.context_tokens to what the model can hold"
    )]
    TooLong,
    #[error("the model was still calling tools after model.max_steps")]
    Looped,
    /// Our own side failed, most likely the store.
    #[error(transparent)]
    Local(#[from] anyhow::Error),
}

impl Fault {
    pub(super) fn outage(reason: impl Into<String>) -> Self {
        Self::Outage { reason: reason.into(), retry_after: None }
    }
}
