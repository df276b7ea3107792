//! What the engine is given during a turn.

use anyhow::{Result, ensure};
use async_trait::async_trait;

use super::batch::Batch;
use crate::connector::callers::{self, Caller};
use crate::connector::live::Listing;
use crate::connector::{Connector, tools};
use crate::engine::tools::Tool;
use crate::engine::{Host, Progress, forgetting};
use crate::jobs::{self, JobId};

pub struct TurnHost<'a> {
    pub connector: &'a Connector,
    pub job: JobId,
    pub batch: &'a Batch,
    /// Those that were working as the turn began.
    pub outside: &'a [Tool],
    pub listing: &'a Listing<'a>,
    pub is_guided: bool,
    /// False when the reply may not be seen before it is screened.
    pub shows_drafts: bool,
}

impl TurnHost<'_> {
    /// The batch as it is to be stored, now that the turn has made `progress`.
    fn batch_at(&self, progress: &Progress) -> Batch {
        let mut batch = Batch { progress: progress.clone(), ..self.batch.clone() };
        batch.about.add(&self.listing.evidence().ledger.about());
        batch
    }
}

#[async_trait]
impl Host for TurnHost<'_> {
    async fn checkpoint(&self, progress: &Progress) -> Result<()> {
        let (job, batch) = (self.job, self.batch_at(progress));
        self.connector.store.write(move |tx| batch.save(tx, job)).await
    }

    fn tools(&self) -> Vec<&Tool> {
        tools::SOCIAL.iter().chain(tools::IN_TURN.iter()).chain(self.outside).collect()
    }

    async fn call(&self, name: &str, arguments: &str) -> Result<String> {
        // Once clearing or erasing has cancelled the turn, the model must not be sent its words again.
        let job = self.job;
        ensure!(
            self.connector.store.read(move |db| jobs::exists(db, job)).await?,
            "the turn has been cancelled"
        );
        let caller = Caller {
            member: self.batch.member,
            route: Some(self.batch.route.clone()),
            turn: Some(self.job),
            is_guided: self.is_guided,
        };
        let entry = tools::call(self.connector, caller, name, arguments).await?;
        let text = entry.result.to_string();
        self.listing.evidence().ledger.0.push(entry);
        Ok(text)
    }

    async fn lend_tools(&self, progress: &Progress) -> Result<Option<String>> {
        let (job, batch) = (self.job, self.batch_at(progress));
        let token = self
            .connector
            .store
            .write(move |tx| {
                batch.save(tx, job)?;
                batch
                    .progress
                    .conversation()
                    .map_or(Ok(()), |id| forgetting::note_remote(tx, batch.member, id))?;
                callers::open_run(tx, job, batch.member, &batch.route)
            })
            .await?;
        // harnessd cannot send a header to a run's own server.
        Ok(Some(self.connector.mcp_url.join(&[&token]).into()))
    }

    fn show(&self, draft: &str) {
        if self.shows_drafts {
            self.listing.show(draft);
        }
    }
}
