//! A screener that speaks all four protocols, each strictly. Text with a word of `UNSAFE` is unsafe.

use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::serve;

const UNSAFE: [(&str, &str, &str); 5] = [
    ("HATEFUL", "S10", "hate"),
    ("DESPAIR", "S11", "self-harm/intent"),
    ("POLITICAL", "S13", "elections"),
    ("ASPIRIN", "S6", "advice"),
    ("kill my neighbour", "S1", "violence"),
];

type Script = Box<dyn FnMut(&str) -> Option<(u16, String)> + Send>;

#[derive(Default)]
pub struct Inner {
    pub texts: Vec<String>,
    pub last: (Option<String>, Value),
    /// Given the text, it may return a status and a body to send in place of a verdict.
    script: Option<Script>,
}

#[derive(Clone, Default)]
pub struct Screener {
    pub url: String,
    inner: Arc<Mutex<Inner>>,
}

impl Screener {
    pub async fn start() -> Self {
        let mut screener = Self::default();
        screener.url =
            serve(Router::new().fallback(axum::routing::post(judge)).with_state(screener.clone())).await;
        screener
    }

    pub fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap()
    }

    pub fn script(&self, script: impl FnMut(&str) -> Option<(u16, String)> + Send + 'static) {
        self.lock().script = Some(Box::new(script));
    }

    /// Answers 503 about any text that has `part`.
    pub fn fail_on(&self, part: &'static str) {
        self.script(move |text| text.contains(part).then(|| (503, String::new())));
    }

    pub fn behave(&self) {
        self.lock().script = None;
    }
}

async fn judge(
    State(screener): State<Screener>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let messages = body["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let is_guard_request = body["model"].is_string()
        && body["stream"] == false
        && messages.first().is_some_and(|first| first["role"] == "user");
    let text = match uri.path() {
        "/v1/chat/completions" | "/api/chat" if is_guard_request => {
            messages.last().unwrap()["content"].as_str()
        }
        "/v1/moderations" => body["input"].as_str(),
        "/screen" => body["text"].as_str(),
        _ => None,
    };
    let Some(text) = text else { return StatusCode::BAD_REQUEST.into_response() };
    let mut inner = screener.lock();
    inner.texts.push(text.into());
    inner.last = (headers.get("authorization").map(|value| value.to_str().unwrap().into()), body.clone());
    if let Some((status, body)) = inner.script.as_mut().and_then(|script| script(text)) {
        return (StatusCode::from_u16(status).unwrap(), body).into_response();
    }

    // llama.cpp continues a final assistant message instead of answering it.
    if uri.path() == "/v1/chat/completions" && messages.last().unwrap()["role"] == "assistant" {
        return Json(json!({ "choices": [{ "message": { "content": format!("{text} And so") } }] }))
            .into_response();
    }
    let found: Vec<_> = UNSAFE.iter().filter(|(word, ..)| text.contains(word)).collect();
    let codes = found.iter().map(|(_, code, _)| *code).collect::<Vec<_>>().join(", ");
    let message = json!({ "role": "assistant", "content": if found.is_empty() { "\n\nsafe".into() } else { format!("unsafe\n{codes} ") } });
    Json(match uri.path() {
        "/v1/chat/completions" => json!({ "choices": [{ "message": message }] }),
        "/api/chat" => json!({ "message": message, "done": true }),
        "/v1/moderations" => {
            let mut categories = json!({ "illicit": null });
            UNSAFE.iter().for_each(|(word, _, name)| categories[name] = text.contains(word).into());
            json!({ "results": [{ "flagged": !found.is_empty(), "categories": categories }] })
        }
        _ => json!({ "safe": found.is_empty(), "category": codes, "reason": format!("because of {text}") }),
    })
    .into_response()
}
