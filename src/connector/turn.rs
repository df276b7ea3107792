//! One turn: a member's waiting messages in, one reply out.
//!
//! Each message is a job in its member's line. The job at the head takes over those behind it,
//! and its payload is also where the turn keeps its progress.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tracing::Instrument;

use super::limits::{self, Spent};
use super::live::Listing;
use super::tools::{self, Caller};
use super::{Connector, after_fault, compactor, prompt, summarizer};
use crate::assets::say;
use crate::clock::{self, HOUR, Millis, SECOND};
use crate::community::MemberId;
use crate::community::outbox::Route;
use crate::config::Settings;
use crate::engine::tools::Tool;
use crate::engine::{Answer, Fault, Host, Meter, Progress, Turn, history};
use crate::jobs::{self, Handler, Job, JobId, Next, Outcome, Policy};
use crate::store::Tx;

const KIND: &str = "turn";
/// Clients send the parts of a long paste over a second apart.
const WAIT_FOR_MORE: Millis = 2 * SECOND;
const MOST_TAKEN_OVER: u32 = 50;
/// A hiccup shorter than this is not worth a message.
const TELL_OF_DELAY_AFTER: Millis = 5 * SECOND;
const OUTLAST_OUTAGE_FOR: Millis = HOUR;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Work {
    Answer(Batch),
    Restart(MemberId),
}

#[derive(Clone, Deserialize, Serialize)]
struct Batch {
    member: MemberId,
    route: Route,
    messages: Vec<String>,
    /// Until then, more of the last message may arrive.
    open_until: Millis,
    progress: Progress,
    trouble: Option<Trouble>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
struct Trouble {
    since: Millis,
    is_told: bool,
}

pub fn enqueue(tx: &Tx<'_>, member: MemberId, route: Route, text: String, may_continue: bool) -> Result<()> {
    let open_until = if may_continue { clock::now() + WAIT_FOR_MORE } else { 0 };
    let batch = Batch {
        member,
        route,
        messages: vec![text],
        open_until,
        progress: Progress::default(),
        trouble: None,
    };
    jobs::enqueue(tx, KIND, &member.to_string(), &Work::Answer(batch))
}

pub fn enqueue_restart(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    jobs::enqueue(tx, KIND, &member.to_string(), &Work::Restart(member))
}

pub struct Turns(pub Arc<Connector>);

#[async_trait]
impl Handler for Turns {
    fn policy(&self) -> Policy {
        let concurrency = self.0.config.get().model.concurrency.get().into();
        Policy { kind: KIND, concurrency, attempts: 200, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        match job.payload()? {
            Work::Restart(member) => Ok(Next::Done.with(move |tx| history::restart(tx, member))),
            Work::Answer(batch) => {
                let span = tracing::info_span!("turn", member = batch.member, job = job.id);
                self.answer(job, batch).instrument(span).await
            }
        }
    }

    fn gave_up(&self, tx: &Tx<'_>, job: &Job) -> Result<()> {
        match job.payload()? {
            Work::Answer(batch) => batch.route.message(say("turn_failed", ())?).send(tx),
            Work::Restart(_) => Ok(()),
        }
    }
}

impl Turns {
    async fn answer(&self, job: &Job, mut batch: Batch) -> Result<Outcome> {
        let Connector { store, config, engine, live } = &*self.0;
        let (settings, member, began) = (config.get(), batch.member, Instant::now());
        let (head, read_settings) = (job.clone(), settings.clone());
        let (followers, spent, system, thread) = store
            .read(move |db| {
                let followers = jobs::followers(db, &head, MOST_TAKEN_OVER)?;
                let spent = limits::spent(db, &read_settings.limits, member)?;
                Ok((
                    followers,
                    spent,
                    prompt::system(db, &read_settings, member)?,
                    history::thread(db, member)?,
                ))
            })
            .await?;

        let taken = batch.take_over(&followers, &settings)?;
        if !taken.is_empty() {
            let (id, saved) = (job.id, batch.clone());
            store
                .write(move |tx| {
                    taken
                        .into_iter()
                        .try_for_each(|follower| jobs::absorb(tx, follower))
                        .and_then(|()| saved.save(tx, id))
                })
                .await?;
        }
        if batch.open_until > clock::now() {
            return Ok(Next::WaitUntil(batch.open_until).into());
        }
        if let Some(spent) = spent.filter(|_| !batch.progress.is_started()) {
            return Ok(refuse(batch, spent));
        }

        let asked = batch.messages.join("\n\n");
        let mut progress = std::mem::take(&mut batch.progress);
        let host = TurnHost {
            connector: &self.0,
            settings: &settings,
            job: job.id,
            batch: &batch,
            listing: live.begin(job.id, batch.route.clone()),
        };
        let meter = Meter::default();
        let time = Duration::from_secs(settings.model.turn_seconds.get().into());
        let turn = Turn { member, system: &system, asked: &asked, thread };
        let result =
            tokio::time::timeout(time, engine.answer(&settings, turn, &mut progress, &host, &meter)).await;
        host.listing.close().await;
        drop(host);

        let usage = meter.total();
        let answer = match result {
            Ok(Ok(answer)) => answer,
            Ok(Err(fault @ Fault::Looped)) => {
                tracing::warn!("{fault}");
                Answer { exchange: progress.conclude(&asked, say("turn_looped", ())?), compaction: None }
            }
            Ok(Err(fault @ Fault::TooLong)) => {
                tracing::warn!("{fault}");
                return Ok(Next::Done.with(move |tx| {
                    limits::record_usage(tx, member, usage)?;
                    batch.route.message(say("turn_too_long", ())?).send(tx)
                }));
            }
            failed => {
                let next = match failed {
                    Ok(Err(fault)) => after_fault(&fault, job),
                    _ => Next::Fail(format!("the turn ran past model.turn_seconds ({} s)", time.as_secs())),
                };
                return Ok(set_back(job, Batch { progress, ..batch }, next, began, &meter));
            }
        };

        tracing::info!(
            messages = batch.messages.len(),
            prompt_tokens = usage.prompt_tokens,
            completion_tokens = usage.completion_tokens,
            ms = began.elapsed().as_millis() as u64,
            "answered"
        );
        let reply = batch.route.message(answer.exchange.answer.clone());
        Ok(Next::Done.with(move |tx| {
            history::append(tx, member, &answer.exchange)?;
            reply.send(tx)?;
            limits::record_usage(tx, member, usage)?;
            summarizer::after_turn(tx, &settings, member)?;
            answer.compaction.map_or(Ok(()), |plan| compactor::enqueue(tx, member, plan))
        }))
    }
}

fn refuse(batch: Batch, spent: Spent) -> Outcome {
    let (wording, setting) = match spent {
        Spent::Member => ("limit_member_tokens", "limits.member_tokens_per_day"),
        Spent::Community => ("limit_tokens", "limits.tokens_per_day"),
    };
    Next::Done.with(move |tx| {
        if limits::should_tell(tx, batch.member)? {
            tracing::warn!(member = batch.member, "not answering until midnight UTC: {setting} is used up");
            batch.route.message(say(wording, ())?).send(tx)?;
        }
        Ok(())
    })
}

/// Keeps a failed attempt's progress, tells the member once of a lasting delay, and in the end gives up.
fn set_back(job: &Job, mut batch: Batch, mut next: Next, began: Instant, meter: &Meter) -> Outcome {
    let now = clock::now();
    let first = Trouble { since: now - began.elapsed().as_millis() as Millis, is_told: false };
    // A job that the operator has put back starts with a clean slate.
    let mut trouble = batch.trouble.filter(|_| job.failures > 0).unwrap_or(first);
    let mut tell = false;
    if let Next::Retry { reason, after } = &next {
        let delay = clock::after(after.unwrap_or_default()) - trouble.since;
        if now - trouble.since > OUTLAST_OUTAGE_FOR {
            next = Next::Fail(reason.clone());
        } else if delay > TELL_OF_DELAY_AFTER && !trouble.is_told {
            (tell, trouble.is_told) = (true, true);
        }
    }
    batch.trouble = Some(trouble);
    let (id, usage) = (job.id, meter.total());
    next.with(move |tx| {
        limits::record_usage(tx, batch.member, usage)?;
        if tell {
            batch.route.message(say("turn_delayed", ())?).send(tx)?;
        }
        batch.clone().save(tx, id)
    })
}

impl Batch {
    /// Adds the messages that follow, up to half of the context, and returns their jobs.
    fn take_over(&mut self, followers: &[Job], settings: &Settings) -> Result<Vec<JobId>> {
        let mut room = (settings.model.context_tokens.get() as usize * 2).saturating_sub(self.bytes());
        let mut taken = Vec::new();
        for follower in followers {
            let Work::Answer(next) = follower.payload()? else { break };
            if self.progress.is_started()
                || next.progress.is_started()
                || next.route != self.route
                || next.bytes() > room
            {
                break;
            }
            room -= next.bytes();
            self.messages.extend(next.messages);
            self.open_until = next.open_until;
            taken.push(follower.id);
        }
        Ok(taken)
    }

    fn bytes(&self) -> usize {
        self.messages.iter().map(String::len).sum()
    }

    fn save(self, tx: &Tx<'_>, job: JobId) -> Result<()> {
        jobs::save(tx, job, &Work::Answer(self))
    }
}

struct TurnHost<'a> {
    connector: &'a Connector,
    settings: &'a Arc<Settings>,
    job: JobId,
    batch: &'a Batch,
    listing: Listing<'a>,
}

#[async_trait]
impl Host for TurnHost<'_> {
    fn tools(&self) -> &[Tool] {
        &tools::SOCIAL
    }

    async fn call(&self, name: &str, arguments: &str) -> Result<String> {
        let caller = Caller { member: self.batch.member, route: self.batch.route.clone(), turn: self.job };
        tools::call(self.connector, self.settings, caller, name, arguments).await
    }

    async fn checkpoint(&self, progress: &Progress) -> Result<()> {
        let (job, batch) = (self.job, Batch { progress: progress.clone(), ..self.batch.clone() });
        self.connector.store.write(move |tx| batch.save(tx, job)).await
    }

    fn show(&self, draft: &str) {
        self.listing.show(draft);
    }
}
