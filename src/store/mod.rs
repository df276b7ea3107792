//! SQLite behind one writer and a few readers, each on a thread of its own.
//!
//! The store holds no rules and no queries: each module above it owns its SQL.

pub mod archive;
pub mod backups;
mod db;
pub mod disk;
mod faults;
mod folder;
pub mod inspection;
mod instance;
mod objects;
mod opening;
mod purge;
mod readers;
pub mod restore;
mod schema;
pub mod staged;
pub mod tallies;
mod watchers;
mod word;
mod writer;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

pub use db::{Db, Json};
pub use faults::Unavailable;
pub use folder::Folder;
pub use instance::{BASE_URL, fingerprint, lasting_secret, set_value, signing_secret, value};
pub use watchers::{Topic, Watch};
pub use word::Word;
pub use writer::Tx;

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
            let writer = writer::Writer::start(opening::open_current(&path)?)?;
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
    pub fn watch(&self, topic: impl Into<Topic>) -> Watch {
        self.0.writer.watchers().watch(topic.into())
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
