//! Podman or Docker, through its command line. Only what both spell alike is used.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tokio::process::Command;

use crate::config::RuntimeKind;

pub const QUERY: Duration = Duration::from_secs(30);
pub const CHANGE: Duration = Duration::from_secs(120);

/// A container is ours if it has this label, whatever its name.
pub const SERVICE_LABEL: &str = "harnessed-service";
pub const PROJECT_LABEL: &str = "appliance.project";
pub const STACK_LABEL: &str = "appliance.stack";
pub const CONFIG_LABEL: &str = "appliance.config";
pub const STATE_LABEL: &str = "appliance.state";

#[derive(Clone)]
pub struct Runtime {
    program: PathBuf,
    pub kind: RuntimeKind,
}

#[derive(Clone, Debug)]
pub struct Container {
    pub id: String,
    pub status: String,
    pub exit_code: i64,
    pub restarts: u64,
    pub pid: u64,
    pub image_id: String,
    /// The loopback port that it is published on.
    pub host_port: Option<u16>,
    pub labels: HashMap<String, String>,
}

pub struct Image {
    pub id: String,
    pub labels: Value,
}

impl Runtime {
    pub fn find(wanted: Option<RuntimeKind>) -> Result<Self> {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let on_path = |kind: RuntimeKind| {
            let mut candidates = std::env::split_paths(&folders).map(|folder| folder.join(kind.program()));
            let program = candidates.find(|path| {
                path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
            })?;
            Some(Self { program, kind })
        };
        match wanted {
            Some(kind) => on_path(kind).with_context(|| format!("svc.runtime names {}, which is not on PATH; install it", kind.program())),
            None => on_path(RuntimeKind::Podman)
                .or_else(|| on_path(RuntimeKind::Docker))
                .context("sidecars need Podman or Docker, and neither is on PATH; on Debian or Ubuntu, run `apt install podman`"),
        }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// What a command printed. Its failure is an error, never an empty answer.
    pub async fn run(&self, arguments: &[&str], time: Duration) -> Result<String> {
        self.finish(self.command(arguments), time).await
    }

    pub async fn finish(&self, command: Command, time: Duration) -> Result<String> {
        let what = self.describe(&command);
        let output = self.output(command, time).await?;
        if !output.status.success() {
            bail!("{what} failed: {}", tail(&output, 20));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }

    pub async fn output(&self, mut command: Command, time: Duration) -> Result<Output> {
        let what = self.describe(&command);
        let output = tokio::time::timeout(time, command.output()).await;
        output
            .ok()
            .with_context(|| format!("{what} did not finish in {} s", time.as_secs()))?
            .with_context(|| format!("run {what}"))
    }

    /// The containers of one service, or of all.
    pub async fn containers(&self, service: Option<&str>) -> Result<Vec<Container>> {
        let filter =
            format!("label={SERVICE_LABEL}{}", service.map(|name| format!("={name}")).unwrap_or_default());
        let ids = self.run(&["ps", "--all", "--quiet", "--no-trunc", "--filter", &filter], QUERY).await?;
        Ok(self
            .inspect("container", &ids.split_whitespace().collect::<Vec<_>>())
            .await?
            .iter()
            .map(Container::read)
            .collect())
    }

    pub async fn container(&self, id: &str) -> Result<Option<Container>> {
        Ok(self.inspect("container", &[id]).await?.first().map(Container::read))
    }

    pub async fn image(&self, name: &str) -> Result<Option<Image>> {
        Ok(self
            .inspect("image", &[name])
            .await?
            .first()
            .map(|image| Image { id: bare_id(&image["Id"]), labels: image["Config"]["Labels"].clone() }))
    }

    /// Those of the named objects that exist.
    pub async fn inspect(&self, kind: &str, names: &[&str]) -> Result<Vec<Value>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let output = self.output(self.command(&[&[kind, "inspect"], names].concat()), QUERY).await?;
        let complaint = String::from_utf8_lossy(&output.stderr).to_lowercase();
        let is_absent = [&format!("no such {kind}"), "no such object", "not known", "not found"]
            .iter()
            .any(|phrase| complaint.contains(phrase));
        if !output.status.success() && !is_absent {
            bail!("`{} {kind} inspect` failed: {}", self.kind.program(), tail(&output, 20));
        }
        serde_json::from_slice(&output.stdout)
            .or_else(|error| if is_absent { Ok(Vec::new()) } else { Err(error) })
            .context("read the runtime's answer")
    }

    /// Runs a manifest's command in a container: with bash if the image has it, and otherwise with sh.
    pub fn shell(&self, container: &str, flags: &str, script: &str) -> Command {
        let pick = format!(r#"command -v bash >/dev/null && exec bash {flags} "$0"; exec sh {flags} "$0""#);
        self.command(&["exec", container, "sh", "-c", &pick, script])
    }

    fn describe(&self, command: &Command) -> String {
        format!(
            "`{} {}`",
            self.kind.program(),
            command.as_std().get_args().next().unwrap_or_default().display()
        )
    }
}

impl Container {
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }

    pub fn is_of(&self, service: &str, project_key: Option<&str>) -> bool {
        self.label(SERVICE_LABEL) == Some(service) && self.label(PROJECT_LABEL) == project_key
    }

    pub fn is_running(&self) -> bool {
        self.status == "running"
    }

    fn read(found: &Value) -> Self {
        let state = &found["State"];
        let bindings = found["NetworkSettings"]["Ports"].as_object().into_iter().flatten();
        Self {
            id: bare_id(&found["Id"]),
            status: state["Status"].as_str().unwrap_or("unknown").into(),
            exit_code: state["ExitCode"].as_i64().unwrap_or(0),
            restarts: found["RestartCount"].as_u64().unwrap_or(0),
            pid: state["Pid"].as_u64().unwrap_or(0),
            image_id: bare_id(&found["Image"]),
            host_port: bindings.filter_map(|(_, bound)| bound[0]["HostPort"].as_str()?.parse().ok()).next(),
            labels: serde_json::from_value(found["Config"]["Labels"].clone()).unwrap_or_default(),
        }
    }
}

fn bare_id(id: &Value) -> String {
    id.as_str().unwrap_or_default().trim_start_matches("sha256:").into()
}

/// The last `count` lines that a command printed on each stream.
pub fn tail(output: &Output, count: usize) -> String {
    let streams = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let last = streams.iter().flat_map(|text| {
        let lines: Vec<&str> = text.trim().lines().collect();
        lines[lines.len().saturating_sub(count)..]
            .iter()
            .map(|line| crate::text::clip(line, 500))
            .collect::<Vec<_>>()
    });
    last.collect::<Vec<_>>().join("\n")
}
