//! The embeddings endpoint as the server uses it: rested after an outage, and reported to health.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use super::model::{EmbedError, Model};
use super::vector::Vector;
use crate::clock::{self, Millis, SECOND};
use crate::config::Config;
use crate::health::{Health, State};

const HEALTH_PART: &str = "embeddings";
/// After an outage, those who are waiting do without the endpoint for this long, or until the job gets through.
const REST_AFTER_OUTAGE: Millis = 30 * SECOND;

pub struct Endpoint {
    config: Config,
    client: reqwest::Client,
    health: Health,
    rests_until: AtomicI64,
}

impl Endpoint {
    pub fn new(config: Config, client: reqwest::Client, health: Health) -> Self {
        Self { config, client, health, rests_until: AtomicI64::new(0) }
    }

    /// `None` while embeddings are off.
    pub fn model(&self) -> Option<Model> {
        Model::of(&self.config.get())
    }

    /// The model, unless it was out just now.
    pub fn model_if_up(&self) -> Option<Model> {
        self.model().filter(|_| clock::now() >= self.rests_until.load(Ordering::Relaxed))
    }

    /// Forgets how the endpoint did under earlier settings.
    pub fn reset(&self) {
        self.rests_until.store(0, Ordering::Relaxed);
        self.health.set(HEALTH_PART, if self.model().is_some() { State::Untried } else { State::Off });
    }

    pub async fn embed(
        &self,
        model: &Model,
        texts: &[&str],
        timeout: Duration,
    ) -> Result<Vec<Vector>, EmbedError> {
        let outcome = model.embed(&self.client, texts, timeout).await;
        if matches!(outcome, Err(EmbedError::Outage { .. })) {
            self.rests_until.store(clock::now() + REST_AFTER_OUTAGE, Ordering::Relaxed);
        }
        self.note(model, outcome)
    }

    /// The same for texts that keep failing. Some servers answer 500 to a text that they cannot take, so
    /// if others have got through meanwhile, these are to blame.
    pub async fn embed_again(
        &self,
        model: &Model,
        texts: &[&str],
        timeout: Duration,
    ) -> Result<Vec<Vector>, EmbedError> {
        let outcome = model.embed(&self.client, texts, timeout).await.map_err(|error| match error {
            EmbedError::Outage { reason, after: None } if self.is_working() => EmbedError::Refused(reason),
            error => error,
        });
        self.note(model, outcome)
    }

    pub fn is_working(&self) -> bool {
        self.health.parts().get(HEALTH_PART) == Some(&State::Ok)
    }

    /// Reports an outcome to health, unless the settings have since named another model, and passes it on.
    fn note<T>(&self, model: &Model, outcome: Result<T, EmbedError>) -> Result<T, EmbedError> {
        match &outcome {
            _ if self.model().is_none_or(|current| current.id != model.id) => {}
            Ok(_) => {
                self.rests_until.store(0, Ordering::Relaxed);
                self.health.set(HEALTH_PART, State::Ok);
            }
            // One text says nothing of an endpoint that has been working.
            Err(EmbedError::Refused(_)) if self.is_working() => {}
            Err(EmbedError::Refused(reason) | EmbedError::Outage { reason, .. }) => {
                if self.health.set(HEALTH_PART, State::Down) {
                    tracing::warn!("search uses keywords alone until embeddings work: {reason}");
                }
            }
        }
        outcome
    }
}
