//! Free space, and how much of it is kept for the database.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::DecimalBytes;

/// What copies must leave free, so that the server can still write.
pub const RESERVE: u64 = 100_000_000;

pub fn free_bytes(folder: &Path) -> Result<u64> {
    let disk = rustix::fs::statvfs(folder).with_context(|| format!("measure {}", folder.display()))?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub fn ensure_room(folder: &Path, bytes: u64) -> Result<()> {
    let (free, needed) = (free_bytes(folder)?, bytes.saturating_add(RESERVE));
    ensure!(
        free >= needed,
        "the disk of {} has {} free, and this needs {}; make room there",
        folder.display(),
        DecimalBytes(free),
        DecimalBytes(needed)
    );
    Ok(())
}
