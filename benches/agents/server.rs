//! A server in a process of its own, so that its CPU and memory are its own too.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::endpoint::Endpoint;

const APPLIANCE: &str = env!("CARGO_BIN_EXE_appliance");

pub struct Server {
    pub url: String,
    address: String,
    process: Child,
    folder: tempfile::TempDir,
}

impl Server {
    pub async fn appliance() -> Result<Self> {
        Self::start(APPLIANCE.into()).await
    }

    pub async fn bare() -> Result<Self> {
        Self::start(std::env::current_exe()?).await
    }

    async fn start(program: PathBuf) -> Result<Self> {
        // Beside the build, since /tmp may be in memory, where an fsync is free.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let address = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let process =
            command(&program, folder.path(), &address).arg("serve").stderr(Stdio::null()).spawn()?;
        let server = Self { url: format!("http://{address}/mcp"), address, process, folder };
        for _ in 0..500 {
            tokio::time::sleep(Duration::from_millis(100)).await;
            if tokio::net::TcpStream::connect(&server.address).await.is_ok() {
                return Ok(server);
            }
        }
        bail!("{} never listened", program.display())
    }

    pub fn run(&self, arguments: &[&str]) -> Result<Value> {
        let output = command(APPLIANCE.as_ref(), self.folder.path(), &self.address)
            .args(arguments)
            .arg("--json")
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// They are called `<prefix>-0` and on.
    pub fn add_agents(&self, prefix: &str, count: usize) -> Result<Vec<Endpoint>> {
        let add = |number| {
            let made = self.run(&["agent", "add", &format!("{prefix}-{number}")])?;
            made["url"]
                .as_str()
                .zip(made["token"].as_str())
                .map(|(url, token)| Endpoint::new(url, token))
                .context("no endpoint was printed")
        };
        (0..count).map(add).collect()
    }

    pub fn database(&self) -> Result<rusqlite::Connection> {
        Ok(rusqlite::Connection::open(self.folder.path().join("data/appliance.db"))?)
    }

    /// Over all of its threads.
    pub fn cpu(&self) -> Result<Duration> {
        let mut nanoseconds = 0;
        for thread in std::fs::read_dir(format!("/proc/{}/task", self.process.id()))? {
            let fields = std::fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += fields.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanoseconds))
    }

    pub fn resident_mb(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let kilobytes = status.split_once("VmRSS:").and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(kilobytes.context("no VmRSS")?.parse::<f64>()? / 1024.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// With no token and no model set, the appliance has nothing outside to call.
fn command(program: &Path, folder: &Path, address: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir(folder).env("HOME", folder).envs([
        ("APPLIANCE_DATA_DIR", "data"),
        ("LISTEN_ADDR", address),
        ("APPLIANCE_MCP__LISTEN", "127.0.0.1:0"),
        ("TELEGRAM_API_URL", "http://127.0.0.1:9"),
        ("OPENAI_BASE_URL", "http://127.0.0.1:9/v1"),
        (crate::bare::ADDRESS, address),
    ]);
    command
}
