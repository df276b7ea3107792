//! The one writing connection. Changes that arrive together share a commit, and so one `fsync`.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use rusqlite::Params;
use rusqlite::types::{FromSql, ValueRef};
use tokio::sync::{Notify, mpsc, oneshot};
use tracing::Span;

use super::Db;
use super::faults::{Unavailable, finish_thread, guarded};
use super::watchers::{Topic, Watchers};

/// The most changes in one commit, and the most that wait for the next.
const GROUP: usize = 256;

/// A write in progress. It reads its own changes.
pub struct Tx<'a> {
    db: &'a Db,
    added_work: Cell<bool>,
    topics: RefCell<Vec<Topic>>,
}

impl Tx<'_> {
    /// Runs a statement and returns how many rows it changed.
    pub fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.db.execute(sql, params)
    }

    /// Runs an `INSERT` and returns the new row's id.
    pub fn insert<Id: FromSql>(&self, sql: &str, params: impl Params) -> Result<Id> {
        self.run(sql, params)?;
        Ok(Id::column_result(ValueRef::Integer(self.db.0.last_insert_rowid()))?)
    }

    /// Runs `part` so that its own error or panic undoes it alone, and comes back as the inner result.
    /// The outer error is the disk's: SQLite may have undone everything, so the write must end.
    pub fn isolated<T>(&self, part: impl FnOnce() -> Result<T>) -> Result<Result<T>> {
        self.run("SAVEPOINT part", [])?;
        let outcome = match guarded(part) {
            Err(error) if error.is::<Unavailable>() => return Err(error),
            outcome => outcome,
        };
        if outcome.is_err() {
            self.run("ROLLBACK TO part", [])?;
        }
        self.run("RELEASE part", [])?;
        Ok(outcome)
    }

    /// Wakes the watcher of `topic` once this write is committed.
    pub fn announce_to(&self, topic: impl Into<Topic>) {
        self.topics.borrow_mut().push(topic.into());
    }

    /// Wakes the job queue once this write is committed.
    pub fn announce_work(&self) {
        self.added_work.set(true);
    }
}

impl Deref for Tx<'_> {
    type Target = Db;

    fn deref(&self) -> &Db {
        self.db
    }
}

pub struct Writer {
    changes: Option<mpsc::Sender<Box<dyn Change>>>,
    signals: Arc<Signals>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Signals {
    work: Notify,
    watchers: Watchers,
    failing: AtomicBool,
}

impl Writer {
    pub fn start(db: Db) -> Result<Self> {
        let (changes, mut waiting) = mpsc::channel(GROUP);
        let signals = Arc::<Signals>::default();
        let shared = signals.clone();
        let thread = thread::Builder::new().name("store-writer".into()).spawn(move || {
            let mut group = Vec::new();
            while waiting.blocking_recv_many(&mut group, GROUP) > 0 {
                write_group(&db, &mut group, &shared);
            }
        })?;
        Ok(Self { changes: Some(changes), signals, thread: Some(thread) })
    }

    pub async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let request = Box::new(Request { change: Some(change), outcome: None, reply, span: Span::current() });
        self.submit(request, result).await
    }

    /// Runs `work` outside any transaction. Writes wait meanwhile.
    pub async fn between_commits(&self, work: impl FnOnce(&Db) -> Result<()> + Send + 'static) -> Result<()> {
        let (reply, result) = oneshot::channel();
        self.submit(Box::new(Upkeep { work, reply }), result).await
    }

    async fn submit<T>(&self, request: Box<dyn Change>, result: oneshot::Receiver<Result<T>>) -> Result<T> {
        let changes = self.changes.as_ref().context("the store is closed")?;
        changes.send(request).await.ok().context("the store is closed")?;
        result.await.context("the store is closed")?
    }

    pub async fn work_announced(&self) {
        self.signals.work.notified().await;
    }

    pub fn watchers(&self) -> &Watchers {
        &self.signals.watchers
    }

    pub fn is_failing(&self) -> bool {
        self.signals.failing.load(Ordering::Relaxed)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.changes = None;
        self.thread.take().into_iter().for_each(finish_thread);
    }
}

fn write_group(db: &Db, group: &mut Vec<Box<dyn Change>>, signals: &Signals) {
    let tx = Tx { db, added_work: Cell::new(false), topics: RefCell::default() };
    let changes_before = db.0.total_changes();
    let failure = commit(&tx, group)
        .err()
        .map(|error| error.downcast().unwrap_or_else(|other| Unavailable(other.to_string())));
    if let Some(failure) = &failure {
        // Fails only when SQLite has rolled back already.
        let _ = db.execute("ROLLBACK", []);
        if !signals.failing.swap(true, Ordering::Relaxed) {
            tracing::error!("{failure}; nothing new is accepted until it can be");
        }
    } else if db.0.total_changes() != changes_before && signals.failing.swap(false, Ordering::Relaxed) {
        tracing::info!("the database can be written again");
    }
    signals.watchers.wake(&tx.topics.borrow());
    if tx.added_work.get() {
        signals.work.notify_one();
    }
    for change in group.drain(..) {
        change.settle(db, failure.as_ref());
    }
}

fn commit(tx: &Tx<'_>, group: &mut [Box<dyn Change>]) -> Result<()> {
    tx.run("BEGIN IMMEDIATE", [])?;
    for change in group {
        change.apply(tx)?;
    }
    tx.run("COMMIT", [])?;
    Ok(())
}

trait Change: Send {
    fn apply(&mut self, tx: &Tx<'_>) -> Result<()>;
    /// Answers the caller, once the fate of the commit is known.
    fn settle(self: Box<Self>, db: &Db, failure: Option<&Unavailable>);
}

struct Request<F, T> {
    change: Option<F>,
    outcome: Option<Result<T>>,
    reply: oneshot::Sender<Result<T>>,
    span: Span,
}

impl<T: Send, F: FnOnce(&Tx<'_>) -> Result<T> + Send> Change for Request<F, T> {
    fn apply(&mut self, tx: &Tx<'_>) -> Result<()> {
        let _caller = self.span.enter();
        self.outcome = self.change.take().map(|change| tx.isolated(|| change(tx))).transpose()?;
        Ok(())
    }

    fn settle(self: Box<Self>, _: &Db, failure: Option<&Unavailable>) {
        let outcome = failure.map(|disk| Err(Unavailable(disk.0.clone()).into())).or(self.outcome);
        if let Some(outcome) = outcome {
            let _ = self.reply.send(outcome);
        }
    }
}

struct Upkeep<F> {
    work: F,
    reply: oneshot::Sender<Result<()>>,
}

impl<F: FnOnce(&Db) -> Result<()> + Send> Change for Upkeep<F> {
    fn apply(&mut self, _: &Tx<'_>) -> Result<()> {
        Ok(())
    }

    fn settle(self: Box<Self>, db: &Db, _: Option<&Unavailable>) {
        let Self { work, reply } = *self;
        let _ = reply.send(guarded(|| work(db)));
    }
}
