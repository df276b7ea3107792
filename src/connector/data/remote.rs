//! Deleting conversations at harnessd, which may by then no longer be the engine.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use crate::clock::{self, DAY, SECOND};
use crate::community::alerts;
use crate::config::Settings;
use crate::connector::Connector;
use crate::engine::Engine;
use crate::engine::forgetting::REMOTE;
use crate::ids::MemberId;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::store::{Db, Tx};

/// Whether harnessd has a conversation of a member's that should go, and cannot be asked to delete it.
pub fn is_stranded(db: &Db, settings: &Settings, member: MemberId) -> Result<bool> {
    Ok(!Engine::is_remote(settings) && jobs::is_busy(db, REMOTE, &member.to_string())?)
}

/// Takes up the deletions that have been waiting for harnessd.
pub fn follow_settings(tx: &Tx<'_>, settings: &Settings) -> Result<()> {
    if Engine::is_remote(settings) { jobs::hasten(tx, REMOTE) } else { Ok(()) }
}

pub struct RemoteEraser(pub Arc<Connector>);

#[async_trait]
impl Handler for RemoteEraser {
    fn policy(&self) -> Policy {
        Policy { kind: REMOTE, concurrency: 4, attempts: 3000, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let (member, settings): (MemberId, _) = (job.key.parse()?, self.0.config.get());
        if !Engine::is_remote(&settings) {
            tracing::warn!(
                "harnessd still holds an erased conversation; set harness.url again to have it deleted"
            );
            return Ok(Next::WaitUntil(clock::now() + 7 * DAY).with(alerts::remote_copy_remains));
        }
        // A run that is still going saves its conversation again as it ends.
        let is_running = self.0.live.all().iter().any(|(_, turn)| turn.member == member);
        self.0.engine.delete_remote(&settings, &job.payload::<String>()?).await?;
        Ok(if is_running { Next::WaitUntil(clock::now() + 2 * SECOND) } else { Next::Done }.into())
    }
}
