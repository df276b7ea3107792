//! The data folder: private to its user, and held by one process at a time.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub(super) const DATABASE: &str = "appliance.db";
pub(super) const SETTINGS: &str = "appliance.toml";
pub(super) const BACKUPS: &str = "backups";
const LOCK: &str = "appliance.lock";

/// Holds the folder's lock, which the kernel releases however the process ends.
pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub(super) fn claim(path: &Path) -> Result<Self> {
        let lock = make_private(path).and_then(|()| private_file(&path.join(LOCK))).with_context(|| {
            format!("cannot use {} for data; set data_dir to a folder that this user owns", path.display())
        })?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "another appliance process is using {}; stop it first, or set a different data_dir",
                    path.display()
                )
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("lock {}", path.display())),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The database's path. SQLite gives its side files the mode of the file made here.
    pub(super) fn database(&self) -> Result<PathBuf> {
        let path = self.path.join(DATABASE);
        private_file(&path).with_context(|| format!("open {}", path.display()))?;
        Ok(path)
    }

    /// Whether `path` holds a database.
    pub fn has_data(path: &Path) -> bool {
        path.join(DATABASE).exists()
    }

    /// Fails if writing `file` would destroy what the server keeps in `path`.
    pub fn refuse_own_file(path: &Path, file: &Path) -> Result<()> {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_ours = [DATABASE, SETTINGS, LOCK].iter().any(|own| name.split('-').next() == Some(own));
        ensure!(
            !is_ours || super::staged::folder_of(file).canonicalize().ok() != path.canonicalize().ok(),
            "{} is the server's own file; choose another name",
            file.display()
        );
        Ok(())
    }

    /// Whether a process holds `path`, or might: another user's lock cannot be tried.
    pub fn is_in_use(path: &Path) -> bool {
        match File::open(path.join(LOCK)) {
            Ok(lock) => lock.try_lock_shared().is_err(),
            Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
        }
    }
}

fn make_private(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    // A folder that others use too, such as /tmp, keeps its mode; our files in it are still private.
    let is_ours = |name: &str| {
        name.starts_with("appliance")
            || name.starts_with(crate::files::DRAFT)
            || matches!(name, ".env" | "lost+found" | BACKUPS)
    };
    if fs::read_dir(path)?.flatten().all(|entry| is_ours(&entry.file_name().to_string_lossy())) {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

fn private_file(path: &Path) -> std::io::Result<File> {
    let file = File::options().create(true).append(true).mode(0o600).open(path)?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(file)
}
