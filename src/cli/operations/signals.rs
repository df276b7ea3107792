//! Being interrupted while a file is written.

use std::path::Path;

use anyhow::{Result, bail};
use tokio::signal::unix::{SignalKind, signal};

use crate::store::staged;

/// Runs `work`, which writes `path`. If a signal cuts it short, no half-written copy of members' data is left.
pub async fn tidily<T>(path: &Path, work: impl Future<Output = Result<T>>) -> Result<T> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        result = work => return result,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    staged::discard_own(staged::folder_of(path));
    bail!("interrupted")
}
