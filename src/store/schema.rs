//! Opens the database for writing and brings it up to this release's format.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Db, backups, staged};

refinery::embed_migrations!("migrations");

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
    migrations::runner().set_grouped(true).run(&mut db.0).context("update the database's format")?;
    if super::signing_secret(&db).is_err() && !db.exists("SELECT 1 FROM posts LIMIT 1", [])? {
        db.execute(
            "INSERT INTO instance (name, value) VALUES ('signing_secret', ?)",
            [crate::text::hex(&crate::ids::random::<32>())],
        )?;
    }
    Ok(db)
}

pub fn current_format() -> i64 {
    migrations::runner().get_migrations().iter().map(|step| i64::from(step.version())).max().unwrap_or(0)
}

/// The database's format, which is 0 for an empty one. It fails unless this release can read that.
pub fn readable_format(db: &Db) -> Result<i64> {
    let found = stored_version(db)
        .context("it is damaged or not an appliance database; restore a backup or set another data_dir")?;
    refuse_newer(found).map(|()| found)
}

pub fn refuse_newer(found: i64) -> Result<()> {
    let known = current_format();
    ensure!(
        found <= known,
        "it was written by a newer appliance (format {found}; this one reads up to {known}); upgrade the binary"
    );
    Ok(())
}

fn stored_version(db: &Db) -> Result<i64> {
    if !db.exists("SELECT 1 FROM sqlite_schema WHERE name = 'refinery_schema_history'", [])? {
        return Ok(0);
    }
    Ok(db.value("SELECT coalesce(max(version), 0) FROM refinery_schema_history", [])?.unwrap_or(0))
}
