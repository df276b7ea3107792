//! Ages out old conversations once a day, a stretch of ids to a commit, so that other writes go on.

use anyhow::Result;
use async_trait::async_trait;

use crate::clock::{self, DAY, Millis};
use crate::config::{Config, Settings};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::lifecycle::{Place, Registry};
use crate::store::Tx;

pub const KIND: &str = "retention";

pub fn follow_settings(tx: &Tx<'_>, settings: &Settings) -> Result<()> {
    if settings.community.retention_days == 0 {
        jobs::cancel_line(tx, KIND, "")
    } else {
        jobs::schedule(tx, KIND, "", clock::now())
    }
}

pub struct Sweeper(pub Config, pub Registry);

#[async_trait]
impl Handler for Sweeper {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 1, attempts: 10, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let (days, place) =
            (self.0.get().community.retention_days, job.payload::<Option<Place>>()?.unwrap_or_default());
        if days == 0 {
            return Ok(Next::Done.into());
        }
        let (before, registry) = (clock::now() - Millis::from(days) * DAY, self.1.clone());
        Ok(Next::Done.with(move |tx| match registry.retain(tx, place, before)? {
            Some(place) => jobs::enqueue(tx, KIND, "", &place),
            None => jobs::schedule(tx, KIND, "", clock::now() + DAY),
        }))
    }
}
