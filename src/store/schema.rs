//! The database's format: the migrations, and which of them a file has had.

use anyhow::{Context, Result, ensure};

use super::Db;

refinery::embed_migrations!("migrations");

pub fn migrate(db: &mut Db) -> Result<()> {
    migrations::runner().set_grouped(true).run(&mut db.0).map(drop).context("update the database's format")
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
