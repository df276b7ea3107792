//! The console and the web chat.

mod access;
mod alerts;
mod browser;
mod chat;
mod console;
mod setup;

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
    fn stranger(app: &App) -> Self {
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

    async fn send(&self, body: Value) -> u16 {
        self.request(Method::POST, if body["choice"].is_string() { "/chat/tap" } else { "/chat/send" })
            .json(&body)
            .send()
            .await
            .unwrap()
            .status()
            .as_u16()
    }

    async fn say(&self, text: &str) {
        assert_eq!(self.send(json!({ "text": text })).await, 204);
    }

    /// The chat's lines after the event `after`.
    async fn listen(&self, after: &str) -> Lines {
        let response =
            self.request(Method::GET, "/chat/events").header("last-event-id", after).send().await.unwrap();
        let events = appliance::http::events(response, usize::MAX, std::time::Duration::from_secs(40));
        Lines(
            events
                .filter_map(async |event| {
                    event.ok().filter(|event| event.event.as_deref() == Some("line"))?.data
                })
                .boxed(),
        )
    }
}

struct Lines(BoxStream<'static, String>);

impl Lines {
    /// The next line from the Connector that has `part`, with its `id`.
    async fn take(&mut self, part: &str) -> Value {
        loop {
            let mut event: Value =
                serde_json::from_str(&self.0.next().await.unwrap_or_else(|| panic!("no line had {part:?}")))
                    .unwrap();
            (event["line"]["id"], event["line"]["event"]) =
                (event["id"].clone(), format!("{}:{}", event["id"], event["at"]).into());
            if event["line"]["html"].as_str().is_some_and(|html| html.contains(part)) {
                return event["line"].take();
            }
        }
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
