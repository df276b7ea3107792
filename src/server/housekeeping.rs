//! Prunes the tables that would otherwise only grow.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use crate::clock::{self, HOUR, MINUTE};
use crate::community::{consent, departed, invites, keys, reports, transcript};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::messaging::{collectives, replies, sending};
use crate::store::Store;
use crate::{connector, safety, telegram};

const KIND: &str = "housekeeping";

struct Housekeeping;

pub async fn start(store: &Store) -> Arc<dyn Handler> {
    // A full disk must not stop start-up. The job from an earlier run is still there.
    let _ = store.write(|tx| jobs::schedule(tx, KIND, "", clock::now() + MINUTE)).await;
    Arc::new(Housekeeping)
}

#[async_trait]
impl Handler for Housekeeping {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 1, attempts: 1, drains: false }
    }

    async fn run(&self, _: &Job) -> Result<Outcome> {
        Ok(Next::WaitUntil(clock::now() + HOUR).with(|tx| {
            jobs::prune_failed(tx)?;
            consent::prune(tx)?;
            departed::prune(tx)?;
            keys::prune(tx)?;
            transcript::prune(tx)?;
            invites::prune(tx)?;
            reports::prune(tx)?;
            collectives::prune(tx)?;
            replies::prune(tx)?;
            sending::prune(tx)?;
            safety::events::prune(tx)?;
            connector::limits::prune_usage(tx)?;
            telegram::seen::prune(tx)
        }))
    }
}
