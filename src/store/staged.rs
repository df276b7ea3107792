//! A private file that takes its name only once it is whole and on disk.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// Starts the name of whatever is unfinished, so that what a crash leaves can be told and swept.
pub const UNFINISHED: &str = "appliance-unfinished-";

pub struct Staged {
    draft: NamedTempFile,
    path: PathBuf,
    may_replace: bool,
}

impl Staged {
    pub fn new(path: &Path, may_replace: bool) -> Result<Self> {
        if let Ok(found) = path.symlink_metadata() {
            ensure!(found.is_file(), "{} is not a plain file; give the name of a new file", path.display());
            ensure!(may_replace, "{} already exists; choose another name, or pass --force", path.display());
        }
        let folder = folder_of(path);
        ensure!(folder.is_dir(), "the folder {} does not exist; make it first", folder.display());
        Ok(Self { draft: scratch_file(folder)?, path: path.into(), may_replace })
    }

    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    /// Where it is until it is finished.
    pub fn draft_path(&self) -> &Path {
        self.draft.path()
    }

    pub fn finish(self) -> Result<()> {
        let Self { draft, path, may_replace } = self;
        let finish = || {
            draft.as_file().sync_all()?;
            if may_replace { draft.persist(&path) } else { draft.persist_noclobber(&path) }?;
            sync_folder(folder_of(&path))
        };
        finish().with_context(|| format!("write {}", path.display()))
    }
}

/// A private file that goes when it is dropped.
pub fn scratch_file(folder: &Path) -> Result<NamedTempFile> {
    NamedTempFile::with_prefix_in(own_prefix(), folder)
        .with_context(|| format!("cannot write in {}", folder.display()))
}

/// Deletes this process's unfinished files, for when it ends without dropping them.
pub fn discard_own(folder: &Path) {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&own_prefix())) {
        let _ = std::fs::remove_file(entry.path());
    }
}

fn own_prefix() -> String {
    format!("{UNFINISHED}{}-", std::process::id())
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A new name survives a power cut only once its folder is on disk.
pub fn sync_folder(folder: &Path) -> std::io::Result<()> {
    File::open(folder)?.sync_all()
}
