//! Puts a backup in place. Nothing that is there changes until the backup has proved whole.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::backups::{ELSEWHERE, Progress, REPLACED};
use super::folder::{DATABASE, SETTINGS};
use super::inspection::Inspection;
use super::staged::{self, Staged};
use super::{Db, Folder, archive, disk, schema};
use crate::clock::{self, Millis};
use crate::files;

/// Where the backup's settings go when `data_dir` has others, whose keys may be newer.
const SPARE_SETTINGS: &str = "appliance.restored.toml";

#[derive(Serialize)]
pub struct Restored {
    pub taken_at: Millis,
    /// The folder that now has the data that was there.
    pub replaced: Option<PathBuf>,
    /// Where the backup's settings were written.
    pub settings: Option<PathBuf>,
}

pub fn restore(
    backup: &Path,
    data_dir: &Path,
    may_replace: bool,
    progress: Progress<'_>,
) -> Result<Restored> {
    let manifest = archive::manifest(backup)?;
    schema::refuse_newer(manifest.format)?;
    let _held = Folder::claim(data_dir)?;
    ensure!(
        may_replace || !Folder::has_data(data_dir),
        "{} already has data; pass --force to set that aside, or choose another data_dir",
        data_dir.display()
    );
    disk::ensure_room(data_dir, manifest.database_bytes())?;

    progress("unpacking the backup");
    let database = Staged::new(&data_dir.join(DATABASE), true)?;
    let settings = archive::unpack(backup, &manifest, database.file())?;
    progress("checking the database");
    Inspection::of_file(database.draft_path())?.check_integrity()?;
    // No backup knows of itself.
    Db::open(database.draft_path())?.execute(
        "INSERT OR REPLACE INTO instance (name, value) VALUES (?, ?)",
        [ELSEWHERE, &manifest.taken_at.to_string()],
    )?;

    progress("putting it in place");
    let settings = settings.map(|settings| write_settings(data_dir, settings)).transpose()?.flatten();
    // Before the swap, so that there is no database for only a moment.
    database.file().sync_all()?;
    let replaced = set_aside(data_dir).context("set the present data aside")?;
    database.finish()?;
    Ok(Restored { taken_at: manifest.taken_at, replaced, settings })
}

/// Returns where they went, unless the same are there already.
fn write_settings(data_dir: &Path, mut settings: String) -> Result<Option<PathBuf>> {
    let present = files::read(&data_dir.join(SETTINGS))?;
    if present.as_ref() == Some(&settings) {
        return Ok(None);
    }
    // The old `data_dir` would send the server away from what has just been restored.
    if let Ok(mut document) = settings.parse::<toml_edit::DocumentMut>() {
        document.remove("data_dir");
        settings = document.to_string();
    }
    let path = data_dir.join(if present.is_some() { SPARE_SETTINGS } else { SETTINGS });
    let file = Staged::new(&path, present.is_some())?;
    file.file().write_all(settings.as_bytes())?;
    file.finish().map(|()| Some(path))
}

/// The log goes with its database: it has the last commits, and would corrupt any other.
fn set_aside(data_dir: &Path) -> Result<Option<PathBuf>> {
    let mut names = Vec::from(["-wal", "-shm", "-journal", ""].map(|side| format!("{DATABASE}{side}")));
    names.retain(|name| data_dir.join(name).exists());
    if names.is_empty() {
        return Ok(None);
    }
    let aside = tempfile::Builder::new()
        .prefix(&format!("{REPLACED}{}-", archive::stamp(clock::now())))
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(data_dir)?
        .keep();
    for name in names {
        fs::rename(data_dir.join(&name), aside.join(&name))?;
    }
    staged::sync_folder(&aside)?;
    Ok(Some(aside))
}
