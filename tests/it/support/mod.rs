//! The real binary on a fresh data folder, between strict fakes on loopback. All people here are made up.

pub mod agent;
pub mod app;
pub mod harness;
mod local_server;
pub mod mcp;
pub mod model;
pub mod podman;
pub mod responses;
pub mod screener;
pub mod telegram;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use crate::web::Visitor;
pub use agent::Agent;
pub use app::App;
pub use harness::Harness;
pub use model::{Model, Reply};
pub use telegram::{Answer, Sent, Telegram, User};

macro_rules! assert_has {
    ($text:expr, $($part:expr),+) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part.to_string()), "expected {:?} in:\n{text}", $part);)+
    }};
}

macro_rules! assert_lacks {
    ($text:expr, $($part:expr),+) => {{
        let text = $text.to_string();
        $(assert!(!text.contains(&$part.to_string()), "did not expect {:?} in:\n{text}", $part);)+
    }};
}

pub const BOT_TOKEN: &str = "4242:CANARY-token";
pub const MODEL_KEY: &str = "sk-CANARY-key";
pub const SECRET: &str = "CANARY-webhook-secret";

pub const AUTO_CONSENT: (&str, &str) = ("APPLIANCE_COMMUNITY__CONSENT", "auto");
pub const SUGGESTIONS: (&str, &str) = ("APPLIANCE_COMMUNITY__SUGGESTIONS", "");
pub const SUMMARIZE_AT_ONCE: (&str, &str) = ("APPLIANCE_SUMMARIZER__QUIET_SECONDS", "0");

pub const ANA: User = User { id: 7_000_000_001, name: "Ana" };
pub const BEN: User = User { id: 7_000_000_002, name: "Ben" };
pub const CAL: User = User { id: 7_000_000_003, name: "Cal" };
pub const DEE: User = User { id: 7_000_000_004, name: "Dee" };
pub const GROUP: User = User { id: -1_001_234, name: "Makers" };

pub struct World {
    pub app: App,
    pub telegram: Telegram,
    pub model: Model,
    pub harness: Harness,
}

#[derive(Clone, Copy)]
pub enum Engine {
    BuiltIn,
    Harness,
}

impl Engine {
    /// Like [`World::start`], on this engine.
    pub async fn start(self, settings: &[(&str, &str)]) -> World {
        let mut world = self.prepare(settings).await;
        world.restart().await;
        world
    }

    pub async fn prepare(self, settings: &[(&str, &str)]) -> World {
        let mut world = World::prepare(&[]).await;
        if let Self::Harness = self {
            world.app.set(&[("HARNESS_URL", &world.harness.url)]);
        }
        world.app.set(settings);
        world
    }
}

impl World {
    /// Running, by webhook, with `settings` as extra variables. An empty value unsets one.
    pub async fn start(settings: &[(&str, &str)]) -> Self {
        Engine::BuiltIn.start(settings).await
    }

    /// Not yet running.
    pub async fn prepare(settings: &[(&str, &str)]) -> Self {
        let (telegram, model) = (Telegram::start().await, Model::start().await);
        let mut app = App::new();
        app.set(&[
            ("TELEGRAM_BOT_TOKEN", BOT_TOKEN),
            ("TELEGRAM_WEBHOOK_SECRET", SECRET),
            ("TELEGRAM_API_URL", &telegram.url),
            ("OPENAI_BASE_URL", &model.url),
            ("OPENAI_API_KEY", MODEL_KEY),
            ("APPLIANCE_MODEL__NAME", "fake"),
            ("APPLIANCE_TELEGRAM__PACE", "false"),
            ("APPLIANCE_SUMMARIZER__QUIET_SECONDS", "3600"),
            ("APPLIANCE_LIMITS__MEMBER_MESSAGES_PER_MINUTE", "0"),
            ("APPLIANCE_COMMUNITY__SUGGESTIONS", "false"),
            ("APPLIANCE_LOG__LEVEL", "debug"),
        ]);
        app.set(settings);
        Self { app, telegram, harness: Harness::start(&model.url).await, model }
    }

    /// Kills the server with SIGKILL if it is running, and starts it.
    pub async fn restart(&mut self) {
        self.app.start().await;
        if self.app.variable("TELEGRAM_WEBHOOK_SECRET").is_some() {
            self.telegram.set_webhook(Some(format!("{}/webhook/telegram", self.app.url)));
        }
    }

    /// Says something and returns the next message to that user.
    pub async fn ask(&self, user: User, text: &str) -> Sent {
        self.telegram.say(user, text).await;
        self.telegram.next(user).await
    }

    /// Replies to a message, once the server has had Telegram's receipt for it.
    pub async fn reply(&self, user: User, to: &Sent, text: &str) {
        self.settle().await;
        let quoted = json!({ "message_id": to.id, "date": 0, "chat": user.chat(), "text": to.text });
        self.telegram
            .deliver(&self.telegram.message(user, json!({ "text": text, "reply_to_message": quoted })))
            .await;
    }

    /// Has the model call a tool on `user`'s behalf, and returns the result that it saw.
    pub async fn tool(&self, user: User, name: &str, arguments: Value) -> Value {
        self.telegram.say(user, &format!("!{name} {arguments}")).await;
        self.telegram.take(user, "Results:").await;
        self.model.last_result()
    }

    /// Joins with a typed card, and returns the handle.
    pub async fn join(&self, user: User, card: &str) -> String {
        self.ask(user, &format!("/profile {card}")).await.styled("code").remove(0)
    }

    /// Waits until no work is due within the next minute, so that a test can show that nothing more happens.
    pub async fn settle(&self) {
        let due = "SELECT count(*) FROM jobs WHERE state != 'failed' AND kind != 'housekeeping' AND run_at < (unixepoch() + 60) * 1000";
        until("the queue to empty", || (self.app.count(due) == 0).then_some(())).await;
    }

    /// Taps a button and returns the next message to that user.
    pub async fn choose(&self, user: User, message: &Sent, label: &str) -> Sent {
        self.telegram.tap(user, message, label).await;
        self.telegram.next(user).await
    }

    /// Taps a button and returns the toast that answers it.
    pub async fn toast(&self, user: User, message: &Sent, label: &str) -> String {
        self.settle().await;
        let before = self.telegram.calls("answerCallbackQuery").len();
        self.telegram.tap(user, message, label).await;
        self.telegram.called("answerCallbackQuery", before + 1).await.params["text"].as_str().unwrap().into()
    }

    /// Shows that nothing more is on its way to `user`.
    pub async fn assert_quiet(&self, user: User) {
        self.settle().await;
        assert_eq!(self.telegram.unread(user), Vec::<String>::new());
    }

    /// Has the server be down for `hours`, by moving every stored time back.
    pub async fn pass(&mut self, hours: i64) {
        self.settle().await;
        self.app.kill();
        let database = self.app.database();
        let times = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name GLOB '*_at'";
        let columns: Vec<(String, String)> = database
            .prepare(times)
            .unwrap()
            .query_map([], |row| row.try_into())
            .unwrap()
            .map(Result::unwrap)
            .collect();
        // A post's time is signed.
        for (table, column) in columns.iter().filter(|(table, _)| table != "posts") {
            database
                .execute(
                    &format!("UPDATE {table} SET {column} = {column} - ? WHERE {column} > 0"),
                    [hours * 3_600_000],
                )
                .unwrap();
        }
        drop(database);
        self.restart().await;
    }

    /// Has `user` join as an organiser, by the operator's link.
    pub async fn appoint(&self, user: User) {
        let invite = self.app.json(&["invite", "--organiser"]).await;
        assert_has!(
            self.ask(user, &format!("/start {}", invite["code"].as_str().unwrap())).await,
            "now an organiser"
        );
        self.telegram.take(user, "I'm The Connector").await;
    }

    pub async fn health(&self) -> (u16, Value) {
        let response = client().get(format!("{}/health", self.app.url)).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    pub async fn until_part_is(&self, part: &str, state: &str) {
        let deadline = Instant::now() + PATIENCE;
        while self.health().await.1["parts"][part] != json!(state) {
            assert!(Instant::now() < deadline, "{part} never became {state}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

/// Every test ends by checking what no test may cause.
impl Drop for World {
    fn drop(&mut self) {
        let log = self.app.log();
        if std::thread::panicking() {
            return eprintln!("--- log\n{log}\n--- sent\n{:#?}", self.telegram.all_sent());
        }
        assert_eq!(self.telegram.refused(), Vec::<String>::new(), "Telegram refused calls");
        assert_eq!(self.model.refused(), Vec::<String>::new(), "the model refused requests");
        assert_eq!(self.harness.lock().refused, Vec::<String>::new(), "harnessd refused runs");
        assert!(!log.contains("CANARY"), "a secret reached the log:\n{log}");
        assert!(!log.contains("panic at"), "{log}");
        assert!(self.telegram.all_sent().iter().all(|sent| !sent.text.contains("CANARY")));
    }
}

/// How long to wait for something that should happen. It measures nothing.
const PATIENCE: Duration = Duration::from_secs(40);

pub async fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub fn client() -> reqwest::Client {
    reqwest::Client::builder().tls_certs_only([]).no_proxy().build().unwrap()
}

/// Serves `routes` on a free loopback port for the rest of the test.
pub async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |connection| connection.set_nodelay(true).unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });
    url
}

/// A multipart form's fields, with each file as `{name, content}`. `None` if the body is something else.
pub fn form(headers: &axum::http::HeaderMap, body: &[u8]) -> Option<Value> {
    let boundary =
        headers.get("content-type")?.to_str().ok()?.strip_prefix("multipart/form-data; boundary=")?;
    let mut fields = json!({});
    for part in String::from_utf8_lossy(body).split(&format!("--{boundary}")) {
        let Some((head, content)) = part.strip_suffix("\r\n").and_then(|part| part.split_once("\r\n\r\n"))
        else {
            continue;
        };
        let attribute = |name: &str| {
            head.split_once(&format!("; {name}=\"")).and_then(|(_, rest)| rest.split('"').next())
        };
        fields[attribute("name")?] =
            attribute("filename").map_or(json!(content), |name| json!({ "name": name, "content": content }));
    }
    Some(fields)
}

/// A loopback port that refuses connections, and that no one else can take while the socket lives.
pub fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// Declares tests that run once on each engine.
macro_rules! on_both_engines {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn built_in() {
                super::$name(crate::support::Engine::BuiltIn).await;
            }

            #[tokio::test]
            async fn harnessd() {
                super::$name(crate::support::Engine::Harness).await;
            }
        }
    )*};
}
