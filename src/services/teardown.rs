//! Taking a service down, and purging what is its alone.

use anyhow::Result;

use super::instance::{down_file, id_of, password_file};
use super::placement::Placement;
use super::project::Project;
use super::runtime::{CHANGE, Container, PROJECT_LABEL};
use super::{Change, Services, ports};

impl Services {
    /// Removes the container, and marks the service so that no supervisor brings it back.
    pub async fn down(&self, name: &str, purge: bool) -> Result<Change> {
        let key = self.project_key(name).await?;
        let id = id_of(name, key.as_deref());
        let _lock = self.lock(&id).await?;
        let containers = self.runtime.containers(Some(name)).await?;
        let container = match in_scope(&containers, key.as_deref()) {
            None => in_other_scope(&containers, key.as_deref()).await,
            own => own,
        };
        if let Some(container) = container {
            self.check_state_dir(container)?;
            self.state.write(&down_file(&id_of(name, container.label(PROJECT_LABEL))), "")?;
        }
        self.state.write(&down_file(&id), "")?;
        if let Some(container) = container {
            self.remove(container).await?;
        }
        let mut change = Change {
            name: name.into(),
            result: if container.is_some() { "taken_down" } else { "already_down" },
            reason: None,
            address: None,
        };
        if purge {
            change.result = "purged";
            change.reason = match key {
                Some(_) => Placement::purge(&self.state, &id, &Project::here().await?).await?,
                None => self.purge_volume(name).await?,
            };
            ports::release(&self.state, &id).await?;
            // The password stays with the data that it opens.
            if change.reason.is_none() {
                self.state.remove(&password_file(&id))?;
            }
        }
        Ok(change)
    }

    /// `None` for a global service. One whose manifest is gone or broken is known by its container.
    pub(super) async fn project_key(&self, name: &str) -> Result<Option<String>> {
        let unreadable = match self.scoped(name).await {
            Ok((_, project)) => return Ok(project.map(|project| project.key)),
            Err(error) => error,
        };
        let containers = self.runtime.containers(Some(name)).await?;
        let container = in_other_scope(&containers, None).await.or(in_scope(&containers, None));
        Ok(container.ok_or(unreadable)?.label(PROJECT_LABEL).map(Into::into))
    }

    /// Stopping first gives it time to save: Docker's `rm --force` kills at once.
    pub(super) async fn remove(&self, container: &Container) -> Result<()> {
        if container.is_running() {
            self.runtime.run(&["stop", &container.id], CHANGE).await?;
        }
        self.runtime.run(&["rm", "--force", &container.id], CHANGE).await.map(drop)
    }
}

/// Of one service's containers, a project's or the global one.
pub fn in_scope<'a>(containers: &'a [Container], project_key: Option<&str>) -> Option<&'a Container> {
    containers.iter().find(|container| container.label(PROJECT_LABEL) == project_key)
}

/// The one that a change of `scope` would have left behind: the global one, or else this project's.
pub async fn in_other_scope<'a>(
    containers: &'a [Container],
    project_key: Option<&str>,
) -> Option<&'a Container> {
    match project_key {
        Some(_) => in_scope(containers, None),
        None if containers.is_empty() => None,
        None => in_scope(containers, Some(&Project::here().await.ok()?.key)),
    }
}
