//! Runs the binary in a folder of its own, with no variables but those that a test gives it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Resource, Rlimit, Signal};
use serde_json::Value;

use super::until;

pub struct App {
    pub url: String,
    pub mcp_url: String,
    /// `url`, for clients that outlive a restart.
    pub current_url: Arc<Mutex<String>>,
    pub folder: tempfile::TempDir,
    variables: BTreeMap<String, String>,
    working_folder: String,
    server: Option<Child>,
    log: Arc<Mutex<String>>,
    printed: Arc<Mutex<String>>,
}

pub struct Output {
    pub ok: bool,
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl App {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut app = Self {
            url: String::new(),
            mcp_url: String::new(),
            current_url: Arc::default(),
            folder,
            variables: BTreeMap::new(),
            working_folder: String::new(),
            server: None,
            log: Arc::default(),
            printed: Arc::default(),
        };
        let home = app.folder.path().to_str().unwrap().to_owned();
        app.set(&[
            ("HOME", &home),
            ("CONFIGURATION_DIRECTORY", &home),
            ("APPLIANCE_DATA_DIR", "data"),
            ("LISTEN_ADDR", "127.0.0.1:0"),
            ("APPLIANCE_MCP__LISTEN", "127.0.0.1:0"),
        ]);
        app
    }

    pub fn set(&mut self, variables: &[(&str, &str)]) {
        self.variables.extend(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    }

    pub fn work_in(&mut self, subfolder: &str) {
        self.working_folder = subfolder.into();
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join(&self.variables["APPLIANCE_DATA_DIR"])
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    fn command(&self, arguments: &[&str]) -> Command {
        // With SIGXFSZ ignored, a file size limit makes writes fail as they do on a full disk.
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh", env!("CARGO_BIN_EXE_appliance")])
            .args(arguments);
        command
            .env_clear()
            .envs(&self.variables)
            .current_dir(self.folder.path().join(&self.working_folder))
            .stdin(Stdio::null());
        command
    }

    /// Runs a command to its end, off this thread so that the fakes keep answering.
    pub async fn run(&self, arguments: &[&str]) -> Output {
        let mut command = self.command(arguments);
        let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output {
            ok: output.status.success(),
            code: output.status.code(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    pub async fn json(&self, arguments: &[&str]) -> Value {
        let output = self.run(&[arguments, &["--json"]].concat()).await;
        assert!(output.ok, "{}", output.err);
        serde_json::from_str(&output.out).unwrap()
    }

    /// The error of a command that must fail.
    pub async fn error(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments).await;
        assert!(!output.ok, "it succeeded with {}", output.out);
        output.err
    }

    pub async fn start(&mut self) {
        self.start_with(&[]).await;
    }

    pub async fn start_with(&mut self, flags: &[&str]) {
        self.kill();
        let from = self.log().len();
        let mut server = self
            .command(&[&["serve"], flags].concat())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        collect(server.stdout.take().unwrap(), self.printed.clone());
        collect(server.stderr.take().unwrap(), self.log.clone());
        self.server = Some(server);
        let ports = until("the server to listen", || {
            let log = self.log();
            assert!(!log[from..].starts_with("error: "), "{log}");
            let addresses = log[from..].split_once("is listening")?.1.split("127.0.0.1:").skip(1).take(2);
            Some(
                addresses
                    .map(|rest| rest.chars().take_while(char::is_ascii_digit).collect())
                    .collect::<Vec<String>>(),
            )
        })
        .await;
        (self.url, self.mcp_url) =
            (format!("http://127.0.0.1:{}", ports[0]), format!("http://127.0.0.1:{}/mcp", ports[1]));
        self.current_url.lock().unwrap().clone_from(&self.url);
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(self.pid(), signal).unwrap();
    }

    pub async fn exit(&mut self) -> ExitStatus {
        let status = until("the server to exit", || self.server.as_mut().unwrap().try_wait().unwrap()).await;
        self.server = None;
        status
    }

    pub fn set_disk_full(&self, is_full: bool) {
        rustix::process::prlimit(
            Some(self.pid()),
            Resource::Fsize,
            Rlimit { current: is_full.then_some(0), maximum: None },
        )
        .unwrap();
    }

    /// Past it, an allocation fails and the server dies.
    pub fn cap_memory(&self, bytes: u64) {
        rustix::process::prlimit(
            Some(self.pid()),
            Resource::Data,
            Rlimit { current: Some(bytes), maximum: None },
        )
        .unwrap();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.server.as_ref().unwrap())
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// All of the server's standard output, once it has `part`.
    pub async fn printed(&self, part: &str) -> String {
        until(&format!("{part:?} to be printed"), || {
            Some(self.printed.lock().unwrap().clone()).filter(|all| all.contains(part))
        })
        .await
    }

    pub async fn logged(&self, part: &str) {
        until(&format!("{part:?} in the log"), || self.log().contains(part).then_some(())).await;
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.data_dir().join("appliance.db")).unwrap()
    }

    /// Whether `text` is anywhere in the bytes of the database or its log, in any letter case.
    pub fn holds(&self, text: &str) -> bool {
        ["appliance.db", "appliance.db-wal"].iter().any(|name| {
            let bytes = std::fs::read(self.data_dir().join(name)).unwrap_or_default();
            String::from_utf8_lossy(&bytes.to_ascii_lowercase()).contains(&text.to_lowercase())
        })
    }

    /// Whether `text` is in any row. Deleted rows can still be in the files.
    pub fn database_has(&self, text: &str) -> bool {
        !self.rows_with(text).is_empty()
    }

    /// Each stored text that has `text` in any case, after its table's name.
    pub fn rows_with(&self, text: &str) -> Vec<String> {
        let database = self.database();
        let queries = "SELECT format('SELECT %Q || %s FROM %s WHERE instr(lower(%s), lower(?))', t.name || ': ', c.name, t.name, c.name)
                       FROM pragma_table_list t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.type = 'TEXT'";
        let mut queries = database.prepare(queries).unwrap();
        let queries = queries.query_map([], |row| row.get::<_, String>(0)).unwrap();
        let found = |query: String| {
            Vec::from_iter(
                database
                    .prepare(&query)
                    .unwrap()
                    .query_map([text], |row| row.get(0))
                    .unwrap()
                    .map(Result::unwrap),
            )
        };
        queries.flat_map(|query| found(query.unwrap())).collect()
    }

    pub fn count(&self, query: &str) -> i64 {
        self.database().query_row(query, [], |row| row.get(0)).unwrap()
    }
}

fn collect(output: impl Read + Send + 'static, into: Arc<Mutex<String>>) {
    let lines = BufReader::new(output).lines().map_while(Result::ok);
    std::thread::spawn(move || lines.for_each(|line| into.lock().unwrap().push_str(&(line + "\n"))));
}

impl Drop for App {
    fn drop(&mut self) {
        self.kill();
    }
}
