//! Asks again whether members are still in the community's group. One who uses only the web chat or MCP
//! would otherwise never be asked about.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::Connector;
use crate::clock::{self, HOUR};
use crate::community::admission;
use crate::config::{Join, Settings};
use crate::delivery::accounts;
use crate::ids::MemberId;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::store::Tx;

pub const KIND: &str = "recheck";
const MEMBERS_A_STEP: u32 = 20;

pub fn follow_settings(tx: &Tx<'_>, settings: &Settings) -> Result<()> {
    if settings.community.join == Join::Group {
        jobs::schedule(tx, KIND, "", clock::now())
    } else {
        jobs::cancel_line(tx, KIND, "")
    }
}

pub struct Rechecker(pub Arc<Connector>);

#[async_trait]
impl Handler for Rechecker {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 1, attempts: 3000, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let after = job.payload()?;
        let due = self.0.store.read(move |db| admission::due_for_check(db, after, MEMBERS_A_STEP)).await?;
        let mut answers = Vec::new();
        for &member in &due {
            answers.extend(self.is_in_group(member).await?.map(|is_in| (member, is_in)));
        }
        Ok(Next::Done.with(move |tx| {
            answers.iter().try_for_each(|&(member, is_in)| admission::note_check(tx, member, is_in))?;
            match due.last() {
                Some(last) => jobs::enqueue(tx, KIND, "", last),
                None => jobs::schedule(tx, KIND, "", clock::now() + HOUR),
            }
        }))
    }
}

impl Rechecker {
    /// `None` if no channel can say now. They are then asked about again in an hour.
    async fn is_in_group(&self, member: MemberId) -> Result<Option<bool>> {
        for account in self.0.store.read(move |db| accounts::of(db, member)).await? {
            let connection = self.0.channels.get(&account.platform);
            if let Some(connection) = connection.filter(|connection| connection.capabilities.checks_group) {
                let answer = connection.channel.is_in_group(&account.address).await;
                return Ok(answer
                    .inspect_err(|error| tracing::debug!("cannot tell who is in community.group: {error}"))
                    .ok());
            }
        }
        Ok(None)
    }
}
