//! Starts the jobs that are due, within each kind's concurrency.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Handler, Job, JobId, Policy, Priority, runner, table};
use crate::clock::{self, MINUTE, Millis, SECOND};
use crate::store::{Db, Store};

pub struct Queue {
    store: Store,
    handlers: Vec<Arc<dyn Handler>>,
    lanes: Vec<Lane>,
}

#[derive(Clone)]
struct Lane {
    policy: Policy,
    background_slots: usize,
    running: HashMap<JobId, Priority>,
}

/// What one look at the table found.
struct Due {
    jobs: Vec<(usize, Job)>,
    look_again_at: Millis,
}

/// What the wall clock said, and when.
#[derive(Clone, Copy)]
struct Reading(Millis, Instant);

impl Reading {
    /// What it would say now, had no one set it since.
    fn expected(self) -> Millis {
        self.0 + Millis::try_from(self.1.elapsed().as_millis()).unwrap_or(0)
    }
}

impl Queue {
    pub fn new(store: Store, handlers: Vec<Arc<dyn Handler>>) -> Self {
        let lanes = handlers
            .iter()
            .map(|handler| Lane {
                policy: handler.policy(),
                background_slots: handler.background_slots(),
                running: HashMap::new(),
            })
            .collect();
        Self { store, handlers, lanes }
    }

    /// Works until `stop`, then until nothing is running or left to drain.
    /// Dropping the future abandons the running jobs to the next start.
    pub async fn run(mut self, stop: CancellationToken) {
        let mut tasks = JoinSet::new();
        let mut seen = Reading(self.store.read(table::latest_time).await.unwrap_or(0), Instant::now());
        loop {
            let checked = self.follow_clock(&mut seen).await;
            // A job leaves `running` only here, before the look. So a snapshot that still shows
            // a job which has since finished can never start it again.
            while let Some(ended) = tasks.try_join_next() {
                self.release(ended);
            }
            let stopping = stop.is_cancelled();
            let lanes = self.lanes.clone();
            let due =
                self.store.read(move |db| find_due(db, &lanes, stopping)).await.unwrap_or_else(|error| {
                    tracing::error!("cannot read the job queue: {error:#}");
                    Due { jobs: Vec::new(), look_again_at: clock::now() + 5 * SECOND }
                });
            for (lane, job) in due.jobs {
                let (id, store, handler) = (job.id, self.store.clone(), self.handlers[lane].clone());
                self.lanes[lane].running.insert(id, job.priority);
                tasks.spawn(async move {
                    runner::attempt(&store, handler, job).await;
                    (lane, id)
                });
            }
            if stopping && tasks.is_empty() {
                return;
            }
            // A clock that has gone back since the check must not lengthen the wait for the next one.
            let now = clock::now().max(checked.expected());
            let pause = Duration::from_millis((due.look_again_at - now).try_into().unwrap_or(0));
            tokio::select! {
                Some(ended) = tasks.join_next() => self.release(ended),
                () = self.store.work_announced() => {}
                () = tokio::time::sleep(pause) => {}
                () = stop.cancelled(), if !stopping => {}
            }
        }
    }

    /// If the wall clock has been set back since it was `seen`, work that was due would wait out the difference.
    /// Returns the reading that it went by.
    async fn follow_clock(&self, seen: &mut Reading) -> Reading {
        let (expected, now) = (seen.expected(), Reading(clock::now(), Instant::now()));
        if expected - now.0 > 2 * SECOND {
            tracing::warn!("the clock has gone back {} s", (expected - now.0) / SECOND);
            if self.store.write(move |tx| table::bring_forward(tx, expected)).await.is_err() {
                return now;
            }
        }
        *seen = now;
        now
    }

    fn release(&mut self, ended: Result<(usize, JobId), tokio::task::JoinError>) {
        match ended {
            Ok((lane, id)) => _ = self.lanes[lane].running.remove(&id),
            Err(error) => tracing::error!("a job's runner stopped, so the job waits for a restart: {error}"),
        }
    }
}

fn find_due(db: &Db, lanes: &[Lane], stopping: bool) -> Result<Due> {
    let now = clock::now();
    // Timers do not follow the wall clock, so never trust one for long.
    let mut due = Due { jobs: Vec::new(), look_again_at: now + MINUTE };
    let soonest = table::soonest(db)?;
    for (index, Lane { policy, background_slots, running }) in lanes.iter().enumerate() {
        if stopping && !policy.drains {
            continue;
        }
        let mut free = policy.concurrency.saturating_sub(running.len());
        let in_background = running.values().filter(|priority| **priority != Priority::High).count();
        for priority in Priority::ALL {
            if priority == Priority::Normal {
                // A mailing must not hold up a shutdown.
                free = if stopping { 0 } else { free.min(background_slots.saturating_sub(in_background)) };
            }
            if free == 0 {
                break;
            }
            match soonest.iter().find(|(kind, of, _)| kind == policy.kind && *of == priority) {
                None => continue,
                Some(&(.., run_at)) if run_at > now => {
                    due.look_again_at = due.look_again_at.min(run_at);
                    continue;
                }
                Some(_) => {}
            }
            let heads = table::heads(db, policy.kind, priority, running.len() + free)?;
            for (id, run_at) in heads.into_iter().filter(|(id, _)| !running.contains_key(id)).take(free) {
                if run_at > now {
                    due.look_again_at = due.look_again_at.min(run_at);
                    break;
                }
                due.jobs.extend(table::find(db, id)?.map(|job| (index, job)));
                free -= 1;
            }
        }
    }
    Ok(due)
}
