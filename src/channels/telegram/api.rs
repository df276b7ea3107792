//! The one place that calls Telegram. It keeps the token out of every error.

use std::time::Duration;

use reqwest::multipart::Form;
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::config::{self, Secret, WebUrl};
use crate::{http, text};

/// A hundred updates at their largest.
const ANSWER_BYTES: usize = 32 << 20;
/// A preview holds up the reply behind it, so it gets little time.
const PREVIEW_TIME: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It had no effect, so it is safe to repeat.
    #[error("Telegram is unreachable: {0}")]
    Unreachable(String),
    /// The request left, and may or may not have taken effect.
    #[error("outcome unknown: {0}")]
    Unknown(String),
    /// A 5xx. It most likely had no effect, but a gateway can fail after passing a request on.
    #[error("outcome unknown: {0}")]
    Failed(String),
    #[error("Telegram asks for a wait of {} s", .0.as_secs())]
    Wait(Duration),
    #[error("Telegram refused with {code}: {description}")]
    Refused { code: u16, description: String, moved_to: Option<i64> },
}

/// What a call is for, which decides how long it may take.
#[derive(Clone, Copy)]
pub enum Purpose {
    Preview,
    /// Waits for `getUpdates` to hold the request this long.
    Poll(Duration),
    Other,
}

pub struct Api {
    client: Client,
    base: WebUrl,
    token: Secret,
    pub timeout: Duration,
}

#[derive(Deserialize)]
struct Answer {
    ok: bool,
    result: Option<Box<RawValue>>,
    error_code: Option<u16>,
    #[serde(default)]
    description: String,
    #[serde(default)]
    parameters: Value,
}

impl Api {
    pub fn new(client: Client, token: Secret, settings: &config::Telegram) -> Self {
        let timeout = Duration::from_secs(settings.timeout_seconds.get().into());
        Self { client, base: settings.api_url.clone(), token, timeout }
    }

    /// The part of the token that is public.
    pub fn bot_id(&self) -> &str {
        self.token.expose().split(':').next().unwrap_or_default()
    }

    /// Returns the call's `result`.
    pub async fn call(&self, method: &str, params: &Value, purpose: Purpose) -> Result<Box<RawValue>, Error> {
        self.request(method, |request| request.json(params), purpose).await
    }

    /// Makes a call that has a file.
    pub async fn upload(&self, method: &str, form: Form) -> Result<Box<RawValue>, Error> {
        self.request(method, |request| request.multipart(form), Purpose::Other).await
    }

    /// The file at a `path` that `getFile` gave.
    pub async fn download(&self, path: &str, most_bytes: usize) -> anyhow::Result<Vec<u8>> {
        let bot = format!("bot{}", self.token.expose());
        let url = self.base.join(&Vec::from_iter(["file", &bot].into_iter().chain(path.split('/'))));
        let response = self
            .client
            .get(url)
            .timeout(self.timeout)
            .send()
            .await
            .and_then(reqwest::Response::error_for_status);
        http::body(
            response.map_err(|error| Error::Unreachable(http::describe(error)))?,
            most_bytes,
            self.timeout,
        )
        .await
    }

    async fn request(
        &self,
        method: &str,
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
        purpose: Purpose,
    ) -> Result<Box<RawValue>, Error> {
        let timeout = match purpose {
            Purpose::Preview => PREVIEW_TIME,
            Purpose::Poll(hold) => hold + self.timeout.min(Duration::from_secs(10)),
            Purpose::Other => self.timeout,
        };
        let url = self.base.join(&[&format!("bot{}", self.token.expose()), method]);
        self.post(fill(self.client.post(url)), timeout).await
    }

    async fn post(&self, request: RequestBuilder, timeout: Duration) -> Result<Box<RawValue>, Error> {
        let response = request.timeout(timeout).send().await.map_err(|error| {
            let kind = if error.is_connect() { Error::Unreachable } else { Error::Unknown };
            kind(http::describe(error))
        })?;
        let (status, asked_wait) = (response.status().as_u16(), http::retry_after(&response));
        let body = http::body(response, ANSWER_BYTES, timeout)
            .await
            .map_err(|error| Error::Unknown(error.to_string()))?;
        let answer = match serde_json::from_slice::<Answer>(&body) {
            Ok(Answer { ok: true, result, .. }) => return Ok(result.unwrap_or_default()),
            Ok(answer) => answer,
            Err(_) => return Err(from_gateway(status, asked_wait)),
        };
        let description = text::one_line(&self.token.scrub(&answer.description), 200);
        Err(match answer.error_code.unwrap_or(status) {
            429 => Error::Wait(wait(
                answer.parameters["retry_after"].as_u64().map(Duration::from_secs).or(asked_wait),
            )),
            504 => Error::Unknown(description),
            500.. => Error::Failed(description),
            code => Error::Refused {
                code,
                description,
                moved_to: answer.parameters["migrate_to_chat_id"].as_i64(),
            },
        })
    }
}

/// An answer that is not Telegram's own, but a proxy's.
fn from_gateway(status: u16, asked_wait: Option<Duration>) -> Error {
    let what = format!("HTTP {status}, with an answer that is not the Bot API's");
    match status {
        429 => Error::Wait(wait(asked_wait)),
        ..300 | 504 => Error::Unknown(what),
        500.. => Error::Failed(what),
        _ => Error::Unreachable(what),
    }
}

fn wait(asked: Option<Duration>) -> Duration {
    asked.unwrap_or(Duration::from_secs(5)).clamp(Duration::from_secs(1), Duration::from_secs(24 * 3600))
}

impl Error {
    /// Whether Telegram refused with any of `phrases`. Its wording changes, so only a part is matched.
    pub fn says(&self, phrases: &[&str]) -> bool {
        matches!(self, Self::Refused { description, .. } if phrases.iter().any(|phrase| description.to_lowercase().contains(phrase)))
    }

    /// What the operator can do about it, as the end of a sentence.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Refused { code: 401 | 404, .. } => "; check telegram.token",
            Self::Refused { code: 409, .. } => {
                "; another program is using this bot token, so stop one of the two"
            }
            _ if self.says(&["webhook"]) => "; public_url must be HTTPS on port 443, 80, 88 or 8443",
            _ => "",
        }
    }
}
