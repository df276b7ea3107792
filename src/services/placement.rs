//! The folder that holds a project-scoped service's data.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::catalog::{Location, PersistScope, Stack, Vcs};
use super::project::{self, Project};
use super::state::State;

const CLAIMS: &str = "placements";

#[derive(Clone, Deserialize, Serialize)]
pub struct Placement {
    pub folder: PathBuf,
    /// The project's root, if the folder is in it.
    pub repository: Option<PathBuf>,
    /// The recipe says that its files belong to the repository.
    is_tracked: bool,
}

/// An instance's use of a folder, from `up` until a purge.
#[derive(Deserialize, Serialize)]
struct Claim {
    placement: Placement,
    project_key: String,
    /// It was made for a service, and so held nothing before.
    is_ours: bool,
    birth: Option<Birth>,
}

/// A folder's inode and when it was made: the same after a move, and not for another folder put in its place.
type Birth = (u64, SystemTime);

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

    /// Makes the folder and records it, unless the instance's data is elsewhere or it is not ours to use.
    pub async fn claim(&self, state: &State, instance: &str, project: &Project) -> Result<()> {
        let (_lock, claims) = claims(state).await?;
        let folder = self.folder.display();
        if let Some(last) = claims
            .get(instance)
            .map(|claim| &claim.placement)
            .filter(|last| last.folder != self.folder && has_files(&last.folder))
        {
            bail!(
                "its data is in {}, but would now be looked for in {folder}; move it there, or use the stack and working folder that it started with",
                last.folder.display()
            );
        }
        let birth = birth_of(&self.folder);
        let mut sharers = claims.iter().filter(|(_, claim)| {
            claim.placement.folder == self.folder || (birth.is_some() && claim.birth == birth)
        });
        if let Some((other, _)) = sharers.clone().find(|(_, claim)| claim.project_key != project.key) {
            bail!(
                "{folder} holds the data of {other}, which is of another project; to take it over, remove the container appliance-svc-{other} and delete {}",
                state.path(&record(other)).display()
            );
        }
        let is_ours = self.repository.is_none()
            || !self.folder.exists()
            || sharers.any(|(_, claim)| claim.is_ours && claim.birth == birth);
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
        let claim = Claim {
            placement: self.clone(),
            project_key: project.key.clone(),
            is_ours,
            birth: birth_of(&self.folder),
        };
        state.write(&record(instance), &serde_json::to_string(&claim)?)
    }

    /// Destroys the instance's data. If the folder is not its alone, it is left, and this says why.
    pub async fn purge(state: &State, instance: &str, project: &Project) -> Result<Option<String>> {
        let (_lock, mut claims) = claims(state).await?;
        let Some(Claim { placement, is_ours, birth, .. }) = claims.remove(instance) else { return Ok(None) };
        // The repository may have been moved since.
        let inside = placement.repository.as_ref().and_then(|root| placement.folder.strip_prefix(root).ok());
        let folder = &match inside {
            Some(inside) if !placement.folder.exists() => project.root.join(inside),
            _ => placement.folder.clone(),
        };
        let is_ours = is_ours && (inside.is_none() || birth == birth_of(folder));
        let overlaps = |other: &Path| other.starts_with(folder) || folder.starts_with(other);
        let objection = if !folder.exists() {
            None
        } else if placement.is_tracked || project::is_tracked(folder).await? {
            Some("git tracks it".into())
        } else if let Some((other, _)) = claims
            .iter()
            .find(|(_, claim)| overlaps(&claim.placement.folder) || (birth.is_some() && claim.birth == birth))
        {
            Some(format!("{other} uses it too"))
        } else if !is_ours {
            Some("it was not made for this service".into())
        } else {
            fs::remove_dir_all(folder).with_context(|| format!("remove {}", folder.display()))?;
            None
        };
        state.remove(&record(instance))?;
        Ok(objection.map(|objection| format!("{} was left, since {objection}", folder.display())))
    }
}

/// Every instance's claim, and a lock under which they stay so.
async fn claims(state: &State) -> Result<(File, BTreeMap<String, Claim>)> {
    let lock = state.lock("placements.all", || {}).await?;
    let parse = |(instance, content): (String, String)| {
        let claim = serde_json::from_str(&content).with_context(|| {
            format!("{} is damaged; repair or delete it", state.path(&record(&instance)).display())
        })?;
        Ok((instance, claim))
    };
    Ok((lock, state.read_all(CLAIMS)?.into_iter().map(parse).collect::<Result<_>>()?))
}

fn record(instance: &str) -> String {
    format!("{CLAIMS}/{instance}")
}

fn birth_of(folder: &Path) -> Option<Birth> {
    let found = folder.metadata().ok()?;
    Some((found.ino(), found.created().ok()?))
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
