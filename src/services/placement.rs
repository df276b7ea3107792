//! The folder that holds a project-scoped service's data.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::catalog::{Location, PersistScope, Stack, Vcs};
use super::project::{self, Project};
use super::state::State;

#[derive(Clone, Deserialize, Serialize)]
pub struct Placement {
    pub folder: PathBuf,
    /// The project's root, if the folder is in it.
    pub repository: Option<PathBuf>,
    /// Its files belong to the repository, so a purge leaves them.
    pub is_tracked: bool,
}

impl Placement {
    /// Where the first persist entry called `name` puts it.
    pub fn of(stack: &Stack, name: &str, project: &Project, state: &State) -> Result<Self> {
        let (recipe, entry) = stack.persist.iter().find(|(_, entry)| entry.name == name).with_context(|| {
            format!("no recipe in the stack has a persist entry {name}; add `persist: [{{name: {name}, scope: project, location: host}}]` to one")
        })?;
        if entry.location == Some(Location::InRepo) {
            return Ok(Self {
                folder: project.root.join(name),
                repository: Some(project.root.clone()),
                is_tracked: entry.vcs == Some(Vcs::Tracked),
            });
        }
        let key = if entry.scope == PersistScope::Workspace {
            project::key_of(&std::env::current_dir()?.canonicalize()?)
        } else {
            project.key.clone()
        };
        Ok(Self {
            folder: state.path(&format!("persist/{recipe}/{key}/{name}")),
            repository: None,
            is_tracked: false,
        })
    }

    pub fn last_used(state: &State, instance: &str) -> Result<Option<Self>> {
        let name = record(instance);
        state
            .read(&name)?
            .map(|content| {
                serde_json::from_str(&content)
                    .with_context(|| format!("read {}", state.path(&name).display()))
            })
            .transpose()
    }

    /// Makes the folder and records it, unless the instance's data is elsewhere or it is not ours to use.
    pub fn claim(&self, state: &State, instance: &str, project: &Project) -> Result<()> {
        let folder = self.folder.display();
        if let Some(last) = Self::last_used(state, instance)?
            .filter(|last| last.folder != self.folder && has_files(&last.folder))
        {
            bail!(
                "its data is in {}, but would now be looked for in {folder}; move it there, or use the stack and working folder that it started with",
                last.folder.display()
            );
        }
        if self.folder.to_str().is_none_or(|path| path.contains(':')) {
            bail!("the container runtime cannot mount {folder}; move the project to a path without a colon");
        }
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder)
            .with_context(|| format!("make {folder}"))?;
        if self.repository.is_some() && self.folder.canonicalize()? != self.folder {
            bail!(
                "{folder} is reached through a symbolic link, which could lead out of the project; make it a plain folder"
            );
        }
        if self.folder.metadata()?.uid() != rustix::process::geteuid().as_raw() {
            bail!("{folder} belongs to another user, so the service could not write there; change its owner");
        }
        if let (Some(git_folder), Ok(inside), false) =
            (&project.git_folder, self.folder.strip_prefix(&project.root), self.is_tracked)
        {
            ignore(git_folder, inside).context("add the data folder to git's info/exclude")?;
        }
        state.write(&record(instance), &serde_json::to_string(self)?)
    }

    /// Destroys the instance's data. Returns a folder that was left because git tracks it.
    pub fn purge(state: &State, instance: &str) -> Result<Option<PathBuf>> {
        let Some(last) = Self::last_used(state, instance)? else { return Ok(None) };
        if !last.is_tracked && last.folder.exists() {
            fs::remove_dir_all(&last.folder).with_context(|| format!("remove {}", last.folder.display()))?;
        }
        state.remove(&record(instance))?;
        Ok(last.is_tracked.then_some(last.folder))
    }
}

fn record(instance: &str) -> String {
    format!("placements/{instance}")
}

fn has_files(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

/// In the repository's own exclude file, so that no tracked file changes.
fn ignore(git_folder: &Path, inside: &Path) -> std::io::Result<()> {
    let (path, pattern) = (git_folder.join("info/exclude"), format!("/{}/", inside.display()));
    if fs::read_to_string(&path).unwrap_or_default().lines().any(|line| line == pattern) {
        return Ok(());
    }
    fs::create_dir_all(git_folder.join("info"))?;
    writeln!(fs::File::options().create(true).append(true).open(path)?, "\n{pattern}")
}
