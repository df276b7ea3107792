//! Ages out old conversations once a day, a stretch of ids to a commit, so that other writes go on.

use anyhow::Result;
use async_trait::async_trait;

use crate::clock::{self, DAY, Millis};
use crate::community::{members, memory, transcript};
use crate::config::{Config, Settings};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::store::Tx;
use crate::{engine, messaging};

const KIND: &str = "retention";
const MEMBERS_A_STEP: u32 = 200;
const POSTS_A_STEP: i64 = 2000;

/// The last member and the last post that this day's sweep has been through.
type Place = (i64, i64);

pub fn follow_settings(tx: &Tx<'_>, settings: &Settings) -> Result<()> {
    if settings.community.retention_days == 0 {
        jobs::cancel_line(tx, KIND, "")
    } else {
        jobs::schedule(tx, KIND, "", clock::now())
    }
}

pub struct Sweeper(pub Config);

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
        let before = clock::now() - Millis::from(days) * DAY;
        Ok(Next::Done.with(move |tx| match step(tx, place, before)? {
            Some(place) => jobs::enqueue(tx, KIND, "", &place),
            None => jobs::schedule(tx, KIND, "", clock::now() + DAY),
        }))
    }
}

fn step(tx: &Tx<'_>, (member, post): Place, before: Millis) -> Result<Option<Place>> {
    if let Some(&last) = members::after(tx, member, MEMBERS_A_STEP)?.last() {
        engine::forgetting::age(tx, member + 1..=last, before)?;
        transcript::age(tx, member + 1..=last, before)?;
        memory::age_activity(tx, member + 1..=last, before)?;
        return Ok(Some((last, post)));
    }
    messaging::forgetting::age(tx, post + 1..=post + POSTS_A_STEP, before)?;
    Ok((post + POSTS_A_STEP < messaging::forgetting::last_id(tx)?).then_some((member, post + POSTS_A_STEP)))
}
