//! The durable job queue: ordered per key, concurrent across keys.
//!
//! One process owns the store, so nothing is leased. A row stays `ready` while it runs, and after
//! a crash it is simply ready again.

mod dispatcher;
mod runner;
mod table;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use rusqlite::ToSql;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use serde::de::DeserializeOwned;

use crate::clock::{self, Millis, SECOND};
use crate::store::{Tx, Unavailable};

pub use dispatcher::Queue;
pub use runner::settle;
pub use table::*;

pub type JobId = i64;

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub kind: String,
    pub key: String,
    /// How many earlier attempts failed.
    pub failures: u32,
    pub created_at: Millis,
    pub priority: Priority,
    payload: String,
}

impl Job {
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T> {
        // The parser's own message may quote a member's words.
        serde_json::from_str(&self.payload)
            .map_err(|error| anyhow::anyhow!("the job's payload is unreadable at column {}", error.column()))
    }
}

/// Which of a kind's jobs go first, within a line and between lines. Only sending uses any but the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Someone is waiting for it.
    #[default]
    High,
    Normal,
    Low,
}

impl Priority {
    const ALL: [Self; 3] = [Self::High, Self::Normal, Self::Low];
}

impl ToSql for Priority {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok((*self as i64).into())
    }
}

impl FromSql for Priority {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Self::ALL.get(usize::from(u8::column_result(value)?)).copied().ok_or(FromSqlError::InvalidType)
    }
}

/// How the queue treats one kind of job.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub kind: &'static str,
    /// The most that run at once. Kinds never wait for each other.
    pub concurrency: usize,
    /// After this many failed attempts the job is kept as failed.
    pub attempts: u32,
    /// Whether to keep starting these during shutdown: true for quick work that members wait on.
    pub drains: bool,
}

#[async_trait]
pub trait Handler: Send + Sync {
    fn policy(&self) -> Policy;

    /// How many of the running jobs may be below [`Priority::High`]. The other places are kept for those that are not.
    fn background_slots(&self) -> usize {
        0
    }

    /// Makes one attempt. An error means [`Next::after_error`].
    async fn run(&self, job: &Job) -> Result<Outcome>;

    /// Called in the transaction that marks the job failed, whatever the cause.
    fn gave_up(&self, _tx: &Tx<'_>, _job: &Job) -> Result<()> {
        Ok(())
    }
}

/// What becomes of a job after an attempt.
#[derive(Clone, Debug)]
pub enum Next {
    Done,
    /// Not yet. This costs no attempt.
    WaitUntil(Millis),
    /// Try again after a backoff, and no sooner than `after`.
    Retry {
        reason: String,
        after: Option<Duration>,
    },
    /// Trying again cannot help.
    Fail(String),
}

impl Next {
    pub fn retry(reason: impl Into<String>) -> Self {
        Self::Retry { reason: reason.into(), after: None }
    }

    pub fn after_error(error: &anyhow::Error) -> Self {
        // A full disk is not the job's fault, so it costs no attempt.
        if error.is::<Unavailable>() {
            Self::WaitUntil(clock::now() + SECOND)
        } else {
            Self::retry(format!("{error:#}"))
        }
    }

    /// Adds changes that commit together with this step of the job.
    ///
    /// `effect` is `Fn` because it runs again if the disk refuses the commit, which spares
    /// repeating the send or the model call that led to it.
    pub fn with(self, effect: impl Fn(&Tx<'_>) -> Result<()> + Send + Sync + 'static) -> Outcome {
        Outcome { next: self, effect: Some(Box::new(effect)) }
    }
}

type Effect = Box<dyn Fn(&Tx<'_>) -> Result<()> + Send + Sync>;

pub struct Outcome {
    next: Next,
    effect: Option<Effect>,
}

impl From<Next> for Outcome {
    fn from(next: Next) -> Self {
        Self { next, effect: None }
    }
}

/// The wait after `failures` in a row: 1 s, doubling up to 30 s, spread so that retries do not bunch.
pub fn backoff(failures: u32) -> Duration {
    let seconds = 2u64.saturating_pow(failures.saturating_sub(1)).min(30);
    Duration::from_secs(seconds).mul_f64(0.8 + 0.2 * fastrand::f64())
}
