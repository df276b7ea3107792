//! Taking a backup, and the ones that are kept in `data_dir`. All of it blocks.

use std::fs::{self, DirBuilder, DirEntry, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::folder::{BACKUPS, SETTINGS};
use super::inspection::Inspection;
use super::staged::{self, Staged, UNFINISHED};
use super::{Db, Folder, Tx, archive, disk};
use crate::clock::{self, HOUR, Millis, SECOND};
use crate::files;

const DAILY: &str = "appliance-daily-";
const BEFORE_UPGRADE: &str = "appliance-before-upgrade-";
/// What a restore set aside. It is in `data_dir` itself, since `backups` may be on another disk.
pub(super) const REPLACED: &str = "appliance-replaced-";
/// When the last one was taken that is kept somewhere else.
pub(super) const ELSEWHERE: &str = "backup.elsewhere_at";

/// Hears of each step as it begins.
pub type Progress<'a> = &'a dyn Fn(&'static str);

#[derive(Serialize)]
pub struct Taken {
    pub path: PathBuf,
    pub bytes: u64,
    pub taken_at: Millis,
    /// The settings file that it holds.
    pub settings: Option<PathBuf>,
}

/// A backup in the `backups` folder.
pub struct Kept {
    pub path: PathBuf,
    pub taken_at: Millis,
    pub is_daily: bool,
}

/// Writes a backup to `path`, with `settings_file` or else the one in `data_dir`. Writes go on meanwhile.
pub fn take(
    data_dir: &Path,
    settings_file: Option<PathBuf>,
    path: &Path,
    may_replace: bool,
    progress: Progress<'_>,
) -> Result<Taken> {
    ensure!(
        Folder::has_data(data_dir),
        "there is no data in {}; run this with the user and data_dir of `appliance serve`",
        data_dir.display()
    );
    Folder::refuse_own_file(data_dir, path)?;
    if std::path::absolute(staged::folder_of(path))? == std::path::absolute(folder(data_dir))? {
        make_folder(data_dir)?;
    }
    let (source, out) = (Inspection::of_folder(data_dir)?, Staged::new(path, may_replace)?);
    let folder = staged::folder_of(path);
    disk::ensure_room(folder, source.backup_bytes()?)?;
    let settings_file = settings_file.unwrap_or_else(|| data_dir.join(SETTINGS));
    let settings = files::read(&settings_file)?;

    progress("copying the database");
    let (copy, taken_at) = (staged::scratch_file(folder)?, clock::now());
    source.copy_to(copy.path()).context("copy the database")?;
    progress("checking the copy");
    Inspection::of_file(copy.path())?.check_integrity()?;
    progress("writing the backup");
    archive::write(out.file(), copy.as_file(), settings.as_deref(), source.format, taken_at)
        .with_context(|| format!("write {}", path.display()))?;
    progress("reading it back");
    archive::manifest(out.draft_path())
        .and_then(|manifest| archive::unpack(out.draft_path(), &manifest, std::io::sink()))
        .context("read the new backup back")?;
    let bytes = out.file().metadata()?.len();
    out.finish()?;
    Ok(Taken { path: path.into(), bytes, taken_at, settings: settings.map(|_| settings_file) })
}

pub fn take_daily(data_dir: &Path, settings_file: Option<PathBuf>) -> Result<PathBuf> {
    take_into_folder(data_dir, settings_file, &format!("{DAILY}{}", archive::stamp(clock::now())))
}

/// Its name has no time, so that an upgrade that fails at every restart cannot fill the disk.
pub(super) fn take_before_upgrade(data_dir: &Path) -> Result<PathBuf> {
    take_into_folder(
        data_dir,
        None,
        &format!("{BEFORE_UPGRADE}to-format-{}", super::schema::current_format()),
    )
}

fn take_into_folder(data_dir: &Path, settings_file: Option<PathBuf>, name: &str) -> Result<PathBuf> {
    Ok(take(data_dir, settings_file, &folder(data_dir).join(format!("{name}.tar")), true, &|_| {})?.path)
}

fn make_folder(data_dir: &Path) -> Result<()> {
    let folder = folder(data_dir);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)
        .and_then(|()| staged::sync_folder(data_dir))
        .with_context(|| format!("make the folder {}", folder.display()))?;
    // A mounted folder may not be ours to change. The files in it are private all the same.
    let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
    Ok(())
}

pub fn folder(data_dir: &Path) -> PathBuf {
    data_dir.join(BACKUPS)
}

/// Newest first. A backup is known by its content, so one that the operator put there counts too.
pub fn kept(data_dir: &Path) -> Vec<Kept> {
    let read = |entry: DirEntry| {
        let is_candidate = entry.file_type().ok()?.is_file() && !is_named(&entry, &[UNFINISHED]);
        let manifest = is_candidate.then(|| archive::manifest(&entry.path()))?.ok()?;
        // A copy gives a file a new time, and a clock that was wrong gives the manifest a late one.
        let taken_at = manifest.taken_at.min(changed_at(&entry)?);
        Some(Kept { path: entry.path(), taken_at, is_daily: is_named(&entry, &[DAILY]) })
    };
    let mut kept: Vec<Kept> = entries(&folder(data_dir)).filter_map(read).collect();
    kept.sort_by_key(|backup| -backup.taken_at);
    kept
}

/// Deletes every copy of the data from before `cutoff`, and what crashes left. Other files stay.
pub fn prune(data_dir: &Path, cutoff: Millis, spare_newest: bool) -> Result<()> {
    let kept = kept(data_dir);
    let is_stale = |entry: &DirEntry| {
        let is_older = |than| changed_at(entry).is_some_and(|at| at < than);
        (is_named(entry, &[UNFINISHED]) && is_older(clock::now() - HOUR))
            || (is_named(entry, &[REPLACED]) && is_older(cutoff))
    };
    let unreadable = entries(&folder(data_dir)).filter(|entry| {
        is_named(entry, &[DAILY, BEFORE_UPGRADE])
            && changed_at(entry).is_some_and(|at| at < cutoff)
            && kept.iter().all(|backup| backup.path != entry.path())
    });
    let leftovers = entries(data_dir).chain(entries(&folder(data_dir))).filter(is_stale).chain(unreadable);
    let old = kept.iter().skip(spare_newest.into()).filter(|backup| backup.taken_at < cutoff);
    // One that cannot be deleted must not keep the rest.
    let deletions =
        old.map(|backup| backup.path.clone()).chain(leftovers.map(|entry| entry.path())).map(|path| {
            if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }
                .with_context(|| format!("delete {}", path.display()))
        });
    Vec::from_iter(deletions).into_iter().collect()
}

pub fn note_elsewhere(tx: &Tx<'_>, taken_at: Millis) -> Result<()> {
    super::set_value(tx, ELSEWHERE, &taken_at.to_string())
}

/// When the last backup of any kind was taken.
pub fn last_at(db: &Db, data_dir: &Path) -> Result<Option<Millis>> {
    let elsewhere = super::value(db, ELSEWHERE)?.and_then(|at| at.parse().ok());
    Ok(elsewhere.max(kept(data_dir).first().map(|backup| backup.taken_at)))
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}

fn is_named(entry: &DirEntry, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix))
}

fn changed_at(entry: &DirEntry) -> Option<Millis> {
    entry.metadata().ok().map(|file| file.mtime() * SECOND)
}
