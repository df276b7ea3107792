//! A turn played outside the queue, for a rehearsal: one attempt, whose fault is returned and not retried.

use anyhow::{Context, anyhow};

use super::Attempt;
use super::batch::{self, KIND, Work};
use crate::community::MemberId;
use crate::connector::Connector;
use crate::delivery::Route;
use crate::delivery::transcript::{self, Content};
use crate::engine::{ModelError, Usage};
use crate::jobs;
use crate::lifecycle::mentions::About;

/// What a turn did.
pub struct Played {
    /// Each tool that was called, or for `run_command` its command.
    pub calls: Vec<String>,
    /// What was wrong with each reply that was turned down.
    pub flaws: Vec<&'static str>,
    /// What the member was sent, as Markdown.
    pub messages: Vec<String>,
    pub usage: Usage,
}

/// Answers `text` as any turn would, in a store whose queue no one else works.
pub async fn play(
    connector: &Connector,
    member: MemberId,
    route: &Route,
    text: &str,
) -> Result<Played, ModelError> {
    let (to, text, key) = (route.clone(), text.to_owned(), member.to_string());
    let queued = connector.store.write(move |tx| {
        // A turn that failed would be at the head of the line.
        jobs::cancel_line(tx, KIND, &key)?;
        let said = transcript::add_own(tx, member, text.clone())?;
        batch::enqueue(tx, member, to, text, About::default(), false)?;
        Ok((said, jobs::head(tx, KIND, &key)?.context("the turn was not queued")?))
    });
    let (said, job) = queued.await?;
    let Work::Answer(batch) = job.payload()? else { return Err(anyhow!("the job is no turn").into()) };
    let listing = connector.live.begin(job.id, member, route.clone());
    let mut attempt = Attempt::new(connector, &job, *batch);
    let outcome = attempt.run(&listing).await?;
    jobs::settle(&connector.store, job.clone(), outcome).await?;

    let messages = connector.store.read(move |db| {
        let mut messages = Vec::new();
        for (id, _) in transcript::versions(db, member)?.into_iter().filter(|(id, _)| *id > said) {
            if let Some(transcript::Line { content: Content::Connector(message), language, .. }) =
                transcript::get(db, member, id)?
            {
                messages.push(message.render(language.as_deref())?);
            }
        }
        Ok(messages)
    });
    let calls =
        attempt.ledger.0.iter().map(|entry| entry.result["command"].as_str().unwrap_or(&entry.tool).into());
    Ok(Played {
        calls: calls.collect(),
        flaws: attempt.flaws.iter().map(|flaw| flaw.describe()).collect(),
        messages: messages.await?,
        usage: attempt.charge.usage,
    })
}
