//! A turn's job. Each message is one, in its member's line. The job at the head takes over those
//! behind it, and its payload is also where the turn keeps its progress.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::shown::Shown;
use crate::clock::{self, Millis, SECOND};
use crate::community::MemberId;
use crate::connector::grounding::ledger::Ledger;
use crate::connector::{callers, effects};
use crate::delivery::Route;
use crate::engine::{Answer, Progress, forgetting, history};
use crate::jobs::{self, Job, JobId};
use crate::lifecycle::mentions::About;
use crate::store::{Db, Tx};

pub const KIND: &str = "turn";
pub const MAX_TAKEN_OVER: u32 = 50;
/// Clients send the parts of a long paste over a second apart.
const WAIT_FOR_MORE: Millis = 2 * SECOND;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Answer(Box<Batch>),
    Restart(MemberId),
    /// Forget all that is remembered of them. Only a queue from format 2 has it.
    Clear(MemberId),
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Batch {
    pub member: MemberId,
    pub route: Route,
    pub messages: Vec<String>,
    /// The other members of whom its quotations and its tools' results tell.
    #[serde(default, skip_serializing_if = "About::is_empty")]
    pub about: About,
    /// Until then, more of the last message may arrive.
    pub open_until: Millis,
    /// How many of the messages, from the first, the screener has passed.
    pub screened: usize,
    pub progress: Progress,
    /// The model's answer, while it waits for the screener.
    pub answer: Option<Answer>,
    /// What the records add to that answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<Shown>,
    /// What the model is told of its first reply, once that has been turned down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub correction: Option<String>,
    pub trouble: Option<RetryState>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct RetryState {
    pub since: Millis,
    pub is_told: bool,
    pub is_the_screeners: bool,
    pub unusable_answers: u32,
}

pub fn enqueue(
    tx: &Tx<'_>,
    member: MemberId,
    route: Route,
    text: String,
    about: About,
    may_continue: bool,
) -> Result<()> {
    let open_until = if may_continue { clock::now() + WAIT_FOR_MORE } else { 0 };
    let batch = Batch {
        member,
        route,
        messages: vec![text],
        about,
        open_until,
        screened: 0,
        progress: Progress::default(),
        answer: None,
        shown: None,
        correction: None,
        trouble: None,
    };
    jobs::enqueue(tx, KIND, &member.to_string(), &Work::Answer(batch.into()))
}

pub fn enqueue_restart(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    jobs::enqueue(tx, KIND, &member.to_string(), &Work::Restart(member))
}

/// The other members of whom a turn's quotations and tools have told so far.
pub fn read_of(db: &Db, turn: JobId) -> Result<About> {
    let mut about = Ledger(effects::noted(db, turn)?).about();
    if let Some(Work::Answer(batch)) = jobs::find(db, turn)?.map(|job| job.payload()).transpose()? {
        about.add(&batch.about);
    }
    Ok(about)
}

/// Whether a member has written something that has yet to be answered.
pub fn is_answering(db: &Db, member: MemberId) -> Result<bool> {
    jobs::is_busy(db, KIND, &member.to_string())
}

/// Cancels an erased member's turns, and has those of others that had read of them start again.
pub fn erase(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    jobs::cancel_line(tx, KIND, &member.to_string())?;
    for job in jobs::having(tx, KIND, "$.answer.about", member)? {
        if let Work::Answer(batch) = job.payload()? {
            batch.start_again(tx, job.id)?;
        }
    }
    Ok(())
}

impl Batch {
    /// Stores it with nothing but the member's own words. What its tools have done stays done.
    pub fn start_again(&self, tx: &Tx<'_>, job: JobId) -> Result<()> {
        callers::close_runs(tx, job)?;
        effects::hand_down(tx, job)?;
        forgetting::leave_remote(tx, self.member)?;
        let messages = self.messages.iter().map(|message| history::without_quotes(message)).collect();
        let (about, progress) = Default::default();
        Self { messages, about, progress, answer: None, shown: None, correction: None, ..self.clone() }
            .save(tx, job)
    }

    /// Whether the model has begun on it, so that its text must stay as it is.
    pub fn is_started(&self) -> bool {
        self.progress.is_started() || self.answer.is_some() || self.correction.is_some()
    }

    /// Adds the messages that follow, up to half of a prompt's tokens, and returns their jobs.
    pub fn take_over(&mut self, followers: &[Job], prompt_tokens: usize) -> Result<Vec<JobId>> {
        let mut room = (prompt_tokens * 2).saturating_sub(self.bytes());
        let mut taken = Vec::new();
        for follower in followers {
            let Work::Answer(next) = follower.payload()? else { break };
            if self.is_started() || next.is_started() || next.route != self.route || next.bytes() > room {
                break;
            }
            room -= next.bytes();
            self.open_until = next.open_until;
            self.messages.extend(next.messages);
            self.about.add(&next.about);
            taken.push(follower.id);
        }
        Ok(taken)
    }

    pub fn save(&self, tx: &Tx<'_>, job: JobId) -> Result<()> {
        jobs::save(tx, job, &Work::Answer(self.clone().into()))
    }

    fn bytes(&self) -> usize {
        self.messages.iter().map(String::len).sum()
    }
}
