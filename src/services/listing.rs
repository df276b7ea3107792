//! The state of every service: those in the catalog, and any other that has a container.

use anyhow::Result;
use futures_util::future::join_all;
use serde::Serialize;

use super::Services;
use super::catalog::Scope;
use super::instance::id_of;
use super::project::Project;
use super::runtime::{Container, PROJECT_LABEL, SERVICE_LABEL};

#[derive(Default, Serialize)]
pub struct Row {
    pub name: String,
    /// The key of the project that it belongs to. `None` for a global one.
    pub project: Option<String>,
    /// The runtime's word for it, or `down` if it was taken down, or `absent`.
    pub state: String,
    pub healthy: Option<bool>,
    pub address: Option<String>,
    pub drift: Option<&'static str>,
    /// Why it is unhealthy, or why not all of this is known.
    pub note: Option<String>,
}

impl Services {
    pub async fn list(&self) -> Result<Vec<Row>> {
        let containers = self.runtime.containers(None).await?;
        let names = self.catalog.names("service");
        let is_scoped =
            |name: &String| self.catalog.service(name).is_ok_and(|service| service.scope == Scope::Project);
        let here = if names.iter().any(is_scoped) { Some(Project::here().await?) } else { None };
        let mut rows = join_all(
            names.iter().map(|name| self.row(name, here.as_ref().filter(|_| is_scoped(name)), &containers)),
        )
        .await;

        for container in &containers {
            let (name, project) =
                (container.label(SERVICE_LABEL).unwrap_or_default(), container.label(PROJECT_LABEL));
            if !rows.iter().any(|row| row.name == name && row.project.as_deref() == project) {
                let note = if project.is_some() && names.contains(name) {
                    "of another project"
                } else {
                    "not in this catalog"
                };
                rows.push(Row {
                    name: name.into(),
                    project: project.map(Into::into),
                    note: Some(note.into()),
                    ..seen(container)
                });
            }
        }
        Ok(rows)
    }

    async fn row(&self, name: &str, project: Option<&Project>, containers: &[Container]) -> Row {
        let key = project.map(|project| project.key.as_str());
        let container = containers.iter().find(|container| container.is_of(name, key));
        let is_down = self.is_taken_down(&id_of(name, key));
        let unseen = || Row { state: if is_down { "down" } else { "absent" }.into(), ..Row::default() };
        let mut row =
            Row { name: name.into(), project: key.map(Into::into), ..container.map_or_else(unseen, seen) };

        let details = async {
            let service = self.catalog.service(name)?;
            if container.is_some() {
                let instance = self.survey(service, project.cloned(), containers, None)?;
                let (image, probed) =
                    tokio::join!(self.runtime.image(&instance.service.image), self.probe(&instance));
                (row.address, row.healthy) = (instance.address(), instance.running().map(|_| probed.is_ok()));
                row.drift = self.drift(&instance, image?.as_ref()).await?;
                instance.running().map_or(Ok(()), |_| probed)?;
            }
            anyhow::Ok(())
        };
        let note = details.await.err().map(|error| crate::text::one_line(&format!("{error:#}"), 300));
        Row { note, ..row }
    }
}

fn seen(container: &Container) -> Row {
    let address =
        container.host_port.filter(|_| container.is_running()).map(|port| format!("127.0.0.1:{port}"));
    Row { state: container.status.clone(), address, ..Row::default() }
}
