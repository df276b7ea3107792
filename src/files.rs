//! Small files that are read and written whole.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};

/// Starts the name of what a crash in [`replace`] can leave.
pub const DRAFT: &str = ".appliance-draft-";

/// A small file that a person wrote, with plain line ends and no BOM. `None` if there is none.
pub fn read(path: &Path) -> Result<Option<String>> {
    if path.metadata().is_ok_and(|file| file.len() > 1 << 20) {
        bail!("{} is over 1 MiB, which is too large for a file of its kind", path.display());
    }
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error).with_context(|| format!("read {} as UTF-8 text", path.display())),
    }
}

/// Replaces a file in one step, durably, and for its owner alone.
pub fn replace(path: &Path, content: &str) -> Result<()> {
    let replace = || {
        // A link stays a link.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        let mut file = tempfile::NamedTempFile::with_prefix_in(DRAFT, folder)?;
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
