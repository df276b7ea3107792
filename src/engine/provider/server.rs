//! Finds out which server is behind `model.url`, and how much it holds for one request.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use super::endpoint::Endpoint;
use crate::config::{Model, WebUrl};
use crate::engine::ModelError;
use crate::http;

/// How long an answer is trusted. A server may be restarted with another context.
const REFRESH_AFTER: Duration = Duration::from_secs(300);
/// The same for an answer that says nothing, as from a server that is still starting.
const UNCLEAR_REFRESH_AFTER: Duration = Duration::from_secs(20);
const PROBE_TIME: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// What Ollama holds unless it says otherwise.
const OLLAMA_CONTEXT_TOKENS: u32 = 4096;
/// Providers that are known to be neither server, and so are never asked.
const HOSTED_DOMAINS: &[&str] = &[
    "anthropic.com",
    "azure.com",
    "cerebras.ai",
    "deepinfra.com",
    "deepseek.com",
    "fireworks.ai",
    "googleapis.com",
    "groq.com",
    "mistral.ai",
    "ollama.com",
    "openai.com",
    "openrouter.ai",
    "together.ai",
    "together.xyz",
    "x.ai",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Server {
    pub kind: ServerKind,
    /// The tokens that it holds for one request, prompt and reply together, if it says.
    pub context_tokens: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ServerKind {
    Ollama,
    LlamaCpp,
    #[default]
    Other,
}

/// The last look at the server. Its lock is held during a look, so that only one is in flight.
#[derive(Default)]
pub struct ServerCache(Mutex<Option<Look>>);

struct Look {
    model: Model,
    outcome: Result<Server, ProbeError>,
    at: Instant,
}

#[derive(Clone)]
enum ProbeError {
    Unreachable(String),
    /// It is starting or overloaded, or it answers every unknown path with an error.
    Unclear(Server),
}

impl ServerCache {
    /// `name` is awaited only for Ollama, where each model has a context of its own.
    pub async fn get(
        &self,
        endpoint: Endpoint<'_>,
        name: impl Future<Output = Result<String, ModelError>>,
    ) -> Result<Server, ModelError> {
        let model = endpoint.model;
        let Some(url) = model.url.as_ref().filter(|url| !is_hosted(url)) else {
            return Ok(Server::default());
        };
        let asked_at = Instant::now();
        let mut last = self.0.lock().await;
        // A look that could not connect serves only those who were already waiting for it.
        let is_current = |look: &&Look| {
            let trusted_for = match look.outcome {
                Ok(_) => REFRESH_AFTER,
                Err(ProbeError::Unclear(_)) => UNCLEAR_REFRESH_AFTER,
                Err(ProbeError::Unreachable(_)) => Duration::ZERO,
            };
            look.at > asked_at || look.at.elapsed() < trusted_for
        };
        let earlier = last.as_ref().filter(|look| look.model == *model);
        let outcome = match earlier.filter(is_current) {
            Some(look) => look.outcome.clone(),
            None => {
                let outcome =
                    match (Probe { endpoint, url }.identify(name).await, earlier.map(|look| &look.outcome)) {
                        // A server that is too busy to say is still what it was.
                        (Err(ProbeError::Unclear(_)), Some(Ok(known))) => Ok(*known),
                        (outcome, _) => outcome,
                    };
                *last = Some(Look { model: model.clone(), outcome: outcome.clone(), at: Instant::now() });
                outcome
            }
        };
        match outcome {
            Ok(server) | Err(ProbeError::Unclear(server)) => Ok(server),
            Err(ProbeError::Unreachable(reason)) => Err(ModelError::outage(format!("{url}: {reason}"))),
        }
    }
}

/// Calls to a server's own API, which stands beside its `/v1`.
struct Probe<'a> {
    endpoint: Endpoint<'a>,
    url: &'a WebUrl,
}

impl Probe<'_> {
    async fn identify(
        &self,
        name: impl Future<Output = Result<String, ModelError>>,
    ) -> Result<Server, ProbeError> {
        let loaded = self.get(&["api", "ps"]).await?;
        if !loaded["models"].is_array() {
            return self.llama_cpp().await;
        }
        // The chat call that follows says what is wrong with the name or the model.
        let unclear = ProbeError::Unclear(Server { kind: ServerKind::Ollama, context_tokens: None });
        let name = name.await.map_err(|_| unclear.clone())?;
        // Ollama passes these on to its hosted service.
        if name.ends_with(":cloud") || name.ends_with("-cloud") {
            return Ok(Server::default());
        }
        let context_tokens = match loaded_context(&loaded, &name) {
            Some(tokens) => tokens,
            None => self.load_in_ollama(&name).await.ok_or(unclear)?,
        };
        Ok(Server { kind: ServerKind::Ollama, context_tokens: Some(context_tokens) })
    }

    async fn llama_cpp(&self) -> Result<Server, ProbeError> {
        let mut url = self.beside_v1(&["props"]);
        // With several models, it answers for the one that is named.
        if let Some(name) = &self.endpoint.model.name {
            url.query_pairs_mut().append_pair("model", name);
        }
        let props = self.send(self.endpoint.client.get(url), PROBE_TIME).await?;
        let slot_context = &props["default_generation_settings"]["n_ctx"];
        let kind = if slot_context.is_u64() { ServerKind::LlamaCpp } else { ServerKind::Other };
        Ok(Server { kind, context_tokens: token_count(slot_context) })
    }

    /// Ollama settles the context only when it loads a model, which a request without a prompt does.
    async fn load_in_ollama(&self, name: &str) -> Option<u32> {
        let load =
            self.endpoint.client.post(self.beside_v1(&["api", "generate"])).json(&json!({ "model": name }));
        self.send(load, self.endpoint.silence()).await.ok()?;
        loaded_context(&self.get(&["api", "ps"]).await.ok()?, name)
    }

    async fn get(&self, path: &[&str]) -> Result<Value, ProbeError> {
        self.send(self.endpoint.client.get(self.beside_v1(path)), PROBE_TIME).await
    }

    /// The answer, or null if the server has no such thing.
    async fn send(&self, request: RequestBuilder, time: Duration) -> Result<Value, ProbeError> {
        let unclear = ProbeError::Unclear(Server::default());
        let response = match self.endpoint.authorize(request).timeout(time).send().await {
            Ok(response) => response,
            Err(error) if error.is_connect() => return Err(ProbeError::Unreachable(http::describe(error))),
            Err(_) => return Err(unclear),
        };
        match response.status().as_u16() {
            200 => {
                let body = http::body(response, MAX_ANSWER_BYTES, time).await.unwrap_or_default();
                Ok(serde_json::from_slice(&body).unwrap_or_default())
            }
            408 | 429 | 500 | 502.. => Err(unclear),
            _ => Ok(Value::Null),
        }
    }

    fn beside_v1(&self, path: &[&str]) -> Url {
        let mut url = self.url.url().clone();
        let has_v1 = url.path().trim_end_matches('/').ends_with("/v1");
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty();
            if has_v1 {
                segments.pop();
            }
            segments.extend(path);
        }
        url
    }
}

/// The context of the model `name`, if it is in Ollama's list of loaded ones.
fn loaded_context(loaded: &Value, name: &str) -> Option<u32> {
    let plain = |name: &str| name.trim_end_matches(":latest").to_lowercase();
    let is_it = |entry: &&Value| entry["name"].as_str().is_some_and(|listed| plain(listed) == plain(name));
    let entry = loaded["models"].as_array()?.iter().find(is_it)?;
    Some(token_count(&entry["context_length"]).unwrap_or(OLLAMA_CONTEXT_TOKENS))
}

fn token_count(value: &Value) -> Option<u32> {
    value.as_u64().and_then(|count| u32::try_from(count).ok()).filter(|count| *count > 0)
}

fn is_hosted(url: &WebUrl) -> bool {
    let host = url.url().host_str().unwrap_or_default();
    HOSTED_DOMAINS
        .iter()
        .filter_map(|domain| host.strip_suffix(domain))
        .any(|rest| rest.is_empty() || rest.ends_with('.'))
}
