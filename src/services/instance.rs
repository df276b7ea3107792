//! One service in one scope: how its container should be run, and how the one that exists differs.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::catalog::{Publish, Scope, Service};
use super::placement::Placement;
use super::project::Project;
use super::runtime::{
    CONFIG_LABEL, Container, Image, PROJECT_LABEL, QUERY, SERVICE_LABEL, STACK_LABEL, STATE_LABEL,
};
use super::{Services, fingerprint, ports};
use crate::config::{RuntimeKind, Secret};

pub const PASSWORD_VARIABLE: &str = "HARNESSED_SVC_PASSWORD";

pub struct Instance {
    pub service: Service,
    pub project: Option<Project>,
    pub container: Option<Container>,
    pub placement: Option<Placement>,
    pub stable_port: Option<u16>,
    pub password: Option<Secret>,
    stack: Option<String>,
}

/// What an instance is known by in files and on the shared network. A name cannot have a dot.
pub fn id_of(name: &str, project_key: Option<&str>) -> String {
    project_key.map_or_else(|| name.into(), |key| format!("{name}.{key}"))
}

pub fn password_file(id: &str) -> String {
    format!("passwords/{id}")
}

pub fn down_file(id: &str) -> String {
    format!("down/{id}")
}

impl Services {
    /// A service's manifest, and the project that it is for if it has project scope.
    pub(super) async fn scoped(&self, name: &str) -> Result<(Service, Option<Project>)> {
        let service = self.catalog.service(name)?;
        let project = if service.scope == Scope::Project { Some(Project::here().await?) } else { None };
        Ok((service, project))
    }

    /// A running service outlasts a mistake in its manifest, and keeps its scope.
    pub(super) async fn scoped_or(
        &self,
        name: &str,
        last_good: Option<&Instance>,
    ) -> Result<(Service, Option<Project>)> {
        let read = self.scoped(name).await;
        match last_good {
            Some(last) if !read.as_ref().is_ok_and(|(service, _)| service.scope == last.service.scope) => {
                Ok((last.service.clone(), last.project.clone()))
            }
            _ => read,
        }
    }

    pub(super) async fn instance(&self, name: &str, last_good: Option<&Instance>) -> Result<Instance> {
        let (service, project) = self.scoped_or(name, last_good).await?;
        self.survey(service, project, &self.runtime.containers(Some(name)).await?, last_good)
    }

    /// Gathers what is known of an instance, and changes nothing.
    pub(super) fn survey(
        &self,
        service: Service,
        project: Option<Project>,
        containers: &[Container],
        last_good: Option<&Instance>,
    ) -> Result<Instance> {
        let key = project.as_ref().map(|project| project.key.as_str());
        let id = id_of(&service.name, key);
        let container = containers.iter().find(|container| container.is_of(&service.name, key)).cloned();
        container.iter().try_for_each(|container| self.check_state_dir(container))?;
        let started_with =
            container.as_ref().and_then(|container| container.label(STACK_LABEL)).map(String::from);
        let stack = self.settings.stack.clone().or(started_with);

        let placement = match (&service.data, &project) {
            (Some(data), Some(project)) => {
                let stack = stack.as_ref().with_context(|| {
                    format!(
                        "{} keeps its data where a recipe says, so name a stack with --stack",
                        service.name
                    )
                })?;
                let read = self
                    .catalog
                    .stack(stack)
                    .and_then(|stack| Placement::of(&stack, &data.persist, project, &self.state));
                Some(read.or_else(|error| last_good.and_then(|last| last.placement.clone()).ok_or(error))?)
            }
            _ => None,
        };
        let stable_port =
            if service.publish == Some(Publish::Stable) { ports::recorded(&self.state, &id)? } else { None };
        let password = self.password(&id)?.filter(|_| service.has_password());
        Ok(Instance { service, project, container, placement, stable_port, password, stack })
    }

    /// Its password, locks and records are in the folder that it was started with, and in no other.
    pub(super) fn check_state_dir(&self, container: &Container) -> Result<()> {
        let ours = self.state.identity();
        if let Some(theirs) = container.label(STATE_LABEL).filter(|theirs| *theirs != ours) {
            bail!(
                "its container was started with svc.state_dir {theirs}, not {ours}; use that folder, or if it is gone, run `{} rm --force {:.12}`",
                self.runtime.kind.program(),
                container.id
            );
        }
        Ok(())
    }

    pub(super) fn is_taken_down(&self, id: &str) -> bool {
        self.state.path(&down_file(id)).exists()
    }

    pub(super) fn password(&self, id: &str) -> Result<Option<Secret>> {
        let file = password_file(id);
        let checked =
            self.state.read(&file)?.map(|stored| Secret::try_from(stored.trim().to_owned())).transpose();
        checked.ok().with_context(|| {
            format!(
                "{} does not hold a password; restore it, or delete it to get a new one",
                self.state.path(&file).display()
            )
        })
    }

    /// Why the instance's container is not what its manifest now asks for, if it is not.
    pub(super) async fn drift(
        &self,
        instance: &Instance,
        image: Option<&Image>,
    ) -> Result<Option<&'static str>> {
        let Some(container) = &instance.container else { return Ok(None) };
        Ok(match image {
            Some(image) if self.is_outdated(&instance.service, image)? => {
                Some("its source files have changed")
            }
            Some(image) if image.id != container.image_id => Some("its image has changed"),
            _ if container.label(CONFIG_LABEL)
                != Some(&config_hash(instance, &self.options(instance).await?)) =>
            {
                Some("its settings have changed")
            }
            _ => None,
        })
    }

    /// The arguments of `run`. The password is named in them, and its value passed in the environment.
    pub(super) async fn run_arguments(&self, instance: &Instance) -> Result<Vec<String>> {
        let options = self.options(instance).await?;
        let labels = [
            (SERVICE_LABEL, Some(instance.service.name.clone())),
            (CONFIG_LABEL, Some(config_hash(instance, &options))),
            (PROJECT_LABEL, instance.project.as_ref().map(|project| project.key.clone())),
            (STACK_LABEL, instance.stack.clone()),
            (STATE_LABEL, Some(self.state.identity())),
        ];
        let labels =
            labels.into_iter().filter_map(|(name, value)| Some(format!("--label={name}={}", value?)));
        Ok(["run".into(), "--detach".into()].into_iter().chain(labels).chain(options).collect())
    }

    async fn options(&self, instance: &Instance) -> Result<Vec<String>> {
        let service = &instance.service;
        // `always` is the one policy that both runtimes act on at boot. `down` removes the container, so it stays down.
        let mut options: Vec<String> =
            ["--restart=always", "--log-driver=json-file", "--log-opt=max-size=10m"].map(Into::into).into();
        options.push(format!("--name=appliance-svc-{}", instance.id()));
        // Podman would pass on our proxy variables, with any credentials in them.
        if self.runtime.kind == RuntimeKind::Podman {
            options.push("--http-proxy=false".into());
        }
        if let Some(port) = service.published_port() {
            options.push(format!(
                "--publish=127.0.0.1:{}:{port}",
                instance.stable_port.map(|port| port.to_string()).unwrap_or_default()
            ));
        }
        if let Some(network) = &self.settings.svc.network {
            options.extend([
                format!("--network={network}"),
                format!("--network-alias={}", instance.host_name()),
            ]);
        }
        if service.has_password() {
            options.push(format!("--env={PASSWORD_VARIABLE}"));
        }
        match &instance.placement {
            None => options.push(format!("--volume={}:/data", service.volume())),
            Some(Placement { folder, repository, .. }) => {
                // Also at its own path, because clients hand absolute paths to the server.
                let mirrored = repository.as_ref().unwrap_or(folder).display();
                options.extend([
                    format!("--volume={}:/data", folder.display()),
                    format!("--volume={mirrored}:{mirrored}"),
                    "--security-opt=label=disable".into(),
                ]);
                options.extend(
                    repository.iter().map(|root| format!("--env=HARNESSED_PROJECT_DIR={}", root.display())),
                );
                options.extend(self.as_folder_owner().await?);
            }
        }
        options.push(service.image.clone());
        Ok(options)
    }

    /// Options that make the container's user the one who owns the data folder: us.
    async fn as_folder_owner(&self) -> Result<Vec<String>> {
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        Ok(match self.runtime.kind {
            // Plain `keep-id` works only when our id happens to be the image's.
            RuntimeKind::Podman if !user.is_root() => {
                vec!["--userns=keep-id:uid=1000,gid=1000".into(), "--user=1000:1000".into()]
            }
            RuntimeKind::Docker
                if self
                    .runtime
                    .run(&["info", "--format", "{{.SecurityOptions}}"], QUERY)
                    .await?
                    .contains("rootless") =>
            {
                vec!["--user=0:0".into()]
            }
            _ => vec![format!("--user={}:{}", user.as_raw(), group.as_raw())],
        })
    }
}

fn config_hash(instance: &Instance, options: &[String]) -> String {
    // A stable port that has yet to be picked looks like an ephemeral one in the options.
    let is_stable = (instance.service.publish == Some(Publish::Stable)).then_some("stable");
    fingerprint(
        options
            .iter()
            .map(String::as_str)
            .chain(is_stable)
            .chain(instance.password.as_ref().map(Secret::expose)),
    )
}

impl Instance {
    pub fn id(&self) -> String {
        id_of(&self.service.name, self.project.as_ref().map(|project| project.key.as_str()))
    }

    /// Its name on the shared network. Two projects' containers must not answer to the same one.
    pub fn host_name(&self) -> String {
        self.id().replace('.', "-")
    }

    pub fn socket(&self) -> Option<PathBuf> {
        Some(self.placement.as_ref()?.folder.join(self.service.socket.as_ref()?))
    }

    pub fn running(&self) -> Option<&Container> {
        self.container.as_ref().filter(|container| container.is_running())
    }

    /// The loopback port, as far as it is known without guessing.
    pub fn host_port(&self) -> Option<u16> {
        self.running().and_then(|container| container.host_port).or(self.stable_port)
    }

    /// Where a client on this machine reaches it.
    pub fn address(&self) -> Option<String> {
        self.socket()
            .map(|path| path.display().to_string())
            .or_else(|| Some(format!("127.0.0.1:{}", self.host_port()?)))
    }

    /// `text` without the password, for showing what the container printed.
    pub fn scrub(&self, text: &str) -> String {
        self.password.as_ref().map_or_else(|| text.into(), |password| password.scrub(text))
    }
}
