//! A server in a process of its own, so that its CPU and memory are its own too.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::process::{Child, Command};

use crate::endpoint::{CLIENT, Endpoint};
use crate::outside::Outside;

pub const SECRET: &str = "made-up-webhook-secret";
pub const POLLING: (&str, &str) = ("TELEGRAM_WEBHOOK_SECRET", "");

pub struct Server {
    pub url: String,
    pub mcp_url: String,
    pub outside: Outside,
    addresses: [String; 2],
    process: Option<Child>,
    folder: tempfile::TempDir,
}

fn appliance() -> PathBuf {
    std::env::var_os("APPLIANCE").map_or(env!("CARGO_BIN_EXE_appliance").into(), PathBuf::from)
}

impl Server {
    /// With no data, and not yet running.
    pub async fn new() -> Result<Self> {
        // Beside the build, since /tmp may be in memory, where an fsync is free.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let free = [std::net::TcpListener::bind("127.0.0.1:0")?, std::net::TcpListener::bind("127.0.0.1:0")?];
        let addresses = [free[0].local_addr()?.to_string(), free[1].local_addr()?.to_string()];
        let (url, mcp_url) = (format!("http://{}", addresses[0]), format!("http://{}/mcp", addresses[1]));
        Ok(Self { url, mcp_url, outside: Outside::start().await?, addresses, process: None, folder })
    }

    pub async fn appliance() -> Result<Self> {
        let mut server = Self::new().await?;
        server.restart(&[]).await?;
        Ok(server)
    }

    pub async fn bare() -> Result<Self> {
        let mut server = Self::new().await?;
        server
            .launch(&std::env::current_exe()?, &[(crate::bare::ADDRESS, &server.addresses[0].clone())])
            .await?;
        Ok(server)
    }

    /// Returns how long it took to answer a first request. An empty value unsets a variable.
    pub async fn restart(&mut self, variables: &[(&str, &str)]) -> Result<Duration> {
        self.stop().await?;
        self.outside.seen().webhook =
            (!variables.contains(&POLLING)).then(|| format!("{}/webhook/telegram", self.url));
        self.launch(&appliance(), variables).await
    }

    async fn launch(&mut self, program: &Path, variables: &[(&str, &str)]) -> Result<Duration> {
        let (log, began) = (self.path("log"), Instant::now());
        let mut command = self.command(program);
        command
            .arg("serve")
            .envs(variables.iter().copied())
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(&log)?);
        let process = self.process.insert(command.spawn()?);
        while CLIENT.get(format!("{}/health", self.url)).send().await.is_err() {
            ensure!(process.try_wait()?.is_none(), "the server stopped: {}", std::fs::read_to_string(&log)?);
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(began.elapsed())
    }

    pub async fn stop(&mut self) -> Result<()> {
        if let Some(mut process) = self.process.take() {
            process.kill().await?;
        }
        Ok(())
    }

    /// Waits until no work is due within two seconds.
    pub async fn settle(&self) -> Result<()> {
        let due = "SELECT 1 FROM jobs WHERE state = 'ready' AND run_at < (unixepoch() + 2) * 1000";
        let (database, began) = (self.database()?, Instant::now());
        while database.prepare(due)?.exists([])? {
            ensure!(began.elapsed() < Duration::from_secs(600), "the queue never emptied");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let output = self.command(&appliance()).args(arguments).output().await?;
        ensure!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(output.stdout)
    }

    pub async fn json(&self, arguments: &[&str]) -> Result<Value> {
        Ok(serde_json::from_slice(&self.run(&[arguments, &["--json"]].concat()).await?)?)
    }

    /// They are called `<prefix>-0` and on.
    pub async fn add_agents(&self, prefix: &str, count: usize) -> Result<Vec<Endpoint>> {
        let mut agents = Vec::new();
        for number in 0..count {
            let made = self.json(&["agent", "add", &format!("{prefix}-{number}")]).await?;
            let (url, token) =
                made["url"].as_str().zip(made["token"].as_str()).context("no endpoint was printed")?;
            agents.push(Endpoint::new(url, token));
        }
        Ok(agents)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn database(&self) -> Result<rusqlite::Connection> {
        Ok(rusqlite::Connection::open(self.path("data/appliance.db"))?)
    }

    /// With its log.
    pub fn database_mb(&self) -> f64 {
        let files = ["data/appliance.db", "data/appliance.db-wal"].map(|name| self.path(name).metadata());
        files.into_iter().flatten().map(|file| file.len() as f64 / 1048576.0).sum()
    }

    fn proc(&self) -> Result<PathBuf> {
        Ok(format!("/proc/{}", self.process.as_ref().and_then(Child::id).context("it is not running")?)
            .into())
    }

    /// Over all of its threads.
    pub fn cpu(&self) -> Result<Duration> {
        let mut nanoseconds = 0;
        for thread in std::fs::read_dir(self.proc()?.join("task"))? {
            let fields = std::fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += fields.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanoseconds))
    }

    pub fn resident_mb(&self) -> Result<f64> {
        self.memory_mb("VmRSS:")
    }

    pub fn peak_mb(&self) -> Result<f64> {
        self.memory_mb("VmHWM:")
    }

    fn memory_mb(&self, field: &str) -> Result<f64> {
        let status = std::fs::read_to_string(self.proc()?.join("status"))?;
        let kilobytes = status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(kilobytes.context("no such field")?.parse::<f64>()? / 1024.0)
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .kill_on_drop(true)
            .env_clear()
            .current_dir(self.folder.path())
            .env("HOME", self.folder.path());
        command.envs([
            ("APPLIANCE_DATA_DIR", "data"),
            ("LISTEN_ADDR", &self.addresses[0]),
            ("APPLIANCE_MCP__LISTEN", &self.addresses[1]),
            ("TELEGRAM_API_URL", &format!("{}/telegram", self.outside.url)),
            ("TELEGRAM_BOT_TOKEN", "1:made-up"),
            ("TELEGRAM_WEBHOOK_SECRET", SECRET),
            ("OPENAI_BASE_URL", &format!("{}/v1", self.outside.url)),
            ("APPLIANCE_MODEL__NAME", "instant"),
            ("APPLIANCE_TELEGRAM__PACE", "false"),
            ("APPLIANCE_COMMUNITY__CONSENT", "auto"),
            ("APPLIANCE_SUMMARIZER__QUIET_SECONDS", "1"),
            ("APPLIANCE_LIMITS__MEMBER_MESSAGES_PER_MINUTE", "0"),
            ("APPLIANCE_LIMITS__MEMBER_TOKENS_PER_DAY", "0"),
            ("APPLIANCE_LIMITS__TOKENS_PER_DAY", "0"),
            // A daily backup in mid-run would count against whatever is being timed.
            ("APPLIANCE_BACKUP__DAILY", "false"),
        ]);
        command
    }
}
