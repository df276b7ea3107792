//! Works off the backlog of texts: as a job, or at once for one member.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::backlog;
use super::endpoint::Endpoint;
use super::meanings;
use super::model::{Fault, Model};
use crate::community::MemberId;
use crate::community::index::{self, EMBED};
use crate::jobs::{Handler, Job, Next, Outcome, Policy};
use crate::store::Store;

/// A model on a small CPU takes its time over a batch.
const JOB_PATIENCE: Duration = Duration::from_secs(120);
const MEMBER_PATIENCE: Duration = Duration::from_secs(5);

pub struct Embedder {
    pub store: Store,
    pub endpoint: Endpoint,
}

enum Step {
    Idle,
    Advanced,
    Failed(Fault),
}

impl Embedder {
    pub async fn catch_up(&self) -> Result<()> {
        self.endpoint.reset();
        let mut place = Some(0);
        while let Some(after) = place {
            let model = self.endpoint.model().map(|model| model.id);
            place = self.store.write(move |tx| backlog::adopt(tx, model.as_deref(), after)).await?;
        }
        Ok(())
    }

    pub async fn learn(&self, member: MemberId) -> Result<()> {
        while let Some(model) = self.endpoint.model_if_up() {
            match self.step(&model, Some(member), MEMBER_PATIENCE).await? {
                Step::Idle => return Ok(()),
                Step::Advanced | Step::Failed(Fault::Refused(_)) => {}
                Step::Failed(Fault::Outage { .. }) => break,
            }
        }
        if self.endpoint.model().is_some() { self.store.write(index::embed_soon).await } else { Ok(()) }
    }

    async fn step(&self, model: &Model, member: Option<MemberId>, patience: Duration) -> Result<Step> {
        let (stored, batch) =
            self.store.read(move |db| Ok((meanings::model(db)?, backlog::due(db, member)?))).await?;
        if batch.is_empty() || stored.is_none_or(|(name, _)| name != model.id) {
            return Ok(Step::Idle);
        }
        let texts: Vec<&str> = batch.iter().flat_map(|item| &item.texts).map(String::as_str).collect();
        let answer = if texts.is_empty() {
            Ok(Vec::new())
        } else if batch.iter().any(|item| item.is_suspect) {
            self.endpoint.embed_again(model, &texts, patience).await
        } else {
            self.endpoint.embed(model, &texts, patience).await
        };
        let model = model.id.clone();
        self.store
            .write(move |tx| match answer {
                Ok(vectors) => backlog::save(tx, &model, &batch, &vectors).map(|()| Step::Advanced),
                Err(fault) => backlog::put_off(tx, &batch, matches!(fault, Fault::Refused(_)))
                    .map(|()| Step::Failed(fault)),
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
        Ok(match self.step(&model, None, JOB_PATIENCE).await? {
            Step::Failed(Fault::Outage { reason, after }) => Next::Retry { reason, after }.into(),
            // It may be refusing everything, as some do for an unknown model.
            Step::Failed(Fault::Refused(reason)) if !self.endpoint.is_working() => Next::retry(reason).into(),
            Step::Failed(Fault::Refused(reason)) => {
                tracing::debug!("a batch of texts was not embedded: {reason}");
                Next::Done.with(backlog::schedule)
            }
            Step::Idle | Step::Advanced => Next::Done.with(backlog::schedule),
        })
    }
}
