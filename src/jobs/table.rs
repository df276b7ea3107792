//! The queue's rows. In each line (a kind and a key) one job is `ready` and the rest are `waiting`.

use anyhow::Result;
use rusqlite::{Row, ToSql};
use serde::{Deserialize, Serialize};

use super::{Job, JobId, Priority};
use crate::clock::{self, DAY, Millis};
use crate::store::{Db, Json, Tx};

const FAILED_KEPT_FOR: Millis = 30 * DAY;
const MAX_FAILED_KEPT: i64 = 10_000;

/// A job that ran out of attempts. Its payload is left out: it may hold a member's words.
#[derive(Debug, Deserialize, Serialize)]
pub struct Failed {
    pub id: JobId,
    pub kind: String,
    pub key: String,
    pub attempts: u32,
    pub failed_at: Millis,
    pub error: String,
}

/// Adds a job at the end of its line.
pub fn enqueue(tx: &Tx<'_>, kind: &str, key: &str, payload: &impl Serialize) -> Result<()> {
    enqueue_at(tx, kind, key, payload, Priority::High)
}

/// Adds a job behind the head of its line and all others of its priority or a higher one.
pub fn enqueue_at(
    tx: &Tx<'_>,
    kind: &str,
    key: &str,
    payload: &impl Serialize,
    priority: Priority,
) -> Result<()> {
    insert(tx, (kind, key), payload, clock::now(), priority)
}

/// Makes sure that the line has a job, due at `run_at` unless it is backing off after a failure.
///
/// That job may be running and about to finish, so its handler must check for new work as it does.
pub fn schedule(tx: &Tx<'_>, kind: &str, key: &str, run_at: Millis) -> Result<()> {
    let moved = tx.run(
        "UPDATE jobs SET run_at = iif(failures > 0, max(run_at, ?3), ?3) WHERE kind = ?1 AND key = ?2 AND state = 'ready'",
        (kind, key, run_at),
    )?;
    tx.announce_work();
    if moved == 0 { insert(tx, (kind, key), &(), run_at, Priority::High) } else { Ok(()) }
}

fn insert(
    tx: &Tx<'_>,
    (kind, key): (&str, &str),
    payload: &impl Serialize,
    run_at: Millis,
    priority: Priority,
) -> Result<()> {
    let state = state_on_joining(tx, kind, key)?;
    if state == "waiting" {
        // The head may be running, so it keeps its place, and is as urgent as what it holds up.
        tx.run(
            "UPDATE jobs SET priority = ?3 WHERE kind = ?1 AND key = ?2 AND state = 'ready' AND priority > ?3",
            (kind, key, priority),
        )?;
    }
    tx.run(
        "INSERT INTO jobs (kind, key, state, run_at, created_at, payload, priority) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (kind, key, state, run_at, clock::now(), Json(payload), priority),
    )?;
    tx.announce_work();
    Ok(())
}

fn state_on_joining(db: &Db, kind: &str, key: &str) -> Result<&'static str> {
    Ok(if is_busy(db, kind, key)? { "waiting" } else { "ready" })
}

/// Whether a line has any job that has not failed.
pub fn is_busy(db: &Db, kind: &str, key: &str) -> Result<bool> {
    db.exists("SELECT 1 FROM jobs WHERE kind = ? AND key = ? AND state = 'ready'", [kind, key])
}

/// How many jobs of [`Priority::High`] a line has, its head included.
pub fn waiting_in(db: &Db, kind: &str, key: &str) -> Result<u32> {
    let query = "SELECT count(*) FROM jobs WHERE kind = ? AND key = ? AND state IN ('ready', 'waiting') AND priority = 0";
    Ok(db.value(query, [kind, key])?.unwrap_or(0))
}

/// When a line's head is due.
pub fn due_at(db: &Db, kind: &str, key: &str) -> Result<Option<Millis>> {
    db.value("SELECT run_at FROM jobs WHERE kind = ? AND key = ? AND state = 'ready'", [kind, key])
}

/// Removes a line, failed jobs included. The outcome of one that is running is dropped.
pub fn cancel_line(tx: &Tx<'_>, kind: &str, key: &str) -> Result<()> {
    tx.run("DELETE FROM jobs WHERE kind = ? AND key = ?", [kind, key]).map(drop)
}

/// The same for one job.
pub fn cancel(tx: &Tx<'_>, job: &Job) -> Result<()> {
    let state: Option<String> = tx.value("DELETE FROM jobs WHERE id = ? RETURNING state", [job.id])?;
    tx.announce_work();
    if state.as_deref() == Some("ready") { promote_next(tx, job) } else { Ok(()) }
}

/// Removes a line's failed jobs, so that no one can run them again.
pub fn cancel_failed(tx: &Tx<'_>, kind: &str, key: &str) -> Result<()> {
    tx.run("DELETE FROM jobs WHERE kind = ? AND key = ? AND state = 'failed'", [kind, key]).map(drop)
}

/// The jobs of the kinds that match the glob `kinds` whose payloads have `id` at the JSON `path`, or in a list there.
pub fn having(db: &Db, kinds: &str, path: &str, id: impl ToSql) -> Result<Vec<Job>> {
    db.all(
        "SELECT id, kind, key, failures, created_at, payload, priority FROM jobs
         WHERE kind GLOB ? AND EXISTS (SELECT 1 FROM json_each(payload, ?) WHERE value = ?)",
        (kinds, path, id),
        read_job,
    )
}

/// Every job of a kind, failed ones included.
pub fn of_kind(db: &Db, kind: &str) -> Result<Vec<Job>> {
    db.all(
        "SELECT id, kind, key, failures, created_at, payload, priority FROM jobs WHERE kind = ?",
        [kind],
        read_job,
    )
}

/// Makes the head of each of a kind's lines due now.
pub fn hasten(tx: &Tx<'_>, kind: &str) -> Result<()> {
    tx.announce_work();
    tx.run("UPDATE jobs SET run_at = ? WHERE kind = ? AND state = 'ready'", (clock::now(), kind)).map(drop)
}

/// The next jobs in `job`'s line, oldest first.
pub fn followers(db: &Db, job: &Job, limit: u32) -> Result<Vec<Job>> {
    db.all(
        "SELECT id, kind, key, failures, created_at, payload, priority FROM jobs
         WHERE kind = ? AND key = ? AND state = 'waiting' ORDER BY priority, id LIMIT ?",
        (&job.kind, &job.key, limit),
        read_job,
    )
}

/// The head of a line.
pub fn head(db: &Db, kind: &str, key: &str) -> Result<Option<Job>> {
    db.one(
        "SELECT id, kind, key, failures, created_at, payload, priority FROM jobs WHERE kind = ? AND key = ? AND state = 'ready'",
        (kind, key),
        read_job,
    )
}

/// Removes a follower whose work the head of its line has taken over.
pub fn absorb(tx: &Tx<'_>, follower: JobId) -> Result<()> {
    tx.run("DELETE FROM jobs WHERE id = ? AND state = 'waiting'", [follower])?;
    Ok(())
}

/// Replaces a job's payload, so that its next attempt resumes from here.
pub fn save(tx: &Tx<'_>, id: JobId, payload: &impl Serialize) -> Result<()> {
    tx.run("UPDATE jobs SET payload = ? WHERE id = ?", (Json(payload), id))?;
    Ok(())
}

/// Failed jobs, newest first.
pub fn failed(db: &Db, limit: u32) -> Result<Vec<Failed>> {
    db.all(
        "SELECT id, kind, key, failures, run_at, error FROM jobs WHERE state = 'failed' ORDER BY run_at DESC LIMIT ?",
        [limit],
        |row| Ok(Failed { id: row.get(0)?, kind: row.get(1)?, key: row.get(2)?, attempts: row.get(3)?, failed_at: row.get(4)?, error: row.get(5)? }),
    )
}

/// Has a job that is backing off tried now, or puts a failed one back in line. Returns whether there was either.
pub fn retry_now(tx: &Tx<'_>, id: JobId) -> Result<bool> {
    let hastened = tx.run(
        "UPDATE jobs SET run_at = ? WHERE id = ? AND state = 'ready' AND failures > 0",
        [clock::now(), id],
    )?;
    Ok(retry_failed(tx, Some(id))? + hastened > 0)
}

/// Puts one failed job, or all of them, back in line. Returns how many.
pub fn retry_failed(tx: &Tx<'_>, only: Option<JobId>) -> Result<usize> {
    let found: Vec<(JobId, String, String)> = tx.all(
        "SELECT id, kind, key FROM jobs WHERE failures > 0 AND state = 'failed' AND id BETWEEN coalesce(?1, 0) AND coalesce(?1, ?2) ORDER BY id",
        (only, JobId::MAX),
        |row| row.try_into(),
    )?;
    for (id, kind, key) in &found {
        tx.run(
            "UPDATE jobs SET state = ?, run_at = ?, failures = 0, error = NULL WHERE id = ?",
            (state_on_joining(tx, kind, key)?, clock::now(), id),
        )?;
    }
    tx.announce_work();
    Ok(found.len())
}

pub fn prune_failed(tx: &Tx<'_>) -> Result<()> {
    tx.run(
        "DELETE FROM jobs WHERE state = 'failed' AND run_at < max(?, coalesce(
             (SELECT run_at FROM jobs WHERE state = 'failed' ORDER BY run_at DESC LIMIT 1 OFFSET ?), 0))",
        (clock::now() - FAILED_KEPT_FOR, MAX_FAILED_KEPT),
    )?;
    Ok(())
}

/// A time that the clock has shown: when the newest job was added.
pub(super) fn latest_time(db: &Db) -> Result<Millis> {
    Ok(db.value("SELECT created_at FROM jobs ORDER BY id DESC LIMIT 1", [])?.unwrap_or(0))
}

/// Makes the jobs that the clock had reached, or nearly, due now. Later ones are set for a time of day, and keep it.
pub(super) fn bring_forward(tx: &Tx<'_>, reached: Millis) -> Result<()> {
    let bringing = "UPDATE jobs SET run_at = ?1 WHERE state = 'ready' AND run_at > ?1 AND run_at <= ?2 + ?3";
    tx.run(bringing, [clock::now(), reached, clock::MINUTE]).map(drop)
}

/// When the soonest job of each kind and priority is due. It seeks from one to the next, so a backlog costs nothing.
pub(super) fn soonest(db: &Db) -> Result<Vec<(String, Priority, Millis)>> {
    let query =
        "SELECT kind, priority, run_at FROM jobs WHERE state = 'ready' AND (kind, priority) >= (?, ? + 1)
                 ORDER BY kind, priority, run_at LIMIT 1";
    let mut found: Vec<(String, Priority, Millis)> = Vec::new();
    loop {
        let after = found.last().map_or(("", Priority::Low), |(kind, priority, _)| (kind, *priority));
        match db.one(query, after, |row| row.try_into())? {
            Some(next) => found.push(next),
            None => return Ok(found),
        }
    }
}

/// The heads of one kind's lines that have `priority`, soonest first.
pub(super) fn heads(db: &Db, kind: &str, priority: Priority, limit: usize) -> Result<Vec<(JobId, Millis)>> {
    db.all(
        "SELECT id, run_at FROM jobs WHERE kind = ? AND state = 'ready' AND priority = ? ORDER BY run_at LIMIT ?",
        (kind, priority, i64::try_from(limit)?),
        |row| row.try_into(),
    )
}

pub fn find(db: &Db, id: JobId) -> Result<Option<Job>> {
    db.one(
        "SELECT id, kind, key, failures, created_at, payload, priority FROM jobs WHERE id = ?",
        [id],
        read_job,
    )
}

/// A job that has been cancelled does not.
pub fn exists(db: &Db, id: JobId) -> Result<bool> {
    db.exists("SELECT 1 FROM jobs WHERE id = ?", [id])
}

pub(super) fn complete(tx: &Tx<'_>, job: &Job) -> Result<()> {
    tx.run("DELETE FROM jobs WHERE id = ?", [job.id])?;
    promote_next(tx, job)
}

pub(super) fn postpone(tx: &Tx<'_>, job: &Job, run_at: Millis, error: Option<&str>) -> Result<()> {
    tx.run(
        "UPDATE jobs SET run_at = ?1, failures = failures + (?2 IS NOT NULL), error = coalesce(?2, error) WHERE id = ?3",
        (run_at, error, job.id),
    )?;
    Ok(())
}

pub(super) fn fail(tx: &Tx<'_>, job: &Job, error: &str) -> Result<()> {
    tx.run(
        "UPDATE jobs SET state = 'failed', run_at = ?, failures = failures + 1, error = ? WHERE id = ?",
        (clock::now(), error, job.id),
    )?;
    promote_next(tx, job)
}

/// The promoted job is due from now, not from when it was added: a long line takes turns with the others.
fn promote_next(tx: &Tx<'_>, job: &Job) -> Result<()> {
    tx.run(
        "UPDATE jobs SET state = 'ready', run_at = ?3
         WHERE id = (SELECT id FROM jobs WHERE kind = ?1 AND key = ?2 AND state = 'waiting' ORDER BY priority, id LIMIT 1)",
        (&job.kind, &job.key, clock::now()),
    )?;
    Ok(())
}

fn read_job(row: &Row<'_>) -> rusqlite::Result<Job> {
    Ok(Job {
        id: row.get(0)?,
        kind: row.get(1)?,
        key: row.get(2)?,
        failures: row.get(3)?,
        created_at: row.get(4)?,
        payload: row.get(5)?,
        priority: row.get(6)?,
    })
}
