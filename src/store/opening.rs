//! Opens the database for writing and brings it up to this release's format.

use std::path::Path;

use anyhow::{Context, Result};

use super::schema::{self, current_format, readable_format};
use super::{Db, backups, staged};

pub fn open_current(path: &Path) -> Result<Db> {
    let mut db = Db::open(path)?;
    let found = readable_format(&db)?;
    if (1..current_format()).contains(&found) {
        let kept = backups::take_before_upgrade(staged::folder_of(path))
            .context("its format is not updated without a backup, which failed")?;
        tracing::info!("updating the database's format; {} has it as it was", kept.display());
    }

    // Finished jobs held messages and tokens, which must not linger in the file's free space.
    db.0.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA secure_delete = ON;
         PRAGMA journal_size_limit = 16777216;",
    )?;
    schema::migrate(&mut db)?;
    if super::signing_secret(&db).is_err() && !db.exists("SELECT 1 FROM posts LIMIT 1", [])? {
        db.execute(
            "INSERT INTO instance (name, value) VALUES ('signing_secret', ?)",
            [crate::text::hex(&crate::ids::random::<32>())],
        )?;
    }
    Ok(db)
}
