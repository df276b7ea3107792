//! Telegram, a model and harnessd that answer at once and keep next to nothing, since they share the cores.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hasher};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};

use crate::endpoint::CLIENT;
use crate::server::SECRET;

/// What follows it in a member's message is searched for, by a tool call.
pub const SEARCH: &str = "Please look for ";
pub const ANSWER: &str =
    "How lovely, I had not heard of that. What drew you to it, and would you like company? ";

const CACHE_BLOCK: usize = 512;

#[derive(Clone, Default)]
pub struct Outside {
    pub url: String,
    state: Arc<Mutex<Seen>>,
    queued: Arc<Notify>,
}

#[derive(Default)]
pub struct Seen {
    pub model_delay: Duration,
    pub model_calls: usize,
    pub most_model_calls: usize,
    pub messages: usize,
    /// Counted only while it is set.
    pub prompts: Option<Prompts>,
    /// Updates go here if it is set, and otherwise wait for a poll.
    pub webhook: Option<String>,
    chats: HashMap<i64, mpsc::UnboundedSender<Value>>,
    updates: VecDeque<(i64, String)>,
    last_id: i64,
    last_receipt: i64,
}

/// Bytes of prompt, and those that a provider's cache of prefixes would not have held.
#[derive(Default)]
pub struct Prompts {
    pub all: usize,
    pub uncached: usize,
    prefixes: HashSet<u64>,
}

/// A member's side of their chat with the bot.
pub struct Chat {
    id: i64,
    outside: Outside,
    messages: mpsc::UnboundedReceiver<Value>,
}

impl Outside {
    pub async fn start() -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let outside = Self { url: format!("http://{}", listener.local_addr()?), ..Self::default() };
        // Updates are told apart by their ids, also those of an earlier part of the run.
        outside.seen().last_id = appliance::clock::now() % 1_000_000_000 * 1000;
        let routes = Router::new()
            .route("/telegram/{bot}/{method}", post(telegram))
            .route("/v1/chat/completions", post(model))
            .route("/v1/runs", post(async || Json(json!({ "run_id": uuid::Uuid::new_v4().to_string() }))))
            .route("/v1/runs/{id}/events", get(run))
            .route("/healthz", get(async || Json(json!({ "status": "ok" }))))
            .layer(DefaultBodyLimit::disable())
            .with_state(outside.clone());
        let listener =
            axum::serve::ListenerExt::tap_io(listener, |connection| _ = connection.set_nodelay(true));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(outside)
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.state.lock().expect("nothing panics with the lock")
    }

    pub fn chat(&self, id: i64) -> Chat {
        let (sender, messages) = mpsc::unbounded_channel();
        self.seen().chats.insert(id, sender);
        Chat { id, outside: self.clone(), messages }
    }

    pub async fn say(&self, chat: i64, text: &str) -> Result<()> {
        let id = self.seen().next_id();
        let message = json!({
            "message_id": id % 1_000_000_000, "date": appliance::clock::now() / 1000, "text": text,
            "from": { "id": chat, "is_bot": false, "first_name": format!("Member {chat}") },
            "chat": { "id": chat, "type": "private" },
        });
        let update = json!({ "update_id": id, "message": message }).to_string();
        let Some(webhook) = self.seen().webhook.clone() else {
            self.seen().updates.push_back((id, update));
            self.queued.notify_one();
            return Ok(());
        };
        let request = CLIENT.post(webhook).header("x-telegram-bot-api-secret-token", SECRET);
        request.body(update).send().await?.error_for_status()?;
        Ok(())
    }
}

impl Seen {
    fn next_id(&mut self) -> i64 {
        self.last_id += 1;
        self.last_id
    }
}

impl Chat {
    /// Says something, and waits for a message that has one of `expected`.
    pub async fn ask(&mut self, text: &str, expected: &[&str]) -> Result<String> {
        self.outside.say(self.id, text).await?;
        let mut last = String::new();
        loop {
            let next = tokio::time::timeout(Duration::from_secs(60), self.messages.recv()).await;
            let message = next.ok().flatten().with_context(|| format!("{text:?} got {last:?}"))?;
            last = message["text"].as_str().unwrap_or_default().into();
            if expected.iter().any(|part| last.contains(part)) {
                return Ok(last);
            }
        }
    }
}

async fn telegram(
    State(outside): State<Outside>,
    Path((_, method)): Path<(String, String)>,
    body: Bytes,
) -> String {
    let params: Value = serde_json::from_slice(&body).unwrap_or_default();
    let result = match method.as_str() {
        "getMe" => {
            json!({ "id": 1, "is_bot": true, "first_name": "Connector", "username": "bench_bot" }).to_string()
        }
        "getWebhookInfo" => json!({ "url": outside.seen().webhook.clone().unwrap_or_default() }).to_string(),
        "getUpdates" => poll(&outside, &params).await,
        "sendMessage" | "sendDocument" => {
            let mut seen = outside.seen();
            seen.messages += 1;
            if let Some(chat) = params["chat_id"].as_i64().and_then(|chat| seen.chats.get(&chat)) {
                _ = chat.send(params);
            }
            seen.last_receipt += 1;
            json!({ "message_id": seen.last_receipt }).to_string()
        }
        _ => "true".into(),
    };
    format!(r#"{{"ok":true,"result":{result}}}"#)
}

async fn poll(outside: &Outside, params: &Value) -> String {
    let offset = params["offset"].as_i64().unwrap_or(0);
    let confirmed = outside.seen().updates.partition_point(|(id, _)| *id < offset);
    outside.seen().updates.drain(..confirmed);
    let arrival = async {
        while outside.seen().updates.is_empty() {
            outside.queued.notified().await;
        }
    };
    _ = tokio::time::timeout(Duration::from_secs(params["timeout"].as_u64().unwrap_or(0)), arrival).await;
    let seen = outside.seen();
    format!(
        "[{}]",
        Vec::from_iter(seen.updates.iter().take(100).map(|(_, update)| update.as_str())).join(",")
    )
}

#[derive(Deserialize)]
struct Prompt<'a> {
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
    tools: Option<&'a RawValue>,
}

async fn model(State(outside): State<Outside>, body: Bytes) -> impl IntoResponse {
    let prompt: Prompt<'_> = serde_json::from_slice(&body).expect("a chat request");
    let delay = {
        let mut seen = outside.seen();
        seen.prompts.iter_mut().for_each(|prompts| prompts.count(&prompt));
        seen.model_calls += 1;
        seen.most_model_calls = seen.most_model_calls.max(seen.model_calls);
        seen.model_delay
    };
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    outside.seen().model_calls -= 1;

    let last: Value = prompt.messages.last().and_then(|last| last.get().parse().ok()).unwrap_or_default();
    let sought =
        last["content"].as_str().filter(|_| last["role"] == "user").and_then(|text| text.split_once(SEARCH));
    let deltas = match sought {
        _ if prompt.messages[0].get().contains("community directory") => {
            let card =
                json!({ "summary": "Walks the coast.", "interests": ["walking"], "looking_for": "company" });
            vec![json!({ "content": card.to_string() })]
        }
        // As long as the notes on a conversation may be.
        _ if prompt.messages[0].get().contains("Write the notes") => vec![json!({ "content": ANSWER }); 11],
        Some((_, query)) if prompt.tools.is_some() => {
            let function =
                json!({ "name": "search_users", "arguments": json!({ "query": query }).to_string() });
            vec![
                json!({ "tool_calls": [{ "index": 0, "id": "call_1", "type": "function", "function": function }] }),
            ]
        }
        _ => vec![json!({ "content": ANSWER }); 3],
    };
    let frames = deltas
        .into_iter()
        .map(|delta| json!({ "choices": [{ "index": 0, "delta": delta }] }))
        .chain([json!({
            "choices": [{ "index": 0, "delta": {}, "finish_reason": "stop" }],
            "usage": { "prompt_tokens": body.len() / 4, "completion_tokens": 60 },
        })]);
    events(frames, "data: [DONE]\n\n")
}

/// A run of harnessd that answers without tools.
async fn run(Path(id): Path<String>) -> impl IntoResponse {
    let totals =
        json!({ "prompt_tokens_total": 1000, "completion_tokens_total": 60, "last_turn_tokens": 1000 });
    let told = [
        ("run.started", json!({})),
        ("assistant.message.delta", json!({ "content": ANSWER })),
        ("run.completed", json!({ "output": ANSWER, "usage_totals": totals })),
    ];
    let frames = told.into_iter().enumerate().map(move |(place, (kind, payload))| {
        json!({ "id": format!("{id}:{place}"), "run_id": id, "type": kind, "payload": payload })
    });
    events(frames, "")
}

fn events(frames: impl Iterator<Item = Value>, end: &'static str) -> impl IntoResponse {
    let body: String = frames.map(|frame| format!("data: {frame}\n\n")).collect();
    ([("content-type", "text/event-stream")], body + end)
}

impl Prompts {
    fn count(&mut self, prompt: &Prompt<'_>) {
        let text: String = prompt.tools.iter().chain(&prompt.messages).map(|part| part.get()).collect();
        let mut prefix = DefaultHasher::new();
        for block in text.as_bytes().chunks(CACHE_BLOCK) {
            prefix.write(block);
            self.all += block.len();
            self.uncached += if self.prefixes.insert(prefix.finish()) { block.len() } else { 0 };
        }
    }
}
