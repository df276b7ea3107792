//! A read-only look at a database, beside a running server or without one.
//!
//! It is for reads too long for the store's two readers. It takes no lock on the folder and updates no format.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags};

use super::folder::DATABASE;
use super::{Db, schema};
use crate::clock::Millis;
use crate::text;

pub struct Inspection {
    pub db: Db,
    pub format: i64,
}

impl Inspection {
    pub fn of_folder(data_dir: &Path) -> Result<Self> {
        let path = data_dir.join(DATABASE);
        Self::of_file(&path).with_context(|| format!("open {}", path.display()))
    }

    pub(super) fn of_file(path: &Path) -> Result<Self> {
        let db = Db(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?);
        db.0.busy_timeout(Duration::from_secs(5))?;
        let format = schema::readable_format(&db)?;
        ensure!(format > 0, "it holds no appliance data; restore a backup, or start `appliance serve`");
        Ok(Self { db, format })
    }

    pub fn is_current(&self) -> bool {
        self.format == schema::current_format()
    }

    /// Reads every page and index.
    pub fn check_integrity(&self) -> Result<()> {
        let found = self.db.value("PRAGMA integrity_check(1)", []);
        let found: String = found.context("the database is damaged")?.unwrap_or_default();
        ensure!(found == "ok", "the database is damaged: {}", text::one_line(&found, 200));
        Ok(())
    }

    /// When the database was made.
    pub fn made_at(&self) -> Result<Millis> {
        let first =
            "SELECT unixepoch(applied_on) * 1000 FROM refinery_schema_history ORDER BY version LIMIT 1";
        Ok(self.db.value(first, [])?.unwrap_or(0))
    }

    /// The room that a backup takes while it is made: a copy of the pages in use, and the archive of that.
    pub fn backup_bytes(&self) -> Result<u64> {
        let in_use = "SELECT (page_count - freelist_count) * page_size
                      FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(2 * self.db.value(in_use, [])?.map_or(0, i64::unsigned_abs))
    }

    /// Writes one snapshot's rows to an empty file, and so nothing that was deleted.
    pub(super) fn copy_to(&self, path: &Path) -> Result<()> {
        // SQLite would take a relative `file:…` for a URI.
        let path = std::path::absolute(path)?;
        self.db.0.execute("VACUUM INTO ?", [path.to_str().context("the path is not UTF-8")?])?;
        Ok(())
    }
}
