//! The client for an OpenAI-compatible `/v1/embeddings`.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::vector::Vector;
use crate::config::{Secret, Settings};
use crate::http;

const MAX_ANSWER_BYTES: usize = 8 << 20;
const MAX_DIMENSIONS: usize = 8192;

/// An embedding model and how to reach it, by the settings as they were when a piece of work began.
pub struct Model {
    /// Includes the address, since servers such as llama.cpp answer to any name.
    pub id: String,
    pub name: String,
    url: Url,
    key: Option<Secret>,
}

/// Why texts got no vectors. A reason never quotes the answer, which may quote the key or the text.
#[derive(Debug, thiserror::Error)]
pub enum EmbedError {
    /// The endpoint would not take these texts. Others may fare better.
    #[error("{0}")]
    Refused(String),
    /// The endpoint is not working. `after` is how long it asked us to wait.
    #[error("{reason}")]
    Outage { reason: String, after: Option<Duration> },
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

impl Model {
    /// `None` while embeddings are off.
    pub fn of(settings: &Settings) -> Option<Self> {
        let (url, name) = settings.embeddings.active()?;
        let key = settings.embeddings.key.clone();
        Some(Self { id: format!("{name} at {url}"), name: name.into(), url: url.join(&["embeddings"]), key })
    }

    /// A vector for each text, all of one size.
    pub async fn embed(
        &self,
        client: &reqwest::Client,
        texts: &[&str],
        timeout: Duration,
    ) -> Result<Vec<Vector>, EmbedError> {
        let body = json!({ "model": self.name, "input": texts });
        let mut request = client.post(self.url.clone()).timeout(timeout).json(&body);
        if let Some(key) = &self.key {
            request = request.bearer_auth(key.expose());
        }
        let response = request.send().await.map_err(|error| outage(http::describe(error)))?;
        let reason = format!("the endpoint answered {}", response.status());
        match response.status().as_u16() {
            200 => {}
            400 | 413 | 422 => return Err(EmbedError::Refused(reason)),
            401 | 403 => return Err(outage(format!("{reason}; check embeddings.key"))),
            404 => return Err(outage(format!("{reason}; check embeddings.url and embeddings.model"))),
            _ => return Err(EmbedError::Outage { reason, after: http::retry_after(&response) }),
        }
        let body = http::body(response, MAX_ANSWER_BYTES, timeout)
            .await
            .map_err(|error| outage(format!("{error:#}")))?;
        read(&body, texts.len()).ok_or_else(|| outage("the answer is not one vector for each text".into()))
    }
}

fn outage(reason: String) -> EmbedError {
    EmbedError::Outage { reason, after: None }
}

fn read(body: &[u8], count: usize) -> Option<Vec<Vector>> {
    let Answer { mut data } = serde_json::from_slice(body).ok()?;
    data.sort_by_key(|item| item.index);
    let size = data.first()?.embedding.len();
    let is_sound = |item: &Embedding| {
        item.embedding.len() == size && item.embedding.iter().all(|value| value.is_finite())
    };
    (data.len() == count && (1..=MAX_DIMENSIONS).contains(&size) && data.iter().all(is_sound))
        .then(|| data.iter().map(|item| Vector::new(&item.embedding)).collect())
}
