//! The ways a model call fails, sorted by what is worth doing next.

use std::time::Duration;

use serde_json::Value;

use crate::config::Model;
use crate::text;

const TOO_LONG: &[&str] = &[
    "context_length",
    "context length",
    "context size",
    "context window",
    "prompt is too long",
    "input token count",
    "maximum model length",
];
/// A match this long is a quotation, not chance.
const QUOTED_BYTES: usize = 16;
const OUT_OF_CREDIT: &[&str] = &["insufficient_quota", "insufficient balance"];

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// Down, slow or busy. It is likely to work later.
    #[error("the model is unavailable: {reason}")]
    Outage { reason: String, status: Option<u16>, retry_after: Option<Duration> },
    /// It answered, but not with anything usable. Worth a few more tries.
    #[error("the model's answer is unusable: {0}")]
    Garbled(String),
    #[error("the model's answer is empty")]
    Empty,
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
    #[error("harnessd holds the conversation for another tenant")]
    NotOurs,
    #[error("the turn ran past model.turn_seconds")]
    TimedOut,
    /// Our own side failed, most likely the store.
    #[error(transparent)]
    Local(#[from] anyhow::Error),
}

impl Fault {
    pub fn is_unusable_answer(&self) -> bool {
        matches!(self, Self::Garbled(_) | Self::Empty)
    }

    pub(super) fn outage(reason: impl Into<String>) -> Self {
        Self::Outage { reason: reason.into(), status: None, retry_after: None }
    }
}

/// A provider's "no", before it is understood.
pub(super) struct Complaint {
    pub status: u16,
    pub body: String,
    pub retry_after: Option<Duration>,
}

impl Complaint {
    /// No part of `private` goes into the fault, which will be logged.
    pub fn into_fault(self, model: &Model, private: &[&str]) -> Fault {
        let said = self.body.to_lowercase();
        let reason = format!("HTTP {}: {}", self.status, without_quotations(&self.summary(model), private));
        match self.status {
            413 => Fault::TooLong,
            400 | 422 | 500 | 502 if mentions(&said, TOO_LONG) => Fault::TooLong,
            status if status == 402 || mentions(&said, OUT_OF_CREDIT) => {
                Fault::Misconfigured(format!("{reason}; add credit to the account"))
            }
            408 | 409 | 425 | 429 | 500.. => {
                Fault::Outage { reason, status: Some(self.status), retry_after: self.retry_after }
            }
            401 | 403 => Fault::Misconfigured(format!("{reason}; check model.key")),
            ..400 | 404 | 405 => Fault::Misconfigured(format!(
                "{reason}; check model.name and model.url, which usually ends in /v1"
            )),
            _ => Fault::Rejected(reason),
        }
    }

    /// The provider's own sentence. The rest of the body may quote the prompt, so it is left out.
    fn summary(&self, model: &Model) -> String {
        let Ok(body) = serde_json::from_str::<Value>(&self.body) else {
            return "the answer is not JSON".into();
        };
        // Gemini wraps its error in a list.
        let body = body.get(0).unwrap_or(&body);
        let error = body.get("error").unwrap_or(body);
        let message = [error, &error["message"], &error["detail"]]
            .into_iter()
            .find_map(Value::as_str)
            .unwrap_or("no reason given");
        text::one_line(&model.key.as_ref().map_or_else(|| message.into(), |key| key.scrub(message)), 300)
    }
}

pub(super) fn mentions(said: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| said.contains(phrase))
}

/// `message` up to where it may start quoting a prompt or a reply: at a bracket, at several words
/// in quotes, or at a stretch of `private`.
pub(super) fn without_quotations(message: &str, private: &[&str]) -> String {
    let starts_quoting = |(at, c): &(usize, char)| {
        let rest = &message[*at..];
        let opens = matches!(c, '\'' | '"' | '`') && message[..*at].ends_with([' ', '=', ':', '(']);
        let stretch = &rest[..rest.ceil_char_boundary(QUOTED_BYTES)];
        matches!(c, '{' | '[')
            || (opens && rest[1..].split(*c).next().is_some_and(|quoted| quoted.contains(' ')))
            || (stretch.len() >= QUOTED_BYTES && private.iter().any(|text| text.contains(stretch)))
    };
    message
        .char_indices()
        .find(starts_quoting)
        .map_or_else(|| message.into(), |(at, _)| format!("{}…", &message[..at]))
}
