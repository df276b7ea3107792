//! The calls that harnessd takes.

use std::time::Duration;

use futures_util::Stream;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use sse_stream::Sse;

use super::transcript;
use crate::clock::Millis;
use crate::config::{Secret, Settings, WebUrl};
use crate::engine::ModelError;
use crate::engine::history::Thread;
use crate::{http, text};

/// A conversation comes whole and unpaged.
const ANSWER_BYTES: usize = 32 << 20;
/// harnessd gives up on a request after 30 seconds itself.
const CALL_TIME: Duration = Duration::from_secs(35);

#[derive(Clone, Copy)]
pub struct Api<'a> {
    client: &'a Client,
    base: &'a WebUrl,
    key: Option<&'a Secret>,
}

pub(super) struct Refusal {
    pub fault: ModelError,
    pub may_have_started: bool,
}

pub(super) struct Listed {
    pub id: String,
    pub prompt: String,
    pub created_at: Millis,
}

impl<'a> Api<'a> {
    /// `None` unless `harness.url` is set.
    pub fn new(client: &'a Client, settings: &'a Settings) -> Option<Self> {
        Some(Self { client, base: settings.harness.url.as_ref()?, key: settings.harness.key.as_ref() })
    }

    /// What was said in a conversation. `None` if harnessd does not know it.
    pub async fn transcript(self, conversation: &str) -> Result<Option<Thread>, ModelError> {
        let found = self.get(self.request(Method::GET, &["conversations", conversation, "messages"])).await?;
        Ok(found.map(|found| transcript::read(&found["messages"])))
    }

    /// It deletes the stored copy. The one in its memory lasts until it restarts, and its run records stay.
    pub async fn delete_conversation(self, conversation: &str) -> Result<(), ModelError> {
        self.get(self.request(Method::DELETE, &["conversations", conversation])).await.map(drop)
    }

    /// Shows that it is harnessd, and that the key may start runs, without paying for one.
    pub async fn check(self) -> Result<(), ModelError> {
        let alive = self.get(self.authorized(self.client.get(self.base.join(&["healthz"])))).await?;
        alive.filter(|answer| answer["status"] == "ok").ok_or_else(not_harnessd)?;
        // Cancelling needs the same scope as starting, and no run has this id.
        self.cancel(&format!("run_{}", text::random_token())).await.map(drop)
    }

    pub(super) async fn start_run(self, request: &Value) -> Result<String, Refusal> {
        let sent = self.request(Method::POST, &["runs"]).json(request).timeout(CALL_TIME).send().await;
        let response = sent.map_err(|error| Refusal {
            may_have_started: !error.is_connect(),
            fault: self.unreachable(error),
        })?;
        let may_have_started = !response.status().is_client_error();
        let id = self
            .read(response)
            .await
            .and_then(|answer| answer["run_id"].as_str().map(Into::into).ok_or_else(not_harnessd));
        id.map_err(|fault| Refusal { fault, may_have_started })
    }

    /// `None` if there is none, or harnessd keeps no list.
    pub(super) async fn newest_run(self, conversation: &str) -> Result<Option<Listed>, ModelError> {
        let mut url = self.base.join(&["v1", "runs"]);
        url.query_pairs_mut().append_pair("conversation_id", conversation);
        let listing = self.get(self.authorized(self.client.get(url))).await?.unwrap_or_default();
        let runs = listing["runs"].as_array().into_iter().flatten().filter_map(|run| {
            let created_at = run["created_at"].as_str()?.parse::<jiff::Timestamp>().ok()?;
            Some((created_at, run["id"].as_str()?, run["prompt"].as_str()?))
        });
        Ok(runs.max().map(|(at, id, prompt)| Listed {
            id: id.into(),
            prompt: prompt.into(),
            created_at: at.as_millisecond(),
        }))
    }

    pub(super) async fn run_record(self, id: &str) -> Result<Option<Value>, ModelError> {
        self.get(self.request(Method::GET, &["runs", id])).await
    }

    /// Whether harnessd still has the run in memory.
    pub(super) async fn cancel(self, id: &str) -> Result<bool, ModelError> {
        Ok(self.get(self.request(Method::POST, &["runs", id, "cancel"])).await?.is_some())
    }

    /// The run's events after number `after`. `None` if harnessd no longer has it in memory.
    pub(super) async fn events(
        self,
        id: &str,
        after: Option<u64>,
    ) -> Result<Option<impl Stream<Item = anyhow::Result<Sse>> + use<>>, ModelError> {
        let mut request = self.request(Method::GET, &["runs", id, "events"]);
        if let Some(after) = after {
            request = request.header("last-event-id", format!("{id}:{after}"));
        }
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            status if status.is_success() => Ok(Some(http::events(response, ANSWER_BYTES, CALL_TIME))),
            _ => self.read(response).await.map(|_| None),
        }
    }

    /// `None` for what harnessd does not have, or does not keep.
    async fn get(self, request: RequestBuilder) -> Result<Option<Value>, ModelError> {
        let response = request.timeout(CALL_TIME).send().await.map_err(|error| self.unreachable(error))?;
        match response.status() {
            StatusCode::NOT_FOUND | StatusCode::NOT_IMPLEMENTED => Ok(None),
            _ => self.read(response).await.map(Some),
        }
    }

    async fn read(self, response: Response) -> Result<Value, ModelError> {
        let (status, retry_after) = (response.status().as_u16(), http::retry_after(&response));
        let body = http::body(response, ANSWER_BYTES, CALL_TIME)
            .await
            .map_err(|error| ModelError::outage(format!("harnessd: {error}")))?;
        let answer = serde_json::from_slice::<Value>(&body);
        if (200..300).contains(&status) {
            return answer.map_err(|_| not_harnessd());
        }
        let error = &answer.unwrap_or_default()["error"];
        let message = error["message"].as_str().or(error.as_str()).unwrap_or("no reason given");
        let message = text::one_line(&self.key.map_or_else(|| message.into(), |key| key.scrub(message)), 300);
        let reason = format!("harnessd answered {status}: {message}");
        Err(match status {
            400 if message.contains("conversation access denied") => ModelError::NotOurs,
            400 if message.contains("shutting down") => ModelError::outage(reason),
            400 | 413 => ModelError::Rejected(reason),
            401 | 403 => {
                ModelError::Misconfigured(format!("{reason}; check harness.key, which needs runs:write"))
            }
            408 | 429 | 500.. => ModelError::Outage { reason, status: Some(status), retry_after },
            _ => ModelError::Misconfigured(format!("{reason}; check harness.url")),
        })
    }

    fn request(self, method: Method, path: &[&str]) -> RequestBuilder {
        self.authorized(self.client.request(method, self.base.join(&[&["v1"], path].concat())))
    }

    fn authorized(self, request: RequestBuilder) -> RequestBuilder {
        match self.key {
            Some(key) => request.bearer_auth(key.expose()),
            None => request,
        }
    }

    fn unreachable(self, error: reqwest::Error) -> ModelError {
        ModelError::outage(format!("harnessd at {}: {}", self.base, http::describe(error)))
    }
}

fn not_harnessd() -> ModelError {
    ModelError::Garbled("it is not what harnessd sends; check harness.url".into())
}
