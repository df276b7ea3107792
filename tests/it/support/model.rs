//! An OpenAI-compatible API that refuses the histories that real ones refuse.
//!
//! Unless scripted, it answers `Heard: <text>`. Each line `!tool {json}` makes it call that tool
//! first, and then answer `Results: …`. In a guided turn, a last line `!action {json}` gives its choice and details.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::local_server::{self, Pose};
use super::{MODEL_KEY, serve, until};

pub enum Reply {
    Text(String),
    Deltas(Vec<Value>),
    Error(u16, Value),
    RetryAfter(&'static str),
    Raw {
        status: u16,
        content_type: &'static str,
        body: String,
    },
    /// Streams the first text, and the second once the gate opens.
    Halting(&'static str, Gate, &'static str),
    /// The usual answer, once the gate opens.
    After(Gate),
}

/// Holds the model up until a test opens it.
#[derive(Clone, Default)]
pub struct Gate(CancellationToken);

impl Gate {
    pub fn open(&self) {
        self.0.cancel();
    }

    pub async fn opened(&self) {
        self.0.cancelled().await;
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub body: Value,
    pub at: std::time::Instant,
}

type Script = Box<dyn FnMut(&Request) -> Option<Reply> + Send>;

#[derive(Default)]
pub(super) struct Inner {
    pub requests: Vec<Request>,
    pub refused: Vec<String>,
    pub pose: Pose,
    pub probes: usize,
    pub script: Option<Script>,
    profile: String,
    names: Vec<&'static str>,
    recordings: usize,
}

#[derive(Clone)]
pub struct Model {
    pub url: String,
    inner: Arc<Mutex<Inner>>,
}

impl Model {
    pub async fn start() -> Self {
        let mut model = Self { url: String::new(), inner: Arc::default() };
        model.set_profile(json!({ "summary": "Builds boats.", "interests": ["sailing", "woodwork"], "looking_for": "a crew" }));
        let routes = local_server::routes()
            .route("/v1/chat/completions", post(complete))
            .route("/v1/responses", post(super::responses::respond))
            .route("/v1/models", get(list))
            .route("/v1/audio/transcriptions", post(transcribe));
        model.url = format!("{}/v1", serve(routes.with_state(model.clone())).await);
        model
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap()
    }

    /// Where the script returns `None`, the usual answer is given.
    pub fn script(&self, script: impl FnMut(&Request) -> Option<Reply> + Send + 'static) {
        self.lock().script = Some(Box::new(script));
    }

    /// Gives these replies to the next requests, and then the usual ones.
    pub fn replies(&self, replies: impl IntoIterator<Item = Reply>) {
        let mut replies = replies.into_iter().collect::<Vec<_>>().into_iter();
        self.script(move |_| replies.next());
    }

    pub fn behave(&self) {
        self.lock().script = None;
    }

    /// Holds up the requests that `matches`.
    pub fn hold(&self, matches: impl Fn(&Request) -> bool + Send + 'static) -> Gate {
        let gate = Gate::default();
        let held = gate.clone();
        self.script(move |request| matches(request).then(|| Reply::After(held.clone())));
        gate
    }

    /// What the summarizer will be told.
    pub fn set_profile(&self, reply: impl ToString) {
        self.lock().profile = reply.to_string();
    }

    pub fn offer(&self, names: &[&'static str]) {
        self.lock().names = names.to_vec();
    }

    pub fn requests(&self) -> Vec<Request> {
        self.lock().requests.clone()
    }

    pub fn chats(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_chat).collect()
    }

    pub fn summaries(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_summary).collect()
    }

    pub fn last_chat(&self) -> Request {
        self.lock().requests.iter().rfind(|request| request.is_chat()).unwrap().clone()
    }

    /// Waits for the `nth` request, counting from 1.
    pub async fn asked(&self, nth: usize) -> Request {
        until(&format!("model request {nth}"), || self.lock().requests.get(nth - 1).cloned()).await
    }

    pub fn last_result(&self) -> Value {
        serde_json::from_str(&self.last_chat().results().pop().unwrap()).unwrap()
    }

    /// How many recordings it has been sent.
    pub fn recordings(&self) -> usize {
        self.lock().recordings
    }

    pub fn refused(&self) -> Vec<String> {
        self.lock().refused.clone()
    }

    pub(super) fn usual(&self, request: &Request) -> Vec<Value> {
        if request.is_summary() {
            return text(&self.lock().profile);
        }
        if let Some(answer) = request.guided_answer() {
            return text(&answer);
        }
        if request.is_probe() && request.results().is_empty() {
            return vec![call(0, "call_probe", "search_users", r#"{"query":"bicycle repair"}"#)];
        }
        if request.system().contains("You are the firewall") {
            // A message says how it is to be judged: BREAKS-<rule> or BLURS-<rule>.
            let case: Value = serde_json::from_str(request.asked()).unwrap();
            let verdict = |rule: &Value| {
                let says = |word: &str| {
                    case["message"]["text"]
                        .as_str()
                        .unwrap()
                        .contains(&format!("{word}-{}", rule["id"].as_str().unwrap()))
                };
                let choice = if says("BREAKS") {
                    "violates"
                } else if says("BLURS") {
                    "unresolved"
                } else {
                    "complies"
                };
                json!({ "id": rule["id"], "choice": choice, "probability": 0.9 })
            };
            return text(
                &json!({ "verdicts": Vec::from_iter(case["rules"].as_array().unwrap().iter().map(verdict)) })
                    .to_string(),
            );
        }
        if request.system().contains("Write the notes") {
            let facts: Vec<&str> = request
                .asked()
                .split(|c: char| !c.is_alphanumeric() && c != '-')
                .filter(|word| word.starts_with("FACT-"))
                .collect();
            let mut seen = HashSet::new();
            return text(&format!(
                "Notes: {}",
                facts.into_iter().filter(|fact| seen.insert(*fact)).collect::<Vec<_>>().join(" ")
            ));
        }
        let wanted: Vec<_> =
            request.asked().lines().filter_map(|line| line.strip_prefix('!')?.split_once(' ')).collect();
        let results = request.results();
        if !results.is_empty() {
            text(&format!("Results: {}", results.join(" ")))
        } else if wanted.is_empty() {
            text(&format!("Heard: {}", request.asked()))
        } else {
            let count = self.lock().requests.len();
            wanted
                .iter()
                .enumerate()
                .map(|(index, (name, arguments))| {
                    call(index, &format!("call_{count}_{index}"), &request.tool_named(name), arguments)
                })
                .collect()
        }
    }
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    pub fn system(&self) -> &str {
        self.messages()[0]["content"].as_str().unwrap_or_default()
    }

    /// The newest user message.
    pub fn asked(&self) -> &str {
        self.messages().iter().rfind(|message| message["role"] == "user").unwrap()["content"]
            .as_str()
            .unwrap()
    }

    /// The tool results since then.
    pub fn results(&self) -> Vec<String> {
        let turn = self.messages().rsplit(|message| message["role"] == "user").next().unwrap();
        turn.iter()
            .filter(|message| message["role"] == "tool")
            .map(|message| message["content"].as_str().unwrap().into())
            .collect()
    }

    pub fn tools(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"]["name"].as_str().unwrap())
            .collect()
    }

    /// A tool's name as it is offered, with any prefix.
    pub fn tool_named(&self, name: &str) -> String {
        self.tools().into_iter().find(|offered| offered.ends_with(name)).unwrap_or(name).into()
    }

    pub fn is_chat(&self) -> bool {
        self.system().contains("\nToday is ")
    }

    /// Whether it is set-up's test of the model.
    pub fn is_probe(&self) -> bool {
        self.is_chat()
            && self.tools().contains(&"search_users")
            && self.asked() == "Is there anyone here who repairs bicycles?"
    }

    /// The properties that the reply's schema asks for.
    pub fn wanted(&self) -> Option<&serde_json::Map<String, Value>> {
        self.body["response_format"]["json_schema"]["schema"]["properties"].as_object()
    }

    /// The usual answer to a guided turn's question. Like a server that enforces a schema, it keeps to each list of choices.
    fn guided_answer(&self) -> Option<String> {
        let said = match self.asked().strip_suffix("\" ->") {
            Some(examples) => examples.rsplit_once("}\n\"").or(examples.split_once("JSON.\n\""))?.1,
            None if self.asked().contains("is small talk") => self.asked().split_once("the message.\n\n")?.1,
            None => self.asked().strip_prefix("The member writes: \"")?.split_once("\"\n")?.0,
        };
        let Some(wanted) = self.wanted() else { return Some(format!("Heard: {said}")) };
        let usual = if said.contains("repairs bicycles") {
            r#"find_person {"keywords":"bicycle"}"#
        } else {
            "chat {}"
        };
        let (action, details) = said.rsplit_once("\n!").map_or(usual, |(_, line)| line).split_once(' ')?;
        let mut details: Value = serde_json::from_str(details).unwrap();
        details["action"] = action.into();
        let field = |(name, schema): (&String, &Value)| {
            let value = match schema["enum"].as_array() {
                Some(options) if !options.contains(&details[name]) => options[0].clone(),
                _ => details.get(name).cloned().unwrap_or(json!("")),
            };
            (name.clone(), value)
        };
        Some(Value::Object(wanted.iter().map(field).collect()).to_string())
    }

    /// The size of the prompt, at four bytes to a token.
    pub fn prompt_tokens(&self) -> usize {
        let size = |value: &Value| value.as_str().map_or_else(|| value.to_string().len(), str::len);
        let parts = self.messages().iter().flat_map(|message| [&message["content"], &message["tool_calls"]]);
        parts.chain([&self.body["tools"]]).map(size).sum::<usize>() / 4
    }

    pub fn is_summary(&self) -> bool {
        self.system().contains("community directory")
    }
}

pub fn text(content: &str) -> Vec<Value> {
    content
        .chars()
        .collect::<Vec<_>>()
        .chunks(40)
        .map(|part| json!({ "content": part.iter().collect::<String>() }))
        .collect()
}

pub fn call(index: usize, id: &str, name: &str, arguments: &str) -> Value {
    json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": { "name": name, "arguments": arguments } }] })
}

pub fn frame(delta: &Value) -> String {
    format!("data: {}\n\n", json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] }))
}

/// Every answer reports 1000 prompt tokens and 100 of its own.
fn stream(deltas: &[Value]) -> String {
    let finish = json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": "stop" }] });
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100 } });
    format!(
        "{}data: {finish}\n\ndata: {usage}\n\ndata: [DONE]\n\n",
        deltas.iter().map(frame).collect::<String>()
    )
}

async fn list(State(model): State<Model>, headers: HeaderMap) -> Response {
    let has_own_headers = headers.get("x-api-key").is_some_and(|key| key == MODEL_KEY)
        && headers.contains_key("anthropic-version");
    let inner = model.lock();
    if matches!(inner.pose, Pose::Anthropic) && !has_own_headers {
        return Reply::Error(401, json!({ "error": { "message": "Invalid bearer token" } })).into_response();
    }
    Json(json!({ "data": Vec::from_iter(inner.names.iter().map(|name| json!({ "id": name }))) }))
        .into_response()
}

/// A recording is `OggS` and its words. `SLOW` ones take a moment, and `NOISE` fails.
async fn transcribe(State(model): State<Model>, headers: HeaderMap, body: axum::body::Bytes) -> Response {
    model.lock().recordings += 1;
    let form = super::form(&headers, &body).unwrap_or_default();
    let is_known = form["file"]["name"]
        .as_str()
        .is_some_and(|name| [".ogg", ".mp3", ".m4a", ".wav"].iter().any(|known| name.ends_with(known)));
    let words = form["file"]["content"].as_str().and_then(|content| content.strip_prefix("OggS"));
    let Some(words) = words.filter(|_| {
        is_known && form["model"].is_string() && headers["authorization"] == format!("Bearer {MODEL_KEY}")
    }) else {
        model.lock().refused.push("Invalid file format".into());
        return StatusCode::BAD_REQUEST.into_response();
    };
    if words.contains("SLOW") {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    }
    if words.contains("NOISE") {
        StatusCode::BAD_GATEWAY.into_response()
    } else {
        Json(json!({ "text": words })).into_response()
    }
}

async fn complete(State(model): State<Model>, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let error = |status: u16, body: Value| Reply::Error(status, body).into_response();
    let key = headers.get("authorization").and_then(|value| value.to_str().ok()).unwrap_or_default();
    if key != format!("Bearer {MODEL_KEY}") {
        return error(401, json!({ "error": { "message": format!("Incorrect API key provided: {key}") } }));
    }
    let request = Request { body, at: std::time::Instant::now() };
    model.lock().requests.push(request.clone());
    let is_stream = request.body["stream"] == true;
    let checked = match request.body.get("stream_options") {
        Some(_) if !is_stream => Err("stream_options is only allowed when stream is enabled"),
        _ => check_history(request.messages()),
    };
    if let Err(fault) = checked {
        model.lock().refused.push(fault.into());
        return error(400, json!({ "error": { "message": fault, "type": "invalid_request_error" } }));
    }
    let scripted = model
        .check_context(&request)
        .or_else(|| model.lock().script.as_mut().and_then(|script| script(&request)));
    let deltas = match scripted {
        None => model.usual(&request),
        Some(Reply::After(gate)) => {
            gate.opened().await;
            model.usual(&request)
        }
        Some(reply) => return reply.into_response(),
    };
    if is_stream { Reply::Deltas(deltas).into_response() } else { Json(whole(&deltas)).into_response() }
}

/// The answer to a request that does not stream.
fn whole(deltas: &[Value]) -> Value {
    let content: String = deltas.iter().filter_map(|delta| delta["content"].as_str()).collect();
    let calls = Vec::from_iter(deltas.iter().filter_map(|delta| delta["tool_calls"].get(0)));
    json!({ "choices": [{ "message": { "content": content, "tool_calls": calls }, "finish_reason": "stop" }] })
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let respond = |status: u16, content_type: &'static str, body: Body| {
            (StatusCode::from_u16(status).unwrap(), [("content-type", content_type)], body).into_response()
        };
        let events = |body: Body| respond(200, "text/event-stream", body);
        match self {
            Self::Text(content) => events(stream(&text(&content)).into()),
            Self::Deltas(deltas) => events(stream(&deltas).into()),
            Self::Error(status, body) => respond(status, "application/json", body.to_string().into()),
            Self::RetryAfter(wait) => {
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", wait)], "slow down").into_response()
            }
            Self::Raw { status, content_type, body } => respond(status, content_type, body.into()),
            Self::After(_) => unreachable!("only chat completions wait at a gate"),
            Self::Halting(first, gate, rest) => {
                let first = futures_util::stream::iter([frame(&json!({ "content": first }))]);
                let rest = futures_util::stream::once(async move {
                    gate.opened().await;
                    stream(&text(rest))
                });
                events(Body::from_stream(first.chain(rest).map(Ok::<_, std::io::Error>)))
            }
        }
    }
}

/// The strictest rules of OpenAI, Ollama, and chat templates that insist on alternating roles.
pub fn check_history(messages: &[Value]) -> Result<(), &'static str> {
    let mut awaited = HashSet::new();
    let mut previous = "";
    for message in messages {
        let role = message["role"].as_str().unwrap();
        let calls = message["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
        match (previous, role) {
            (_, "tool") if !awaited.remove(&message["tool_call_id"]) => {
                return Err("a tool message must answer a tool call");
            }
            (_, "tool") | ("", "system") => {}
            _ if !awaited.is_empty() => return Err("every tool call needs its result"),
            ("" | "system" | "assistant", "user") | ("user" | "tool", "assistant") => {}
            _ => return Err("roles must alternate"),
        }
        if calls.is_empty() && message["content"].as_str().is_none_or(str::is_empty) {
            return Err("a message needs content or tool calls");
        }
        for call in calls {
            if call["id"].as_str().is_none_or(str::is_empty)
                || !awaited.insert(call["id"].clone())
                || call["type"] != "function"
            {
                return Err("each tool call needs a type and an id of its own");
            }
            if !serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap_or(""))
                .is_ok_and(|arguments| arguments.is_object())
            {
                return Err("tool call arguments must be a JSON object");
            }
        }
        previous = role;
    }
    if awaited.is_empty() { Ok(()) } else { Err("every tool call needs its result") }
}
