//! SQLite behind one writer and a few readers, each on a thread of its own.
//!
//! The store holds no rules and no queries: each module above it owns its SQL.

pub mod archive;
pub mod backups;
mod db;
pub mod disk;
mod folder;
pub mod inspection;
mod objects;
mod purge;
mod readers;
pub mod restore;
mod schema;
pub mod staged;
pub mod tallies;
mod watchers;
mod word;
mod writer;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use rusqlite::ErrorCode;

pub use db::{Db, Json};
pub use folder::Folder;
pub use watchers::Watch;
pub use word::Word;
pub use writer::Tx;

/// The disk cannot take a write just now. The same work may succeed later, unchanged.
#[derive(Debug, thiserror::Error)]
#[error("the database cannot be written ({0}); check the free space and permissions of data_dir")]
pub struct Unavailable(String);

#[derive(Clone)]
pub struct Store(Arc<Parts>);

struct Parts {
    // In closing order: the last connection to close folds the WAL into the database.
    readers: readers::Readers,
    writer: writer::Writer,
    folder: Folder,
}

impl Store {
    /// Takes `data_dir` for this process, and opens or creates the database in it.
    pub fn open(data_dir: &Path) -> Result<Self> {
        let folder = Folder::claim(data_dir)?;
        let path = folder.database()?;
        let open = || -> Result<_> {
            let writer = writer::Writer::start(schema::open_current(&path)?)?;
            Ok((writer, readers::Readers::start(&path)?))
        };
        let (writer, readers) = open().with_context(|| format!("open {}", path.display()))?;
        Ok(Self(Arc::new(Parts { readers, writer, folder })))
    }

    /// Runs `change` atomically, and returns once it is on disk. An error undoes all of it.
    pub async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.writer.write(change).await
    }

    /// Runs `query` on one consistent snapshot, which holds every write that has returned.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.readers.read(query).await
    }

    /// Resolves after a commit that called [`Tx::announce_work`]. For the one job dispatcher.
    pub async fn work_announced(&self) {
        self.0.writer.work_announced().await;
    }

    /// Tells of each commit that calls [`Tx::announce_to`] with `topic`, for as long as it is kept.
    pub fn watch(&self, topic: i64) -> Watch {
        self.0.writer.watchers().watch(topic)
    }

    /// Whether writes succeed. After a failure it tries one, so that recovery shows without traffic.
    pub async fn is_writable(&self) -> bool {
        !self.0.writer.is_failing()
            || self.write(|tx| set_value(tx, "probe", &crate::text::random_token())).await.is_ok()
    }

    pub fn folder(&self) -> &Folder {
        &self.0.folder
    }
}

/// A secret that is made on first use and then kept.
pub fn lasting_secret(tx: &Tx<'_>, name: &str) -> Result<String> {
    if let Some(known) = value(tx, name)? {
        return Ok(known);
    }
    let secret = crate::text::random_token();
    set_value(tx, name, &secret)?;
    Ok(secret)
}

/// What every signing key is derived from. It is made with the database.
pub fn signing_secret(db: &Db) -> Result<String> {
    value(db, "signing_secret")?.context("the database has lost its signing secret")
}

/// Recognises `text` again without keeping it.
pub fn fingerprint(db: &Db, text: &str) -> Result<String> {
    Ok(crate::text::hex(&crate::text::sha256(&[
        b"fingerprint",
        signing_secret(db)?.as_bytes(),
        text.as_bytes(),
    ])))
}

/// One of the few facts about this instance as a whole.
pub fn value(db: &Db, name: &str) -> Result<Option<String>> {
    db.value("SELECT value FROM instance WHERE name = ?", [name])
}

pub fn set_value(tx: &Tx<'_>, name: &str, value: &str) -> Result<()> {
    tx.run("INSERT OR REPLACE INTO instance (name, value) VALUES (?, ?)", [name, value])?;
    Ok(())
}

/// Marks the errors that are the disk's fault as [`Unavailable`].
fn classify(error: anyhow::Error) -> anyhow::Error {
    use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, OutOfMemory, ReadOnly, SystemIoFailure};
    match error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
        Some(DiskFull | SystemIoFailure | CannotOpen | DatabaseBusy | ReadOnly | OutOfMemory) => {
            Unavailable(error.to_string()).into()
        }
        _ => error,
    }
}

/// A panic must fail its own request, not the thread that serves everyone's.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(anyhow!("a database task panicked")))
        .map_err(classify)
}

/// Waits for a connection's thread to close it, unless that thread dropped the last handle itself.
fn finish_thread(thread: std::thread::JoinHandle<()>) {
    if thread.thread().id() != std::thread::current().id() {
        let _ = thread.join();
    }
}
