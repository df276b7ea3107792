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
const MAX_RETRY_DELAY: Duration = Duration::from_secs(3600);
/// The server could not make sense of what the model wrote this time.
const BAD_SAMPLE: &[&str] = &[
    // Groq
    "tool_use_failed",
    "json_validate_failed",
    "output_parse_failed",
    "failed_generation",
    // Ollama
    "error parsing tool call",
    "failed to parse json",
    "xml syntax error",
    // llama.cpp
    "failed to parse tool call",
    "failed to parse input at pos",
    "invalid diff",
    // Gemini
    "malformed_function_call",
];
/// Refusals that no request can get past, whatever status they come with, each with its fix.
const ACCOUNT_FAULTS: &[(&[&str], &str)] = &[
    (&["insufficient_quota", "insufficient balance", "credit balance is too low"], ADD_CREDIT),
    (&["api usage limits", "spend_limit_reached"], "raise the account's spending limit"),
    (&["limit: 0,"], "the account's plan has no quota for this model, so change the plan or model.name"),
    (&["api_key_invalid", "valid api key", "api key expired", "incorrect api key"], CHECK_KEY),
    (&["organization_on_hold", "organization_restricted"], "ask the provider about the account"),
    (&["user location is not supported"], "choose a provider that serves this server's country"),
    (&["model_decommissioned", "not a valid model id", "model not exist"], "check model.name"),
];
const ADD_CREDIT: &str = "add credit to the account";
const CHECK_KEY: &str = "check model.key";

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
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
    /// The allowance that this setting gives is used up for today.
    #[error("{0} is used up until midnight UTC")]
    OverLimit(&'static str),
    /// Whoever it was for has been banned, or has left the community's group.
    #[error("the member is shut out")]
    ShutOut,
    /// It had read of someone who has since been erased, and must start again without that.
    #[error("a member whom it had read of was erased")]
    Recalled,
    /// Our own side failed, most likely the store.
    #[error(transparent)]
    Local(#[from] anyhow::Error),
}

impl ModelError {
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
    pub fn into_fault(self, model: &Model, private: &[&str]) -> ModelError {
        if self.is_about_one_sample() {
            // The provider's sentence goes on to quote the reply.
            return ModelError::Garbled(format!(
                "HTTP {}: the provider could not parse what the model wrote",
                self.status
            ));
        }
        if let Some(allowance) = self.exceeded_allowance() {
            tracing::warn!(
                "a prompt is over the account's {allowance} tokens per minute; raise that limit, or lower model.context_tokens"
            );
            return ModelError::TooLong;
        }
        let said = self.body.to_lowercase();
        let reason = format!("HTTP {}: {}", self.status, without_quotations(&self.summary(model), private));
        let account_fix = ACCOUNT_FAULTS.iter().find(|(phrases, _)| mentions(&said, phrases));
        match self.status {
            413 => ModelError::TooLong,
            400 | 422 | 500 | 502 if mentions(&said, TOO_LONG) => ModelError::TooLong,
            _ if let Some((_, fix)) = account_fix => ModelError::Misconfigured(format!("{reason}; {fix}")),
            402 => ModelError::Misconfigured(format!("{reason}; {ADD_CREDIT}")),
            // 498 is Groq's, for a lack of capacity.
            408 | 409 | 425 | 429 | 498 | 500.. => ModelError::Outage {
                reason,
                status: Some(self.status),
                retry_after: self.retry_after.or_else(|| self.retry_delay()),
            },
            401 | 403 => ModelError::Misconfigured(format!("{reason}; {CHECK_KEY}")),
            ..400 | 404 | 405 => ModelError::Misconfigured(format!(
                "{reason}; check model.name and model.url, which usually ends in /v1"
            )),
            _ => ModelError::Rejected(reason),
        }
    }

    /// Whether it is about what the model wrote, so that the same request may well succeed.
    pub fn is_about_one_sample(&self) -> bool {
        mentions(&self.body.to_lowercase(), BAD_SAMPLE)
    }

    /// The account's tokens per minute, if this one request needs more, so that waiting cannot help.
    /// Groq says so with a 413 and OpenAI with a 429, and both count the reply limit.
    pub fn exceeded_allowance(&self) -> Option<u32> {
        let said = self.body.to_lowercase();
        let (_, rest) = said.split_once("request too large")?.1.split_once("(tpm): limit ")?;
        let allowance = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        allowance.filter(|tokens| *tokens > 0 && matches!(self.status, 413 | 429))
    }

    /// Gemini's wait, which is in the body and rounded down to a second.
    fn retry_delay(&self) -> Option<Duration> {
        let error = self.error()?;
        let delay = error["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
        let seconds: f64 = delay.strip_suffix('s')?.parse().ok()?;
        Some(Duration::try_from_secs_f64(seconds + 1.0).ok()?.min(MAX_RETRY_DELAY))
    }

    fn error(&self) -> Option<Value> {
        let body: Value = serde_json::from_str(&self.body).ok()?;
        // Gemini wraps its error in a list.
        let body = body.get(0).unwrap_or(&body);
        Some(body.get("error").unwrap_or(body).clone())
    }

    /// The provider's own sentence. The rest of the body may quote the prompt, so it is left out.
    fn summary(&self, model: &Model) -> String {
        let Some(error) = &self.error() else { return "the answer is not JSON".into() };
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
