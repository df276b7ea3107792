//! The client for an OpenAI-compatible `/v1/embeddings`.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::vector::Vector;
use crate::clock::{self, Millis, SECOND};
use crate::config::{Config, Secret};
use crate::health::{Health, State};
use crate::http;

const PART: &str = "embeddings";
const ANSWER_BYTES: usize = 8 << 20;
const MOST_DIMENSIONS: usize = 8192;
/// After an outage, those who are waiting do without the endpoint for this long, or until the job gets through.
const REST: Millis = 30 * SECOND;

/// The settings, as they were when a piece of work began.
pub struct Model {
    /// Includes the address, since servers such as llama.cpp answer to any name.
    pub id: String,
    name: String,
    url: Url,
    key: Option<Secret>,
}

/// A reason never quotes the answer, which may quote the key or the text.
pub enum Fault {
    /// Other texts may fare better.
    Refused(String),
    Outage {
        reason: String,
        after: Option<Duration>,
    },
}

pub struct Endpoint {
    config: Config,
    client: reqwest::Client,
    health: Health,
    rests_until: AtomicI64,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Endpoint {
    pub fn new(config: Config, client: reqwest::Client, health: Health) -> Self {
        Self { config, client, health, rests_until: AtomicI64::new(0) }
    }

    /// `None` while embeddings are off.
    pub fn model(&self) -> Option<Model> {
        let settings = self.config.get();
        let (url, name) = settings.embeddings.active()?;
        let key = settings.embeddings.key.clone();
        Some(Model { id: format!("{name} at {url}"), name: name.into(), url: url.join(&["embeddings"]), key })
    }

    /// The model, unless it was out just now.
    pub fn model_if_up(&self) -> Option<Model> {
        self.model().filter(|_| clock::now() >= self.rests_until.load(Ordering::Relaxed))
    }

    /// Forgets how the endpoint did under earlier settings.
    pub fn reset(&self) {
        self.rests_until.store(0, Ordering::Relaxed);
        self.health.set(PART, if self.model().is_some() { State::Untried } else { State::Off });
    }

    /// A vector for each text, all of one size.
    pub async fn embed(
        &self,
        model: &Model,
        texts: &[&str],
        patience: Duration,
    ) -> Result<Vec<Vector>, Fault> {
        let outcome = self.ask(model, texts, patience).await;
        if matches!(outcome, Err(Fault::Outage { .. })) {
            self.rests_until.store(clock::now() + REST, Ordering::Relaxed);
        }
        self.note(model, outcome)
    }

    /// The same for texts that keep failing. Some servers answer 500 to a text that they cannot take, so
    /// if others have got through meanwhile, these are to blame.
    pub async fn embed_again(
        &self,
        model: &Model,
        texts: &[&str],
        patience: Duration,
    ) -> Result<Vec<Vector>, Fault> {
        let outcome = self.ask(model, texts, patience).await.map_err(|fault| match fault {
            Fault::Outage { reason, after: None } if self.is_working() => Fault::Refused(reason),
            fault => fault,
        });
        self.note(model, outcome)
    }

    pub fn is_working(&self) -> bool {
        self.health.parts().get(PART) == Some(&State::Ok)
    }

    fn note<T>(&self, model: &Model, outcome: Result<T, Fault>) -> Result<T, Fault> {
        match &outcome {
            _ if self.model().is_none_or(|current| current.id != model.id) => {}
            Ok(_) => {
                self.rests_until.store(0, Ordering::Relaxed);
                self.health.set(PART, State::Ok);
            }
            // One text says nothing of an endpoint that has been working.
            Err(Fault::Refused(_)) if self.is_working() => {}
            Err(Fault::Refused(reason) | Fault::Outage { reason, .. }) => {
                if self.health.set(PART, State::Down) {
                    tracing::warn!("search uses keywords alone until embeddings work: {reason}");
                }
            }
        }
        outcome
    }

    async fn ask(&self, model: &Model, texts: &[&str], patience: Duration) -> Result<Vec<Vector>, Fault> {
        let body = json!({ "model": model.name, "input": texts });
        let mut request = self.client.post(model.url.clone()).timeout(patience).json(&body);
        if let Some(key) = &model.key {
            request = request.bearer_auth(key.expose());
        }
        let response = request.send().await.map_err(|error| outage(http::describe(error)))?;
        let reason = format!("the endpoint answered {}", response.status());
        match response.status().as_u16() {
            200 => {}
            400 | 413 | 422 => return Err(Fault::Refused(reason)),
            401 | 403 => return Err(outage(format!("{reason}; check embeddings.key"))),
            404 => return Err(outage(format!("{reason}; check embeddings.url and embeddings.model"))),
            _ => return Err(Fault::Outage { reason, after: http::retry_after(&response) }),
        }
        let body = http::body(response, ANSWER_BYTES, patience)
            .await
            .map_err(|error| outage(format!("{error:#}")))?;
        read(&body, texts.len()).ok_or_else(|| outage("the answer is not one vector for each text".into()))
    }
}

fn outage(reason: String) -> Fault {
    Fault::Outage { reason, after: None }
}

fn read(body: &[u8], count: usize) -> Option<Vec<Vector>> {
    let Answer { mut data } = serde_json::from_slice(body).ok()?;
    data.sort_by_key(|item| item.index);
    let size = data.first()?.embedding.len();
    let is_sound = |item: &Embedding| {
        item.embedding.len() == size && item.embedding.iter().all(|value| value.is_finite())
    };
    (data.len() == count && (1..=MOST_DIMENSIONS).contains(&size) && data.iter().all(is_sound))
        .then(|| data.iter().map(|item| Vector::new(&item.embedding)).collect())
}
