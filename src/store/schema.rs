//! Opens the database for writing and brings it up to this release's format.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::Db;

refinery::embed_migrations!("migrations");

pub fn open_current(path: &Path) -> Result<Db> {
    let mut db = Db::open(path)?;
    let runner = migrations::runner().set_grouped(true);

    let known = runner.get_migrations().iter().map(|step| i64::from(step.version())).max().unwrap_or(0);
    let found = stored_version(&db)
        .context("it is damaged or not an appliance database; restore a backup or set another data_dir")?;
    if found > known {
        bail!(
            "it was written by a newer appliance (format {found}; this one reads up to {known}); upgrade the binary"
        );
    }

    // Finished jobs held messages and tokens, which must not linger in the file's free space.
    db.0.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA secure_delete = ON;
         PRAGMA journal_size_limit = 16777216;",
    )?;
    runner.run(&mut db.0).context("update the database's format")?;
    if super::signing_secret(&db).is_err() && !db.exists("SELECT 1 FROM posts", [])? {
        db.execute(
            "INSERT INTO instance (name, value) VALUES ('signing_secret', ?)",
            [crate::text::hex(&crate::ids::random::<32>())],
        )?;
    }
    Ok(db)
}

fn stored_version(db: &Db) -> Result<i64> {
    if !db.exists("SELECT 1 FROM sqlite_schema WHERE name = 'refinery_schema_history'", [])? {
        return Ok(0);
    }
    Ok(db.value("SELECT coalesce(max(version), 0) FROM refinery_schema_history", [])?.unwrap_or(0))
}
