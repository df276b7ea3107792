//! The project that the working folder belongs to. All of a repository's worktrees are one.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::process::Command;

use super::state::State;

/// In the repository's git folder, so that the key moves with it.
const KEY_FILE: &str = "appliance-project";
const KEY_CHARS: usize = 8;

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
        if !here.ancestors().any(is_repository) {
            return Ok(Self { key: key_of(&here), root: here, git_folder: None });
        }
        // Falling back to the folder would give another key, and so empty data.
        let common = locate("--git-common-dir").await.context("cannot tell which project this is")?;
        let root: PathBuf = match common.parent().filter(|_| common.ends_with(".git")) {
            Some(checkout) => checkout.into(),
            // A submodule keeps its repository elsewhere, but is still its own checkout.
            None if locate("--git-dir").await? == common => {
                locate("--show-toplevel").await.unwrap_or_else(|_| common.clone())
            }
            None => common.clone(),
        };
        let key = match State::new(&common).read(KEY_FILE)?.as_deref().map(str::trim) {
            // The key that the folder had before `git init`.
            None => key_of(&root),
            Some(key) if key.len() == KEY_CHARS && key.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                key.into()
            }
            Some(_) => bail!(
                "{} does not hold a project key; write the one that `podman ps` or `docker ps` shows in its containers' names",
                common.join(KEY_FILE).display()
            ),
        };
        Ok(Self { key, root, git_folder: Some(common) })
    }

    /// From now on, the repository has this key wherever it is moved.
    pub fn keep_key(&self) -> Result<()> {
        let folder = self.git_folder.as_ref().filter(|folder| !folder.join(KEY_FILE).exists());
        folder.map_or(Ok(()), |folder| State::new(folder).write(KEY_FILE, &self.key))
    }
}

pub fn key_of(path: &Path) -> String {
    super::fingerprint([path.as_os_str().as_encoded_bytes()])[..KEY_CHARS].into()
}

/// Whether the repository around `folder` tracks any file in it.
pub async fn is_tracked(folder: &Path) -> Result<bool> {
    let (Some(parent), Some(name)) = (folder.parent(), folder.file_name()) else { return Ok(false) };
    Ok(parent.ancestors().any(is_repository)
        && !git(parent, &["--literal-pathspecs", "ls-files", "--", &name.to_string_lossy()])
            .await?
            .is_empty())
}

fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists() || (folder.join("HEAD").is_file() && folder.join("objects").is_dir())
}

async fn locate(what: &str) -> Result<PathBuf> {
    let path = git(Path::new("."), &["rev-parse", "--path-format=absolute", what]).await?;
    Ok(Path::new(path.trim_end_matches('\n')).canonicalize()?)
}

async fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    command.current_dir(folder).args(arguments).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(Duration::from_secs(5), command.output())
        .await
        .context("git did not answer")?
        .context("run git")?;
    if !output.status.success() {
        bail!("git says: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8(output.stdout)?)
}
