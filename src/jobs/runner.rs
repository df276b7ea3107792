//! One attempt at one job, and the commit that records how it went.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;

use super::{Handler, Job, Next, Outcome, backoff, table};
use crate::clock;
use crate::store::{Store, Tx, Unavailable};

pub async fn attempt(store: &Store, handler: Arc<dyn Handler>, job: Job) {
    let mut outcome = match AssertUnwindSafe(handler.run(&job)).catch_unwind().await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(error)) => Next::after_error(&error).into(),
        Err(_) => Next::Fail("it panicked; the log has the place".into()).into(),
    };
    if let Next::Retry { reason, .. } = &outcome.next
        && job.failures + 1 >= handler.policy().attempts
    {
        outcome.next = Next::Fail(reason.clone());
    }

    let job = Arc::new(job);
    let Err(error) = commit(store, &job, outcome, Some(handler.clone())).await else { return };
    // Saving the result failed for a reason other than the disk. The line must still move on,
    // even if the handler's last word is what fails.
    let failure = || Next::Fail(format!("its result could not be saved: {error:#}")).into();
    if commit(store, &job, failure(), Some(handler)).await.is_err()
        && commit(store, &job, failure(), None).await.is_err()
    {
        tokio::time::sleep(backoff(u32::MAX)).await;
    }
}

/// Commits the outcome of a job that was run outside the queue.
pub async fn settle(store: &Store, job: Job, outcome: Outcome) -> Result<()> {
    commit(store, &Arc::new(job), outcome, None).await
}

/// Commits the outcome, waiting for as long as the disk refuses it.
async fn commit(
    store: &Store,
    job: &Arc<Job>,
    outcome: Outcome,
    handler: Option<Arc<dyn Handler>>,
) -> Result<()> {
    let outcome = Arc::new(outcome);
    loop {
        let (shared_job, shared_outcome, handler) = (job.clone(), outcome.clone(), handler.clone());
        match store.write(move |tx| record(tx, &shared_job, &shared_outcome, handler.as_deref())).await {
            Err(error) if error.is::<Unavailable>() => tokio::time::sleep(Duration::from_secs(1)).await,
            Err(error) => return Err(error),
            Ok(()) => break,
        }
    }
    let (id, kind, attempt) = (job.id, job.kind.as_str(), job.failures + 1);
    match &outcome.next {
        // A long outage would otherwise fill the log.
        Next::Retry { reason, .. } if attempt.is_power_of_two() => {
            tracing::warn!(job = id, kind, attempt, "will try again: {reason}")
        }
        Next::Fail(reason) => {
            tracing::error!(job = id, kind, "gave up: {reason} (`appliance jobs retry {id}` runs it again)")
        }
        _ => {}
    }
    Ok(())
}

fn record(tx: &Tx<'_>, job: &Job, outcome: &Outcome, handler: Option<&dyn Handler>) -> Result<()> {
    if !table::exists(tx, job.id)? {
        return Ok(());
    }
    // The row first, so that the effect can schedule its successor.
    match &outcome.next {
        Next::Done => table::complete(tx, job)?,
        Next::WaitUntil(at) => table::postpone(tx, job, *at, None)?,
        Next::Retry { reason, after } => {
            let wait = backoff(job.failures + 1).max(after.unwrap_or_default());
            table::postpone(tx, job, clock::after(wait), Some(reason))?;
        }
        Next::Fail(reason) => table::fail(tx, job, reason)?,
    }
    if let Some(effect) = &outcome.effect {
        effect(tx)?;
    }
    match (&outcome.next, handler) {
        (Next::Fail(_), Some(handler)) => handler.gave_up(tx, job),
        _ => Ok(()),
    }
}
