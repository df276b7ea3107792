//! Clears what was deleted out of the files themselves.

use anyhow::{Result, ensure};

use super::{Db, Store};

impl Store {
    /// Empties the write-ahead log, which holds pages as they once were.
    pub async fn empty_log(&self) -> Result<()> {
        self.0.writer.between_commits(empty_log).await
    }

    /// Rewrites the database as well. `secure_delete` zeroes a row where it lies, but not the
    /// copies that it left in pages' unused space as it was moved between them.
    pub async fn rewrite(&self) -> Result<()> {
        let folder = self.folder().path().to_string_lossy().into_owned();
        let rewrite = move |db: &Db| {
            // The working copy is as large and as private as the database, so it goes beside it.
            db.0.pragma_update(None, "temp_store_directory", folder)?;
            let rewritten = db.0.execute_batch("PRAGMA temp_store = FILE; VACUUM");
            db.0.execute_batch("PRAGMA temp_store = MEMORY")?;
            rewritten?;
            empty_log(db)
        };
        self.0.writer.between_commits(rewrite).await
    }
}

impl Db {
    pub fn bytes(&self) -> Result<i64> {
        Ok(self
            .value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [])?
            .unwrap_or(0))
    }
}

fn empty_log(db: &Db) -> Result<()> {
    let is_busy = db.value("PRAGMA wal_checkpoint(TRUNCATE)", [])?.unwrap_or(true);
    ensure!(!is_busy, "a long read holds the write-ahead log");
    Ok(())
}
