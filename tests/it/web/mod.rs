//! The console and the web chat.

mod access;
mod alerts;
mod browser;
mod chat;
mod console;
mod setup;

use std::collections::BTreeMap;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};

use crate::support::*;

const NO_SETTINGS: [(&str, &str); 5] = [
    ("TELEGRAM_BOT_TOKEN", ""),
    ("TELEGRAM_WEBHOOK_SECRET", ""),
    ("OPENAI_BASE_URL", ""),
    ("OPENAI_API_KEY", ""),
    ("APPLIANCE_MODEL__NAME", ""),
];

/// Someone with a cookie, or with none.
#[derive(Clone)]
pub struct Visitor {
    url: std::sync::Arc<std::sync::Mutex<String>>,
    cookie: String,
}

impl Visitor {
    pub fn stranger(app: &App) -> Self {
        Self { url: app.current_url.clone(), cookie: String::new() }
    }

    pub async fn operator(app: &App) -> Self {
        let link = app.json(&["login"]).await["link"].as_str().unwrap().to_owned();
        let stranger = Self::stranger(app);
        stranger.given(&stranger.request(Method::GET, path_of(&link)).send().await.unwrap())
    }

    /// Joins the web chat by a new invite.
    pub async fn member(app: &App, name: &str) -> Self {
        let (invite, stranger) = (app.json(&["invite"]).await, Self::stranger(app));
        stranger.given(&stranger.post(path_of(invite["web_link"].as_str().unwrap()), &[("name", name)]).await)
    }

    /// The operator's own member, who is an organiser.
    pub async fn operator_in_chat(app: &App, name: &str) -> Self {
        let operator = Self::operator(app).await;
        operator.given(&operator.post("/admin/chat", &[("name", name)]).await)
    }

    /// A member on Telegram, who has opened `/link`.
    pub async fn linked(world: &World, user: User) -> Self {
        let (link, stranger) =
            (link_in(&world.ask(user, "/link").await.text, "/chat/login/"), Self::stranger(&world.app));
        let browser = stranger.given(&stranger.post(path_of(&link), &[]).await);
        browser.page("/chat").await;
        browser
    }

    fn given(&self, response: &Response) -> Self {
        Self {
            cookie: response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().into(),
            ..self.clone()
        }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let client = reqwest::Client::builder()
            .tls_certs_only([])
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .unwrap();
        client.request(method, format!("{}{path}", self.url.lock().unwrap())).header("cookie", &self.cookie)
    }

    pub async fn page(&self, path: &str) -> String {
        let response = self.request(Method::GET, path).send().await.unwrap();
        assert_eq!(response.status(), 200, "{path}");
        response.text().await.unwrap().replace("&#x2f;", "/")
    }

    async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Response {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.request(Method::POST, path)
            .header("content-type", "application/x-www-form-urlencoded")
            .body(body)
            .send()
            .await
            .unwrap()
    }

    /// Posts a form that must be taken, and returns the page if it answers with one.
    pub async fn submit(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let response = self.post(path, fields).await;
        let (status, text) = (response.status().as_u16(), response.text().await.unwrap());
        assert!(matches!(status, 200 | 303), "{path}: {status} {text}");
        text.replace("&#x2f;", "/").replace("&quot;", "\"")
    }

    pub async fn refusal(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let response = self.post(path, fields).await;
        assert_eq!(response.status(), 400);
        response.text().await.unwrap()
    }

    pub async fn send(&self, body: Value) -> u16 {
        self.request(Method::POST, if body["choice"].is_string() { "/chat/tap" } else { "/chat/send" })
            .json(&body)
            .send()
            .await
            .unwrap()
            .status()
            .as_u16()
    }

    pub async fn say(&self, text: &str) {
        assert_eq!(self.send(json!({ "text": text })).await, 204);
    }

    pub async fn tap(&self, line: &Value, index: usize) {
        assert_eq!(self.send(json!({ "choice": line["choices"][index]["value"] })).await, 204);
    }

    /// Says, as a page in view does, that the chat has been read up to `line`.
    pub async fn see(&self, line: &Value) {
        let response =
            self.request(Method::POST, "/chat/seen").json(&json!({ "line": line["id"] })).send().await;
        assert_eq!(response.unwrap().status(), 204);
    }

    /// Opens the chat's events, which start with its whole transcript.
    pub async fn listen(&self) -> Lines {
        let response = self.request(Method::GET, "/chat/events").send().await.unwrap();
        let events = appliance::http::events(response, usize::MAX, std::time::Duration::from_secs(40));
        let events = events.filter_map(async |event| {
            let event = event.ok()?;
            Some((event.event?, serde_json::from_str(&event.data?).unwrap()))
        });
        // Its keep-alives would otherwise let a test wait for ever.
        let events = events.take_until(tokio::time::sleep(std::time::Duration::from_secs(150)));
        Lines { events: events.boxed(), shown: BTreeMap::new(), unread: Vec::new() }
    }
}

/// An open page.
pub struct Lines {
    events: BoxStream<'static, (String, Value)>,
    shown: BTreeMap<i64, Value>,
    /// The lines that have come and have not been taken.
    unread: Vec<Value>,
}

impl Lines {
    /// The oldest line from the Connector that has `part` and has not been taken, with its `id`.
    pub async fn take(&mut self, part: &str) -> Value {
        loop {
            if let Some(at) = self
                .unread
                .iter()
                .position(|line| line["html"].as_str().is_some_and(|html| html.contains(part)))
            {
                return self.unread.remove(at);
            }
            self.next().await.unwrap_or_else(|| panic!("no line had {part:?} in {}", self.page()));
        }
    }

    /// The next short answer to a tap.
    pub async fn notice(&mut self) -> String {
        loop {
            let (name, data) = self.next().await.expect("a notice");
            if name == "notice" {
                return data.to_string();
            }
        }
    }

    pub async fn until(&mut self, holds: impl Fn(&str) -> bool) {
        while !holds(&self.page()) {
            self.next().await.expect("the page to change");
        }
    }

    /// All that the page shows, by the events that have been read.
    pub fn page(&self) -> String {
        json!(self.shown).to_string()
    }

    /// Applies the next event as the page's script does.
    async fn next(&mut self) -> Option<(String, Value)> {
        let (name, data) = self.events.next().await?;
        if name == "keep" {
            self.shown.retain(|id, _| data.as_array().unwrap().contains(&json!(id)));
            self.unread.retain(|line| data.as_array().unwrap().contains(&line["id"]));
        } else if name == "line" {
            let mut line = data["line"].clone();
            line["id"] = data["id"].clone();
            if self.shown.insert(data["id"].as_i64().unwrap(), line.clone()).is_none() {
                self.unread.push(line);
            }
        }
        Some((name, data))
    }
}

fn path_of(link: &str) -> &str {
    &link[link.match_indices('/').nth(2).unwrap().0..]
}

/// The first word of `text` that has `part`, from where its address starts.
fn link_in(text: &str, part: &str) -> String {
    let word = text.split(|c: char| c.is_whitespace() || "<>\"".contains(c)).find(|word| word.contains(part));
    word.unwrap_or_else(|| panic!("no {part} in {text}")).into()
}
