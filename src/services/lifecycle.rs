//! Bringing a service up, and reaching into it. Each change runs under the instance's lock, so two at once take turns.

use std::fs::File;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result, bail};

use super::Change;
use super::catalog::Publish;
use super::instance::{Instance, PASSWORD_VARIABLE, down_file, id_of, password_file};
use super::project::Project;
use super::runtime::{CHANGE, Container};
use super::teardown::{in_other_scope, in_scope};
use super::{Services, holders, ports};
use crate::text;

/// With its closing NUL, a socket's path holds 108 bytes.
const SOCKET_PATH_BYTES: usize = 107;

#[derive(Clone, Copy, Default)]
pub struct Up<'a> {
    /// Replace the container even if it is current.
    pub recreate: bool,
    /// Give up its stable port for another.
    pub new_port: bool,
    /// For the supervisor: leave it if the operator took it down, and replace it only if it is unhealthy.
    /// Source files may be half edited, so an image is built only if there is none.
    pub supervised: bool,
    /// The id of a container that has been seen to fail, and so gets no more time.
    pub condemned: Option<&'a str>,
    /// It failed in a way that a probe does not show.
    pub is_mute: bool,
    /// What to go by if the catalog cannot be read.
    pub last_good: Option<&'a Instance>,
}

impl Services {
    pub async fn up(&self, name: &str, how: Up<'_>) -> Result<Change> {
        self.bring_up(name, how).await.with_context(|| format!("{name} is not up"))
    }

    async fn bring_up(&self, name: &str, how: Up<'_>) -> Result<Change> {
        let (service, project) = self.scoped_or(name, how.last_good).await?;
        let key = project.as_ref().map(|project| project.key.clone());
        let id = id_of(name, key.as_deref());
        let _lock = self.lock(&id).await?;
        project.iter().try_for_each(Project::keep_key)?;
        let change = |result, reason: Option<&str>, address| {
            Ok(Change { name: name.into(), result, reason: reason.map(Into::into), address })
        };
        if how.supervised && self.state.read(&down_file(&id))?.is_some() {
            return change("already_down", None, None);
        }
        if how.new_port && service.publish != Some(Publish::Stable) {
            bail!("--new-port is for a service with `publish: stable`");
        }
        let (containers, image) =
            tokio::try_join!(self.runtime.containers(Some(name)), self.runtime.image(&service.image))?;
        let mut instance = self.survey(service, project, &containers, how.last_good)?;
        if instance.container.is_none() && in_other_scope(&containers, key.as_deref()).await.is_some() {
            bail!(
                "it has a container of the other scope, whose data would not follow; change scope back, or run `appliance svc down {name}` to leave that data behind"
            );
        }

        let mut reason = if how.supervised { None } else { self.drift(&instance, image.as_ref()).await? };
        if let (Some(container), None) = (&instance.container, reason) {
            reason = match instance.running() {
                None if container.status == "created" => Some("it had failed to start"),
                None => Some("it had stopped"),
                Some(_) if how.recreate || how.new_port => Some("as asked"),
                Some(container)
                    if how.condemned == Some(&container.id)
                        && (how.is_mute || self.probe(&instance).await.is_err()) =>
                {
                    Some("it was unhealthy")
                }
                Some(_) => match self.await_health(&mut instance).await {
                    Err(_) if how.supervised => Some("it was unhealthy"),
                    healthy => {
                        healthy.context(format!(
                            "it is running but unhealthy; `appliance svc recreate {name}` replaces it"
                        ))?;
                        self.state.remove(&down_file(&id))?;
                        return change("unchanged", None, instance.address());
                    }
                },
            };
        }

        // Whatever can refuse does so here, while the old container is still serving.
        self.make_ready(&mut instance, how.new_port).await?;
        let image = match image {
            Some(image) if how.supervised || !self.is_outdated(&instance.service, &image)? => image,
            _ => self.obtain(&instance.service).await?,
        };
        self.scan(&instance.service, &image).await?;
        self.state.remove(&down_file(&id))?;

        self.say(
            &reason
                .map_or_else(|| format!("starting {name}"), |reason| format!("recreating {name}: {reason}")),
        );
        if let Some(old) = instance.container.take() {
            self.remove(&old).await?;
        }
        self.start(&mut instance).await?;
        change(if reason.is_some() { "recreated" } else { "started" }, reason, instance.address())
    }

    /// Checks and provides what the container will need.
    async fn make_ready(&self, instance: &mut Instance, new_port: bool) -> Result<()> {
        let (id, name) = (instance.id(), &instance.service.name);
        if let Some(path) = instance.socket().filter(|path| path.as_os_str().len() > SOCKET_PATH_BYTES) {
            bail!(
                "{} is over the {SOCKET_PATH_BYTES} bytes that a socket's path holds; shorten socket, svc.state_dir or the project's path",
                path.display()
            );
        }
        if let (Some(placement), Some(project)) = (&instance.placement, &instance.project) {
            placement.claim(&self.state, &id, project).await?;
            if let Some(program) = &instance.service.exclusive_lock
                && let Some(pid) = holders::find(program, &placement.folder, instance.running())?
            {
                bail!("{program} (process {pid}) is using {}; stop it first", placement.folder.display());
            }
        } else {
            self.claim_volume(name, &instance.service.volume()).await?;
        }
        match instance.stable_port.filter(|_| !new_port) {
            Some(port)
                if instance
                    .container
                    .as_ref()
                    .is_none_or(|ours| ours.pid == 0 || ours.host_port != Some(port))
                    && !ports::is_free(port) =>
            {
                bail!(
                    "another program has taken its port {port}; stop that program, or run `appliance svc up {name} --new-port` and update its clients"
                );
            }
            None if instance.service.publish == Some(Publish::Stable) => {
                instance.stable_port = Some(ports::allocate(&self.state, &id).await?)
            }
            _ => {}
        }
        if instance.service.has_password() && instance.password.is_none() {
            self.state.write(&password_file(&id), &text::random_token())?;
            instance.password = self.password(&id)?;
        }
        if let Some(network) = &self.settings.svc.network {
            let _lock = self.state.lock("networks.all", || {}).await?;
            if self.runtime.inspect("network", &[network]).await?.is_empty() {
                self.runtime.run(&["network", "create", network], CHANGE).await?;
            }
        }
        Ok(())
    }

    async fn start(&self, instance: &mut Instance) -> Result<()> {
        if let Some(path) = instance.socket() {
            clear_socket(&path)?;
        }
        let arguments = self.run_arguments(instance).await?;
        let mut run = self.runtime.command(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
        run.envs(instance.password.iter().map(|password| (PASSWORD_VARIABLE, password.expose())));
        let id = self.runtime.finish(run, CHANGE).await?;
        // A restart before this first look counts as having died.
        instance.container =
            self.runtime.container(&id).await?.map(|container| Container { restarts: 0, ..container });
        self.await_health(instance).await
    }

    /// Passes the container's log through to our own output.
    pub async fn logs(&self, name: &str, follow: bool, lines: u32) -> Result<ExitStatus> {
        Ok(self.logs_command(name, follow, lines).await?.status().await?)
    }

    /// The end of the container's log.
    pub async fn log_text(&self, name: &str, lines: u32) -> Result<String> {
        let output =
            self.runtime.output(self.logs_command(name, false, lines).await?, super::runtime::QUERY).await?;
        Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
    }

    async fn logs_command(&self, name: &str, follow: bool, lines: u32) -> Result<tokio::process::Command> {
        let key = self.project_key(name).await?;
        let container = self.container_of(name, key.as_deref()).await?.with_context(|| not_up(name))?;
        let mut logs = self.runtime.command(&["logs", "--tail", &lines.to_string()]);
        logs.args(follow.then_some("--follow")).arg(container.id);
        Ok(logs)
    }

    /// Runs the manifest's `sync` for as long as it takes, with its output passed through.
    pub async fn sync(&self, name: &str) -> Result<ExitStatus> {
        let (service, project) = self.scoped(name).await?;
        let script = service
            .sync
            .with_context(|| format!("{name} has no sync command; add one to its service.yaml"))?;
        let container = self.container_of(name, project.as_ref().map(|project| project.key.as_str())).await?;
        let container = container.filter(Container::is_running).with_context(|| not_up(name))?;
        Ok(self.runtime.shell(&container.id, "-lc", &script).status().await?)
    }

    async fn container_of(&self, name: &str, project_key: Option<&str>) -> Result<Option<Container>> {
        Ok(in_scope(&self.runtime.containers(Some(name)).await?, project_key).cloned())
    }

    pub(super) async fn lock(&self, id: &str) -> Result<File> {
        self.state.lock(id, || self.say(&format!("waiting for another command to finish with {id}"))).await
    }
}

pub(super) fn not_up(name: &str) -> String {
    format!("{name} is not running; start it with `appliance svc up {name}`")
}

/// Makes way for a new socket. One left by a crash would block it, and one that answers is not ours to remove.
fn clear_socket(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Err(_) => Ok(path.parent().map_or(Ok(()), std::fs::create_dir_all)?),
        Ok(file) if !file.file_type().is_socket() => {
            bail!("{} is in the way of its socket; move it", path.display())
        }
        Ok(_) if std::os::unix::net::UnixStream::connect(path).is_ok() => {
            bail!("another program is listening on {}; stop it first", path.display())
        }
        Ok(_) => Ok(std::fs::remove_file(path)?),
    }
}
