//! The small files that every instance on a machine shares: locks, passwords, and what was taken down.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

#[derive(Clone)]
pub struct State {
    folder: PathBuf,
}

impl State {
    pub fn new(folder: &Path) -> Self {
        Self { folder: std::path::absolute(folder).unwrap_or_else(|_| folder.into()) }
    }

    /// The folder, spelled the same way however it was reached.
    pub fn identity(&self) -> String {
        self.folder.canonicalize().as_ref().unwrap_or(&self.folder).display().to_string()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Waits for a lock, which lasts until the file is dropped or the process ends.
    pub async fn lock(&self, name: &str, on_wait: impl FnOnce()) -> Result<File> {
        let path = self.prepare(&format!("locks/{name}"))?;
        let file = File::create(&path).with_context(|| format!("open {}", path.display()))?;
        let mut on_wait = Some(on_wait);
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => on_wait.take().map_or((), |tell| tell()),
                Err(TryLockError::Error(error)) => {
                    return Err(error).with_context(|| format!("lock {}", path.display()));
                }
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub fn read(&self, name: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.path(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).with_context(|| format!("read {}", self.path(name).display())),
        }
    }

    /// The name and content of each file in `folder`. The caller's lock must keep writers out.
    pub fn read_all(&self, folder: &str) -> Result<Vec<(String, String)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(self.prepare(&format!("{folder}/any"))?.with_file_name(""))? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            // A crash can leave a temporary file, whose name starts with a dot.
            if !name.starts_with('.') {
                files.extend(self.read(&format!("{folder}/{name}"))?.map(|content| (name, content)));
            }
        }
        Ok(files)
    }

    /// Replaces a file in one step, durably, with mode 0600.
    pub fn write(&self, name: &str, content: &str) -> Result<()> {
        crate::files::replace(&self.prepare(name)?, content)
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        match fs::remove_file(self.path(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(error).with_context(|| format!("remove {}", self.path(name).display()))
            }
            _ => Ok(()),
        }
    }

    /// The path of `name`, with its folder made.
    pub fn prepare(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name);
        let folder = path.parent().unwrap_or(&self.folder);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .with_context(|| format!("make {}; check svc.state_dir", folder.display()))?;
        Ok(path)
    }
}
