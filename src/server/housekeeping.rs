//! Prunes the tables that would otherwise only grow.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use crate::clock::{self, HOUR, MINUTE};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::lifecycle::{Erasure, Part, Registry};
use crate::store::Store;

const KIND: &str = "housekeeping";

pub const PARTS: &[Part] = &[Part::job(KIND, Erasure::Impersonal)];

struct Housekeeping(Registry);

pub async fn start(store: &Store, registry: Registry) -> Arc<dyn Handler> {
    // A full disk must not stop start-up. The job from an earlier run is still there.
    let _ = store.write(|tx| jobs::schedule(tx, KIND, "", clock::now() + MINUTE)).await;
    Arc::new(Housekeeping(registry))
}

#[async_trait]
impl Handler for Housekeeping {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 1, attempts: 1, drains: false }
    }

    async fn run(&self, _: &Job) -> Result<Outcome> {
        let registry = self.0.clone();
        Ok(Next::WaitUntil(clock::now() + HOUR).with(move |tx| registry.prune(tx)))
    }
}
