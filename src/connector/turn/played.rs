//! A turn played outside the queue, for a rehearsal: one attempt, whose fault is returned and not retried.

use anyhow::{Context, anyhow};

use super::batch::{self, Work};
use super::{Attempt, KIND};
use crate::community::MemberId;
use crate::community::outbox::{Outgoing, Route};
use crate::connector::Connector;
use crate::engine::{Fault, Usage};
use crate::jobs;

/// What a turn did.
pub struct Played {
    /// Each tool that was called, or for `run_command` its command.
    pub calls: Vec<String>,
    /// What was wrong with each reply that was turned down.
    pub flaws: Vec<&'static str>,
    /// What the member was sent.
    pub messages: Vec<Outgoing>,
    pub usage: Usage,
}

/// Answers `text` as any turn would, in a store whose queue no one else works.
pub async fn play(
    connector: &Connector,
    member: MemberId,
    route: &Route,
    text: &str,
) -> Result<Played, Fault> {
    let (to, text, key) = (route.clone(), text.to_owned(), member.to_string());
    let queued = connector.store.write(move |tx| {
        // A turn that failed would be at the head of the line.
        jobs::cancel_line(tx, KIND, &key)?;
        batch::enqueue(tx, member, to, text, false)?;
        jobs::line(tx, KIND, &key)?.pop().context("the turn was not queued")
    });
    let job = queued.await?;
    let Work::Answer(batch) = job.payload()? else { return Err(anyhow!("the job is no turn").into()) };
    let listing = connector.live.begin(job.id, member, route.clone());
    let mut attempt = Attempt::new(connector, &job, *batch);
    let outcome = attempt.run(&listing).await?;
    jobs::settle(&connector.store, job.clone(), outcome).await?;

    let (kind, address) = (route.channel.delivery_job(), route.address.clone());
    let take_messages = connector.store.write(move |tx| {
        let messages = jobs::line(tx, kind, &address)?.iter().map(jobs::Job::payload).collect();
        jobs::cancel_line(tx, kind, &address).and(messages)
    });
    let calls =
        attempt.ledger.0.iter().map(|entry| entry.result["command"].as_str().unwrap_or(&entry.tool).into());
    Ok(Played {
        calls: calls.collect(),
        flaws: attempt.flaws.iter().map(|flaw| flaw.describe()).collect(),
        messages: take_messages.await?,
        usage: attempt.charge.usage,
    })
}
