//! HTTP calls to the provider at `model.url`.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;

use crate::config::{Model, WebUrl};
use crate::engine::ModelError;
use crate::engine::error::Complaint;
use crate::http;

const MAX_LISTING_BYTES: usize = 16 << 20;
const MAX_ERROR_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Endpoint<'a> {
    pub client: &'a Client,
    pub model: &'a Model,
}

impl Endpoint<'_> {
    /// The inner error is the provider's refusal; the outer one means that it gave no answer.
    pub async fn post(self, path: &[&str], body: Vec<u8>) -> Result<Result<Response, Complaint>, ModelError> {
        let request = self.client.post(self.url()?.join(path)).header(CONTENT_TYPE, "application/json");
        self.send(self.authorize(request.body(body))).await
    }

    /// The names of the models on offer, in the provider's order.
    pub async fn models(self) -> Result<Vec<String>, ModelError> {
        let request = self.client.get(self.url()?.join(&["models"]));
        let response = match self.send(self.authorize(request)).await? {
            Ok(response) => response,
            Err(complaint) => match self.anthropic_models(&complaint).await {
                Some(response) => response,
                None => return Err(complaint.into_fault(self.model, &[])),
            },
        };
        let body = http::body(response, MAX_LISTING_BYTES, self.silence())
            .await
            .map_err(|error| ModelError::outage(error.to_string()))?;
        let listing: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Some providers, such as Together, give the bare list.
        let entries = listing.get("data").unwrap_or(&listing).as_array().into_iter().flatten();
        Ok(entries.filter_map(|entry| entry["id"].as_str().map(Into::into)).collect())
    }

    pub fn authorize(self, request: RequestBuilder) -> RequestBuilder {
        match &self.model.key {
            Some(key) => request.bearer_auth(key.expose()),
            None => request,
        }
    }

    /// The longest wait for the provider's next byte.
    pub fn silence(self) -> Duration {
        Duration::from_secs(self.model.silence_seconds.get().into())
    }

    /// Anthropic takes a bearer token for chat, but lists its models only under its own headers.
    async fn anthropic_models(self, complaint: &Complaint) -> Option<Response> {
        let key = self.model.key.as_ref().filter(|_| matches!(complaint.status, 400 | 401))?;
        let mut key = HeaderValue::from_str(key.expose()).ok()?;
        key.set_sensitive(true);
        let mut url = self.url().ok()?.join(&["models"]);
        url.query_pairs_mut().append_pair("limit", "1000");
        let request = self.client.get(url).header("x-api-key", key).header("anthropic-version", "2023-06-01");
        self.send(request).await.ok()?.ok()
    }

    async fn send(self, request: RequestBuilder) -> Result<Result<Response, Complaint>, ModelError> {
        let url = self.url()?;
        let response = tokio::time::timeout(self.silence(), request.send())
            .await
            .map_err(|_| {
                ModelError::outage(format!("{url} gave no answer in {} s", self.model.silence_seconds))
            })?
            .map_err(|error| ModelError::outage(format!("{url}: {}", http::describe(error))))?;
        if response.status().is_success() {
            return Ok(Ok(response));
        }
        let (status, retry_after) = (response.status().as_u16(), http::retry_after(&response));
        let body = http::body(response, MAX_ERROR_BYTES, self.silence()).await.unwrap_or_default();
        Ok(Err(Complaint { status, body: String::from_utf8_lossy(&body).into(), retry_after }))
    }

    fn url(&self) -> Result<&WebUrl, ModelError> {
        self.model.url.as_ref().ok_or_else(|| ModelError::Misconfigured("model.url is not set".into()))
    }
}
