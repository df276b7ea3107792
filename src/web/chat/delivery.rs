//! Works off a web chat's outbox. A message is delivered once it is in the transcript, where it waits for its reader.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use crate::community::members;
use crate::community::outbox::{Acknowledgement, Channel, Outgoing};
use crate::community::transcript::{self, Line};
use crate::jobs::{Handler, Job, Next, Outcome, Policy};
use crate::messaging::{inbox, replies};
use crate::store::Tx;

pub fn handlers() -> Vec<Arc<dyn Handler>> {
    vec![Arc::new(Delivery), Arc::new(Acknowledger)]
}

struct Delivery;

#[async_trait]
impl Handler for Delivery {
    fn policy(&self) -> Policy {
        Policy { kind: Channel::Web.delivery_job(), concurrency: 64, attempts: 3, drains: true }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let message: Outgoing = job.payload()?;
        Ok(Next::Done.with(move |tx| deliver(tx, &message)))
    }
}

fn deliver(tx: &Tx<'_>, message: &Outgoing) -> Result<()> {
    let Some(member) = members::at_address(tx, Channel::Web, &message.to.address)? else { return Ok(()) };
    if message.carries.map(|entry| inbox::is_dropped(tx, entry)).transpose()? == Some(true) {
        return Ok(());
    }
    let line = Line::Connector {
        markdown: message.markdown.clone(),
        choices: message.choices.clone(),
        takes_reply: message.reply_target.is_some(),
        has_export: message.export.is_some(),
    };
    if let Some(id) = transcript::add(tx, member, &line, message.carries, message.is_secret)? {
        replies::remember(tx, message, &id.to_string())?;
    }
    // A copy must not stand in for the message that would have notified them.
    let is_copy = members::home(tx, member)?.is_some_and(|home| home.channel != Channel::Web);
    if is_copy { Ok(()) } else { inbox::after_delivery(tx, message) }
}

struct Acknowledger;

#[async_trait]
impl Handler for Acknowledger {
    fn policy(&self) -> Policy {
        Policy { kind: Channel::Web.acknowledgement_job(), concurrency: 32, attempts: 1, drains: true }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let Acknowledgement { to, receipt, text, settled } = job.payload()?;
        Ok(Next::Done.with(move |tx| {
            let Some((member, tapped)) =
                members::at_address(tx, Channel::Web, &to.address)?.zip(receipt.as_i64())
            else {
                return Ok(());
            };
            if settled {
                transcript::end_choices(tx, member, tapped)?;
            }
            transcript::add(
                tx,
                member,
                &Line::Remark { text: text.clone(), tapped, is_settled: settled },
                None,
                true,
            )
            .map(drop)
        }))
    }
}
