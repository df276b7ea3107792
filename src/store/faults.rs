//! How the failures of a connection's thread reach its callers.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};
use rusqlite::ErrorCode;

/// The disk cannot take a write just now. The same work may succeed later, unchanged.
#[derive(Debug, thiserror::Error)]
#[error("the database cannot be written ({0}); check the free space and permissions of data_dir")]
pub struct Unavailable(pub(super) String);

/// Marks the errors that are the disk's fault as [`Unavailable`].
pub fn classify(error: anyhow::Error) -> anyhow::Error {
    use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, OutOfMemory, ReadOnly, SystemIoFailure};
    match error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
        Some(DiskFull | SystemIoFailure | CannotOpen | DatabaseBusy | ReadOnly | OutOfMemory) => {
            Unavailable(error.to_string()).into()
        }
        _ => error,
    }
}

/// A panic must fail its own request, not the thread that serves everyone's.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(anyhow!("a database task panicked")))
        .map_err(classify)
}

/// Waits for a connection's thread to close it, unless that thread dropped the last handle itself.
pub fn finish_thread(thread: std::thread::JoinHandle<()>) {
    if thread.thread().id() != std::thread::current().id() {
        let _ = thread.join();
    }
}
