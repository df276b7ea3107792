//! A turn's job. Each message is one, in its member's line. The job at the head takes over those
//! behind it, and its payload is also where the turn keeps its progress.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::shown::Shown;
use crate::clock::{self, Millis, SECOND};
use crate::community::MemberId;
use crate::community::outbox::Route;
use crate::engine::{Answer, Progress};
use crate::jobs::{self, Job, JobId};
use crate::store::Tx;

pub const KIND: &str = "turn";
pub const MOST_TAKEN_OVER: u32 = 50;
/// Clients send the parts of a long paste over a second apart.
const WAIT_FOR_MORE: Millis = 2 * SECOND;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Answer(Box<Batch>),
    Restart(MemberId),
    /// Forget all that is remembered of them.
    Clear(MemberId),
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Batch {
    pub member: MemberId,
    pub route: Route,
    pub messages: Vec<String>,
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
    pub trouble: Option<Trouble>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Trouble {
    pub since: Millis,
    pub is_told: bool,
    pub is_the_screeners: bool,
    pub unusable_answers: u32,
}

pub fn enqueue(tx: &Tx<'_>, member: MemberId, route: Route, text: String, may_continue: bool) -> Result<()> {
    let open_until = if may_continue { clock::now() + WAIT_FOR_MORE } else { 0 };
    let batch = Batch {
        member,
        route,
        messages: vec![text],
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

pub fn enqueue_clearing(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    jobs::enqueue(tx, KIND, &member.to_string(), &Work::Clear(member))
}

impl Batch {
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
