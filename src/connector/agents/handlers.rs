//! Agents' background work: passing what arrives by their English rules, and closing collectives.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::judge::judge;
use crate::community::identities;
use crate::connector::metering::after_fault;
use crate::connector::{Connector, limits};
use crate::engine::ModelError;
use crate::jobs::{Handler, Job, Next, Outcome, Policy};
use crate::messaging::firewall::{self, Check};
use crate::messaging::routing::{ADMIT, Admission};
use crate::messaging::{collectives, endpoints, mailbox};

/// A few minutes of a model's outage are waited out. After that the message is held, and the line moves on.
const JUDGING_ATTEMPTS: u32 = 10;

pub struct Admissions(pub Arc<Connector>);

#[async_trait]
impl Handler for Admissions {
    fn policy(&self) -> Policy {
        Policy {
            kind: ADMIT,
            concurrency: self.0.background_concurrency(),
            attempts: JUDGING_ATTEMPTS + 3,
            drains: false,
        }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let Admission { agent, parcel } = job.payload()?;
        let arrived = parcel.clone();
        let found = self.0.store.read(move |db| {
            let Some((policy, _)) = endpoints::of_agent(db, agent)? else { return Ok(None) };
            let agent = identities::get(db, agent)?;
            let conversation = arrived
                .post
                .map(|post| mailbox::multicast(db, &agent, post))
                .transpose()?
                .unwrap_or_default()["message"]["address"]
                .clone();
            let checks = firewall::check_incoming(db, &policy, &agent, &arrived)?;
            Ok(Some((agent, conversation, checks)))
        });
        let Some((identity, conversation, mut checks)) = found.await? else { return Ok(Next::Done.into()) };

        // Waiting loses nothing, and a line that grows refuses its senders.
        let allowed = self.0.config.get().limits.clone();
        if checks.iter().any(Check::needs_judging)
            && self.0.store.read(move |db| limits::spent(db, &allowed, Some(agent))).await?.is_some()
        {
            return Ok(Next::WaitUntil(limits::next_reset()).into());
        }
        for check in checks.iter_mut().filter(|check| check.needs_judging()) {
            let conversation = conversation.as_str().map_or_else(|| check.subject.sender.clone(), Into::into);
            match judge(&self.0, &identity, &conversation, check).await.map_err(|fault| match fault {
                // A message cannot wait until midnight for its judgment.
                ModelError::OverLimit(_) => Next::Fail(fault.to_string()),
                fault => after_fault(&fault, job.failures),
            }) {
                Ok(()) => {}
                Err(next @ (Next::Retry { .. } | Next::WaitUntil(_)))
                    if job.failures + 1 < JUDGING_ATTEMPTS =>
                {
                    return Ok(next.into());
                }
                Err(_) => check.mark_unavailable("english"),
            }
        }
        Ok(Next::Done.with(move |tx| firewall::admit(tx, agent, parcel.clone(), &checks)))
    }
}

pub struct Deadlines;

#[async_trait]
impl Handler for Deadlines {
    fn policy(&self) -> Policy {
        Policy { kind: collectives::CLOSE, concurrency: 64, attempts: 3, drains: true }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let collective = job.key.parse()?;
        Ok(Next::Done.with(move |tx| collectives::close(tx, collective)))
    }
}
