//! Works off the backlog of texts: as a job, or at once for a few documents that someone is waiting on.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::backlog::{self, EMBED};
use super::document::{DocumentId, Kind, Sources};
use super::endpoint::Endpoint;
use super::meanings;
use super::model::{EmbedError, Model};
use crate::jobs::{Handler, Job, Next, Outcome, Policy};
use crate::store::Store;

/// A model on a small CPU takes its time over a batch.
const JOB_TIMEOUT: Duration = Duration::from_secs(120);
const EMBED_NOW_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Embedder {
    pub store: Store,
    pub sources: Sources,
    pub endpoint: Endpoint,
}

enum Step {
    Idle,
    Advanced,
    Failed(EmbedError),
}

impl Embedder {
    /// Makes the configured model the one that vectors come from, dropping those of any other.
    pub async fn catch_up(&self) -> Result<()> {
        self.endpoint.reset();
        let mut place = Some(0);
        while let Some(after) = place {
            let model = self.endpoint.model().map(|model| model.id);
            place = self.store.write(move |tx| backlog::adopt(tx, model.as_deref(), after)).await?;
        }
        Ok(())
    }

    pub async fn embed_now(&self, documents: Arc<[(Kind, DocumentId)]>) -> Result<()> {
        while let Some(model) = self.endpoint.model_if_up() {
            match self.step(&model, Some(documents.clone()), EMBED_NOW_TIMEOUT).await? {
                Step::Idle => return Ok(()),
                Step::Advanced | Step::Failed(EmbedError::Refused(_)) => {}
                Step::Failed(EmbedError::Outage { .. }) => break,
            }
        }
        if self.endpoint.model().is_some() { self.store.write(backlog::embed_soon).await } else { Ok(()) }
    }

    /// Embeds one batch: from the whole backlog, or from `only` these documents.
    async fn step(
        &self,
        model: &Model,
        only: Option<Arc<[(Kind, DocumentId)]>>,
        timeout: Duration,
    ) -> Result<Step> {
        let sources = self.sources.clone();
        let (stored, batch) = self
            .store
            .read(move |db| Ok((meanings::model(db)?, backlog::due(db, &sources, only.as_deref())?)))
            .await?;
        if batch.is_empty() || stored.is_none_or(|(name, _)| name != model.id) {
            return Ok(Step::Idle);
        }
        let texts: Vec<&str> = batch.iter().flat_map(|item| &item.texts).map(String::as_str).collect();
        let answer = if texts.is_empty() {
            Ok(Vec::new())
        } else if batch.iter().any(|item| item.is_suspect) {
            self.endpoint.embed_again(model, &texts, timeout).await
        } else {
            self.endpoint.embed(model, &texts, timeout).await
        };
        let model = model.id.clone();
        self.store
            .write(move |tx| match answer {
                Ok(vectors) => backlog::save(tx, &model, &batch, &vectors).map(|()| Step::Advanced),
                Err(error) => backlog::put_off(tx, &batch, matches!(error, EmbedError::Refused(_)))
                    .map(|()| Step::Failed(error)),
            })
            .await
    }
}

#[async_trait]
impl Handler for Embedder {
    /// There is one such job, and it outlasts any outage.
    fn policy(&self) -> Policy {
        Policy { kind: EMBED, concurrency: 1, attempts: u32::MAX, drains: false }
    }

    async fn run(&self, _job: &Job) -> Result<Outcome> {
        let model = self.endpoint.model();
        // The vectors may have changed size, or the disk may have refused a change of settings.
        if self.store.read(meanings::model).await?.map(|(name, _)| name).as_ref()
            != model.as_ref().map(|model| &model.id)
        {
            self.catch_up().await?;
        }
        let Some(model) = model else { return Ok(Next::Done.with(backlog::schedule)) };
        Ok(match self.step(&model, None, JOB_TIMEOUT).await? {
            Step::Failed(EmbedError::Outage { reason, after }) => Next::Retry { reason, after }.into(),
            // It may be refusing everything, as some do for an unknown model.
            Step::Failed(EmbedError::Refused(reason)) if !self.endpoint.is_working() => {
                Next::retry(reason).into()
            }
            Step::Failed(EmbedError::Refused(reason)) => {
                tracing::debug!("a batch of texts was not embedded: {reason}");
                Next::Done.with(backlog::schedule)
            }
            Step::Idle | Step::Advanced => Next::Done.with(backlog::schedule),
        })
    }
}
