//! Compacts a member's history in the background, so that no turn waits for it.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::Connector;
use super::metering::Payer;
use crate::community::MemberId;
use crate::connector::metering::after_fault;
use crate::engine::Compaction;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::store::Tx;

pub const KIND: &str = "compact";

/// One at a time is enough: if the history is still crowded afterwards, the next turn asks again.
pub fn enqueue(tx: &Tx<'_>, member: MemberId, plan: Compaction) -> Result<()> {
    let key = member.to_string();
    if jobs::is_busy(tx, KIND, &key)? { Ok(()) } else { jobs::enqueue(tx, KIND, &key, &plan) }
}

pub struct Compactor(pub Arc<Connector>);

#[async_trait]
impl Handler for Compactor {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: self.0.background_concurrency(), attempts: 120, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let (connector, payer, plan) = (&self.0, Payer::new(job.key.parse()?), job.payload()?);
        let (compacted, charge) = connector
            .metered(&connector.config.get(), payer, async |context| {
                connector.engine.compact(context, plan).await
            })
            .await;
        let next = compacted.map_or_else(|fault| after_fault(&fault, job.failures), |_| Next::Done);
        Ok(next.with(move |tx| charge.record(tx)))
    }
}
