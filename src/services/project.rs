//! The project that the working folder belongs to. All of a repository's worktrees are one.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::process::Command;

#[derive(Clone)]
pub struct Project {
    pub key: String,
    /// The main checkout, or a bare repository's own folder.
    pub root: PathBuf,
    pub git_folder: Option<PathBuf>,
}

impl Project {
    pub async fn here() -> Result<Self> {
        let here = std::env::current_dir()?.canonicalize()?;
        let is_repository = |folder: &Path| {
            folder.join(".git").exists() || (folder.join("HEAD").is_file() && folder.join("objects").is_dir())
        };
        if !here.ancestors().any(is_repository) {
            return Ok(Self { key: key_of(&here), root: here, git_folder: None });
        }
        // Falling back to the folder would give another key, and so empty data.
        let common = git(&["--git-common-dir"]).await.context("cannot tell which project this is")?;
        let root = match common.parent().filter(|_| common.ends_with(".git")) {
            Some(checkout) => checkout.into(),
            // A submodule keeps its repository elsewhere, but is still its own checkout.
            None if git(&["--git-dir"]).await? == common => {
                git(&["--show-toplevel"]).await.unwrap_or_else(|_| common.clone())
            }
            None => common.clone(),
        };
        Ok(Self { key: key_of(&common), root, git_folder: Some(common) })
    }
}

pub fn key_of(path: &Path) -> String {
    super::fingerprint([path.as_os_str().as_encoded_bytes()])[..8].into()
}

async fn git(question: &[&str]) -> Result<PathBuf> {
    let mut command = Command::new("git");
    command
        .args(["rev-parse", "--path-format=absolute"])
        .args(question)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = tokio::time::timeout(Duration::from_secs(5), command.output())
        .await
        .context("git did not answer")?
        .context("run git")?;
    if !output.status.success() {
        bail!("git says: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(Path::new(String::from_utf8(output.stdout)?.trim_end_matches('\n')).canonicalize()?)
}
