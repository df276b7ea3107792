//! Read-only connections. In WAL mode they never wait for the writer.

use std::path::Path;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use super::Db;
use super::faults::{finish_thread, guarded};

/// Two, so that one slow query does not hold up the rest.
const COUNT: usize = 2;

type Query = Box<dyn FnOnce(&Db) + Send>;

pub struct Readers {
    queries: Option<crossbeam_channel::Sender<Query>>,
    threads: Vec<JoinHandle<()>>,
}

impl Readers {
    pub fn start(path: &Path) -> Result<Self> {
        let (queries, waiting) = crossbeam_channel::unbounded::<Query>();
        let mut threads = Vec::new();
        for _ in 0..COUNT {
            let db = Db::open(path)?;
            db.0.execute_batch("PRAGMA query_only = ON")?;
            let waiting = waiting.clone();
            threads.push(thread::Builder::new().name("store-reader".into()).spawn(move || {
                for query in waiting {
                    query(&db);
                }
            })?);
        }
        Ok(Self { queries: Some(queries), threads })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let query: Query = Box::new(move |db| {
            let found = guarded(|| db.execute("BEGIN", []).and_then(|_| query(db)));
            // Fails only when SQLite has ended the transaction itself.
            let _ = db.execute("ROLLBACK", []);
            let _ = reply.send(found);
        });
        self.queries.as_ref().and_then(|queries| queries.send(query).ok()).context("the store is closed")?;
        result.await.context("the store is closed")?
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        self.queries = None;
        self.threads.drain(..).for_each(finish_thread);
    }
}
