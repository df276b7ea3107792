//! Erasing a member. Their own rows go in one commit. A job then takes them out of other members'
//! histories and out of the files' free space, and only then are they told that it is done.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::clock::{self, DAY, HOUR, SECOND};
use crate::community::outbox::{Outgoing, Route};
use crate::community::{MemberId, announcements, cards, handles, index, members, reports, transcript};
use crate::connector::{Connector, compactor, limits, next_steps, requests, sharing, summarizer, turn};
use crate::engine::forgetting;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::matching::{introductions, wishes};
use crate::messaging::{self, replies};
use crate::safety::events;
use crate::store::{Db, Store, Tx};
use crate::wording;

const KIND: &str = "erase";
const REWRITE: &str = "rewrite";
/// The kinds of job that are keyed by member.
const THEIR_JOBS: [&str; 8] = [
    turn::KIND,
    requests::KIND,
    sharing::KIND,
    summarizer::KIND,
    compactor::KIND,
    cards::PUBLISHED,
    wishes::KIND,
    announcements::KIND,
];
const MEMBERS_A_STEP: u32 = 200;
/// Writes wait while the file is rewritten. Up to this size that is a moment; a larger one waits for the night.
const REWRITTEN_AT_ONCE: i64 = 64 << 20;

#[derive(Clone, Deserialize, Serialize)]
struct Erasure {
    /// Emptied once every member up to the last has been looked through.
    handles: Vec<String>,
    after: MemberId,
    /// Where to say that it is done.
    route: Option<Route>,
}

pub fn erase(tx: &Tx<'_>, member: MemberId, route: Option<&Route>) -> Result<()> {
    let (held, accounts) = (handles::held_by(tx, member)?, members::accounts(tx, member)?);
    THEIR_JOBS.iter().try_for_each(|kind| jobs::cancel_line(tx, kind, &member.to_string()))?;
    for (channel, address) in &accounts {
        channel.jobs().iter().try_for_each(|kind| jobs::cancel_line(tx, kind, address))?;
        replies::erase_in(tx, *channel, address)?;
    }
    let anonymous = handles::erase(tx, member)?;
    forgetting::wipe(tx, member)?;
    introductions::erase_of(tx, member)?;
    messaging::forgetting::erase(tx, member, &held, &anonymous)?;
    events::erase_of(tx, member)?;
    limits::erase_usage(tx, member)?;
    members::erase(tx, member)?;
    tx.announce_to(member);
    held.iter().try_for_each(|handle| recall(tx, handle))?;
    jobs::enqueue(tx, KIND, &member.to_string(), &Erasure { handles: held, after: 0, route: route.cloned() })
}

/// Takes back what is on its way to others about `handle`, and the failed work that had read their card.
fn recall(tx: &Tx<'_>, handle: &str) -> Result<()> {
    for mention in handles::mentions(handle) {
        for (job, has_failed) in jobs::containing(tx, &mention)? {
            let Ok(message) = job.payload::<Outgoing>() else { continue };
            jobs::cancel(tx, &job)?;
            let first = message.choices.first().map(|choice| choice.value.as_str());
            if let Some(choice) = first.and_then(|choice| choice.strip_prefix(reports::PREFIX)) {
                reports::show_again(tx, &message.to, choice)?;
            } else if first.is_none_or(|choice| choice.starts_with(next_steps::MEET))
                && !has_failed
                && message.carries.is_none()
            {
                // Someone may be waiting for that answer.
                message.to.tell(tx, "about_someone_gone", ())?;
            }
        }
    }
    let failed = jobs::containing(tx, &format!(r#"\"handle\":\"{handle}\""#))?
        .into_iter()
        .filter(|(_, has_failed)| *has_failed);
    failed.into_iter().try_for_each(|(job, _)| jobs::cancel(tx, &job))
}

pub struct Eraser(pub Store);

#[async_trait]
impl Handler for Eraser {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 1, attempts: 3000, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let (id, erasure): (_, Erasure) = (job.id, job.payload()?);
        if !erasure.handles.is_empty() {
            return Ok(Next::WaitUntil(clock::now())
                .with(move |tx| jobs::save(tx, id, &blank_next(tx, erasure.clone())?)));
        }
        let is_small = self.0.read(Db::bytes).await? <= REWRITTEN_AT_ONCE;
        if is_small {
            rewrite(&self.0).await?
        } else {
            self.0.empty_log().await?
        }
        Ok(Next::Done.with(move |tx| {
            // Also after a small one's rewriting, since the goodbye itself has their address.
            let at = if is_small {
                clock::now() + 3 * SECOND
            } else {
                (clock::now() - 3 * HOUR) / DAY * DAY + DAY + 3 * HOUR
            };
            jobs::schedule(tx, REWRITE, "", at)?;
            erasure.route.iter().try_for_each(|route| {
                route.tell(tx, "forgotten", serde_json::json!({ "is_complete": is_small }))
            })
        }))
    }
}

fn blank_next(tx: &Tx<'_>, erasure: Erasure) -> Result<Erasure> {
    let Some(&last) = members::after(tx, erasure.after, MEMBERS_A_STEP)?.last() else {
        return Ok(Erasure { handles: Vec::new(), ..erasure });
    };
    let instead = wording::say(None, "about_someone_gone", ())?;
    for handle in &erasure.handles {
        for mention in handles::mentions(handle).iter().chain([&format!(r#""handle":"{handle}""#)]) {
            transcript::drop_mentions(tx, erasure.after + 1..=last, mention)?;
        }
        forgetting::blank_mentions(
            tx,
            erasure.after + 1..=last,
            handle,
            &handles::mentions(handle),
            &instead,
        )?;
    }
    Ok(Erasure { after: last, ..erasure })
}

/// Clears all that was deleted out of the files.
pub async fn rewrite(store: &Store) -> Result<()> {
    store.write(index::rebuild).await?;
    store.rewrite().await
}

pub struct Rewriter(pub Store);

#[async_trait]
impl Handler for Rewriter {
    fn policy(&self) -> Policy {
        Policy { kind: REWRITE, concurrency: 1, attempts: 5, drains: false }
    }

    async fn run(&self, _: &Job) -> Result<Outcome> {
        rewrite(&self.0).await?;
        // An erasure that came meanwhile has moved this job on.
        let due = self.0.read(|db| jobs::due_at(db, REWRITE, "")).await?;
        Ok(due.filter(|at| *at > clock::now()).map_or(Next::Done, Next::WaitUntil).into())
    }
}

/// Deletes conversations at harnessd.
pub struct RemoteEraser(pub Arc<Connector>);

#[async_trait]
impl Handler for RemoteEraser {
    fn policy(&self) -> Policy {
        Policy { kind: forgetting::REMOTE, concurrency: 4, attempts: 3000, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        // A run that is still going saves its conversation again as it ends.
        let member: MemberId = job.key.parse()?;
        let is_running = self.0.live.all().iter().any(|(_, turn)| turn.member == member);
        self.0.engine.delete_remote(&self.0.config.get(), &job.payload::<String>()?).await?;
        Ok(if is_running { Next::WaitUntil(clock::now() + 2 * SECOND) } else { Next::Done }.into())
    }
}
