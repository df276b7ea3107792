//! Compacts a member's history in the background, so that no turn waits for it.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::{Connector, after_fault, limits};
use crate::community::{MemberId, members};
use crate::engine::{Compaction, Errand, Meter, Unattended};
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
        let member: MemberId = job.key.parse()?;
        let settings = self.0.config.get();
        let allowed = settings.limits.clone();
        let (spent, who) = self
            .0
            .store
            .read(move |db| Ok((limits::spent(db, &allowed, member)?, members::get(db, member)?)))
            .await?;
        if spent.is_some() {
            return Ok(Next::WaitUntil(limits::next_reset()).into());
        }
        let meter = Meter::default();
        let errand = Errand { settings: &settings, member, uid: &who.uid, host: &Unattended, meter: &meter };
        let compacted = self.0.engine.compact(errand, job.payload()?).await;
        let usage = meter.total();
        Ok(compacted
            .map_or_else(|fault| after_fault(&fault, job.failures), |_| Next::Done)
            .with(move |tx| limits::record_usage(tx, member, usage)))
    }
}
