//! harnessd, with its framing and its traps. Its runs call the fake model, and our MCP server for real.
//!
//! - Every run's MCP server goes into one registry by name: the second run with a name gets no
//!   tools, its calls go to the first one's URL, and whichever ends first removes them for both.
//! - Its MCP client sends no session id and no `notifications/initialized`.
//! - Events can be dropped, the last one included, and headers wait for the first frame.
//! - Only a completed run leaves history, and a cancel does nothing while a run is queued.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{MODEL_KEY, client, mcp, serve, until};

#[derive(Clone)]
pub struct Run {
    pub id: String,
    pub request: Value,
    pub status: &'static str,
    /// The `Last-Event-ID` of each subscriber.
    pub subscribers: Vec<Option<String>>,
    created_at: String,
    last_prompt_bytes: usize,
    events: Vec<Value>,
    cancel: CancellationToken,
    is_in_memory: bool,
}

/// How it misbehaves.
#[derive(Default)]
pub struct Quirks {
    pub key: Option<&'static str>,
    /// Events of these types never reach a run's first subscriber.
    pub drops: Vec<&'static str>,
    pub drops_for_everyone: bool,
    /// A stream breaks off after this many events.
    pub cuts_after: Option<usize>,
    /// It takes the next run, and the answer to that is lost.
    pub loses_answer: bool,
    pub keeps_runs_queued: bool,
    pub has_no_run_store: bool,
    pub is_down: bool,
    /// The next run raises this blocking event.
    pub asks: Option<&'static str>,
}

#[derive(Default)]
pub struct Inner {
    pub quirks: Quirks,
    pub runs: Vec<Run>,
    /// Each one's tenant and messages.
    /// Deleted from its database. They stay in memory, and the next run to end saves them again.
    deleted: HashSet<String>,
    pub conversations: HashMap<String, (String, Vec<Value>)>,
    pub calls: Vec<String>,
    pub refused: Vec<String>,
    servers: HashMap<String, String>,
}

#[derive(Clone)]
pub struct Harness {
    pub url: String,
    model_url: String,
    client: reqwest::Client,
    inner: Arc<Mutex<Inner>>,
}

impl Harness {
    pub async fn start(model_url: &str) -> Self {
        let mut harness =
            Self { url: String::new(), model_url: model_url.into(), client: client(), inner: Arc::default() };
        let routes = Router::new()
            .route("/v1/runs", post(start_run).get(list_runs))
            .route("/v1/runs/{id}", get(run_record))
            .route("/v1/runs/{id}/events", get(events))
            .route("/v1/runs/{id}/cancel", post(cancel))
            .route("/v1/conversations/{id}/messages", get(messages))
            .route("/v1/conversations/{id}", delete(delete_conversation))
            .layer(middleware::from_fn_with_state(harness.clone(), admit))
            .route("/healthz", get(async || Json(json!({ "status": "ok" }))));
        harness.url = serve(routes.with_state(harness.clone())).await;
        harness
    }

    /// The conversations in its database.
    pub fn stored(&self) -> String {
        let inner = self.lock();
        json!(Vec::from_iter(inner.conversations.iter().filter(|(id, _)| !inner.deleted.contains(*id))))
            .to_string()
    }

    pub fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap()
    }

    pub fn runs(&self) -> Vec<Run> {
        self.lock().runs.clone()
    }

    /// Waits for the `nth` run, counting from 1, to have `status`.
    pub async fn run_is(&self, nth: usize, status: &str) -> Run {
        until(&format!("run {nth} to be {status}"), || {
            self.lock().runs.get(nth - 1).filter(|run| run.status == status).cloned()
        })
        .await
    }

    /// Runs in flight are forgotten, and their stored status stays as it was.
    pub fn restart(&self) {
        let mut inner = self.lock();
        inner.servers.clear();
        for run in &mut inner.runs {
            run.is_in_memory = false;
            run.cancel.cancel();
        }
    }

    fn emit(&self, index: usize, kind: &str, step: u64, mut payload: Value) {
        let run = &mut self.lock().runs[index];
        let common =
            json!({ "conversation_id": run.request["conversation_id"], "schema_version": "1", "step": step });
        payload.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        let id = format!("{}:{}", run.id, run.events.len());
        run.events.push(json!({ "id": id, "run_id": run.id, "type": kind, "timestamp": run.created_at, "payload": payload }));
    }

    async fn work(self, index: usize) {
        until("the run's turn", || (!self.lock().quirks.keeps_runs_queued).then_some(())).await;
        self.lock().runs[index].status = "running";
        let run = self.lock().runs[index].clone();
        self.emit(index, "run.started", 0, json!({ "prompt": run.request["prompt"] }));
        let mut steps = 0;
        let ended = run.cancel.run_until_cancelled(self.converse(index, &run.request, &mut steps)).await;
        if !self.lock().runs[index].is_in_memory {
            return;
        }
        if let Some(name) = run.request["mcp_servers"][0]["name"].as_str() {
            self.lock().servers.remove(name);
        }
        let (status, mut payload) = ended.unwrap_or(("cancelled", json!({})));
        let last_turn_tokens = self.lock().runs[index].last_prompt_bytes / 4;
        payload["usage_totals"] = json!({ "prompt_tokens_total": steps * 1000, "completion_tokens_total": steps * 100, "last_turn_tokens": last_turn_tokens });
        self.emit(index, &format!("run.{status}"), steps, payload);
        self.lock().runs[index].status = status;
    }

    async fn converse(&self, index: usize, request: &Value, steps: &mut u64) -> (&'static str, Value) {
        let asks = self.lock().quirks.asks.take();
        if let Some(event) = asks {
            self.lock().runs[index].status =
                if event == "run.waiting_for_user" { "waiting_for_user" } else { "waiting_for_approval" };
            self.emit(index, event, 1, json!({ "call_id": "k1" }));
            return std::future::pending().await;
        }
        let tools = self.discover(request).await;
        let conversation = request["conversation_id"].as_str().unwrap();
        let mut history = self.lock().conversations[conversation].1.clone();
        history.push(json!({ "role": "user", "content": request["prompt"] }));
        for step in 1..=request["max_steps"].as_u64().filter(|most| *most > 0).unwrap_or(8) {
            let (text, calls) = match self.ask_model(index, step, request, &history, &tools).await {
                Ok(reply) => reply,
                Err(error) => {
                    return ("failed", json!({ "error": format!("provider completion failed: {error}") }));
                }
            };
            *steps = step;
            self.emit(index, "usage.delta", step, json!({ "cumulative_usage": { "prompt_tokens": step * 1000, "completion_tokens": step * 100 } }));
            if calls.is_empty() {
                history.push(json!({ "role": "assistant", "content": text }));
                self.lock().conversations.get_mut(conversation).unwrap().1 = history;
                self.lock().deleted.remove(conversation);
                return ("completed", json!({ "output": text }));
            }
            history.push(json!({ "role": "assistant", "tool_calls": calls }));
            for call in calls {
                let output = self.call_tool(request, &call).await;
                self.emit(
                    index,
                    "tool.call.completed",
                    step,
                    json!({ "call_id": call["id"], "tool": call["name"], "output": output }),
                );
                history.push(json!({ "role": "tool", "name": call["name"], "tool_call_id": call["id"], "content": output }));
            }
        }
        ("failed", json!({ "error": "max steps (8) reached", "reason": "max_steps_reached" }))
    }

    /// A failure is only logged there: the run goes on without the tools.
    async fn discover(&self, request: &Value) -> Vec<Value> {
        let (Some(name), Some(url)) =
            (request["mcp_servers"][0]["name"].as_str(), request["mcp_servers"][0]["url"].as_str())
        else {
            return Vec::new();
        };
        if self.lock().servers.entry(name.into()).or_insert(url.into()) != url {
            return Vec::new();
        }
        let hello = json!({ "capabilities": {}, "clientInfo": { "name": "go-agent-harness", "version": "1.0" }, "protocolVersion": "2025-11-25" });
        if mcp::post(&self.client, url, &[], "initialize", hello).await.0 != 200 {
            return Vec::new();
        }
        let listed = mcp::post(&self.client, url, &[], "tools/list", Value::Null).await.1;
        let tools = listed["result"]["tools"].as_array().into_iter().flatten().map(|tool| {
            let name = format!("mcp_{name}_{}", tool["name"].as_str().unwrap());
            json!({ "type": "function", "function": { "name": name, "description": tool["description"], "parameters": tool["inputSchema"] } })
        });
        tools
            .filter(|tool| request["allowed_tools"].as_array().unwrap().contains(&tool["function"]["name"]))
            .collect()
    }

    async fn call_tool(&self, request: &Value, call: &Value) -> String {
        let server = request["mcp_servers"][0]["name"].as_str().unwrap_or_default();
        let url = self
            .lock()
            .servers
            .get(server)
            .cloned()
            .filter(|_| request["allowed_tools"].as_array().unwrap().contains(&call["name"]));
        let (Some(url), Some(name)) =
            (url, call["name"].as_str().unwrap().strip_prefix(&format!("mcp_{server}_")))
        else {
            return json!({ "error": "no such tool is allowed" }).to_string();
        };
        let arguments: Value = serde_json::from_str(call["arguments"].as_str().unwrap()).unwrap();
        let (status, answer) =
            mcp::post(&self.client, &url, &[], "tools/call", json!({ "name": name, "arguments": arguments }))
                .await;
        match answer["result"]["content"][0]["text"].as_str() {
            None => json!({ "error": format!("mcp request failed: HTTP {status}") }).to_string(),
            Some(text) if answer["result"]["isError"] == true => {
                json!({ "error": format!("mcp tool error: {text}") }).to_string()
            }
            Some(text) => text.into(),
        }
    }

    async fn ask_model(
        &self,
        index: usize,
        step: u64,
        request: &Value,
        history: &[Value],
        tools: &[Value],
    ) -> Result<(String, Vec<Value>), String> {
        let mut messages =
            [&[json!({ "role": "system", "content": request["system_prompt"] })], history].concat();
        for call in
            messages.iter_mut().filter_map(|message| message.get_mut("tool_calls")?.as_array_mut()).flatten()
        {
            *call = json!({ "id": call["id"], "type": "function", "function": { "name": call["name"], "arguments": call["arguments"] } });
        }
        let body = json!({ "model": request["model"], "stream": true, "messages": messages, "tools": tools });
        self.lock().runs[index].last_prompt_bytes = body.to_string().len();
        let response = self
            .client
            .post(format!("{}/chat/completions", self.model_url))
            .bearer_auth(MODEL_KEY)
            .json(&body)
            .send()
            .await
            .unwrap();
        if !response.status().is_success() {
            return Err(format!(
                "openai request failed ({}): {}",
                response.status().as_u16(),
                response.text().await.unwrap()
            ));
        }
        let (mut text, mut calls) = (String::new(), Vec::new());
        let mut frames =
            std::pin::pin!(appliance::http::events(response, usize::MAX, Duration::from_secs(600)));
        while let Some(frame) = frames.next().await {
            let frame: Value = serde_json::from_str(&frame.unwrap().data.unwrap()).unwrap_or_default();
            let delta = &frame["choices"][0]["delta"];
            if let Some(content) = delta["content"].as_str() {
                text.push_str(content);
                self.emit(index, "assistant.message.delta", step, json!({ "content": content }));
            }
            let made = delta["tool_calls"].as_array().into_iter().flatten();
            calls.extend(made.map(|call| json!({ "id": call["id"], "name": call["function"]["name"], "arguments": call["function"]["arguments"] })));
        }
        Ok((text, calls))
    }

    fn find(&self, id: &str) -> Option<Run> {
        self.lock().runs.iter().find(|run| run.id == id).cloned()
    }
}

impl Run {
    pub fn tools_url(&self) -> &str {
        self.request["mcp_servers"][0]["url"].as_str().unwrap()
    }

    fn has_ended(&self) -> bool {
        matches!(self.status, "completed" | "failed" | "cancelled")
    }

    fn record(&self) -> Value {
        let last =
            self.events.last().filter(|_| self.has_ended()).map_or(&Value::Null, |event| &event["payload"]);
        let totals = if self.is_in_memory { &last["usage_totals"] } else { &Value::Null };
        json!({ "id": self.id, "status": self.status, "prompt": self.request["prompt"], "created_at": self.created_at,
                "output": last["output"], "error": last["error"], "usage_totals": totals })
    }
}

fn error(status: u16, code: &str, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({ "error": { "code": code, "message": message } })))
        .into_response()
}

async fn admit(State(harness): State<Harness>, request: Request, next: Next) -> Response {
    harness.lock().calls.push(format!("{} {}", request.method(), request.uri()));
    let given = request.headers().get("authorization").map(|value| value.to_str().unwrap().to_owned());
    if harness.lock().quirks.is_down {
        return error(503, "timeout", "request timed out");
    }
    if harness.lock().quirks.key.is_some_and(|key| given != Some(format!("Bearer {key}"))) {
        return error(401, "unauthorized", "invalid API key");
    }
    next.run(request).await
}

async fn start_run(State(harness): State<Harness>, Json(request): Json<Value>) -> Response {
    let mut inner = harness.lock();
    let tools = request["allowed_tools"].as_array().map_or(&[][..], Vec::as_slice);
    let is_blank = |field: &str| request[field].as_str().is_none_or(|text| text.trim().is_empty());
    let faults = [
        (is_blank("prompt"), "prompt is required"),
        (is_blank("system_prompt"), "a blank system prompt brings back the coding agent"),
        (tools.is_empty(), "an empty allowed_tools grants a shell"),
        (
            tools.iter().any(|tool| tool.as_str().unwrap().len() > 64),
            "a tool's name is at most 64 characters",
        ),
        (inner.quirks.key.is_some() && !is_blank("tenant_id"), "tenant_id does not match the key's tenant"),
    ];
    if let Some((_, fault)) = faults.iter().find(|(is_wrong, _)| *is_wrong) {
        inner.refused.push(fault.to_string());
        return error(400, "invalid_request", fault);
    }
    let tenant = request["tenant_id"].as_str().unwrap_or("default");
    if inner
        .conversations
        .entry(request["conversation_id"].as_str().unwrap().into())
        .or_insert((tenant.into(), Vec::new()))
        .0
        != tenant
    {
        return error(400, "invalid_request", "conversation access denied");
    }
    let (id, created_at) = (format!("run_{}", uuid::Uuid::new_v4()), jiff::Timestamp::now().to_string());
    let (subscribers, events, cancel) = Default::default();
    inner.runs.push(Run {
        id: id.clone(),
        request,
        status: "queued",
        subscribers,
        created_at,
        events,
        cancel,
        is_in_memory: true,
        last_prompt_bytes: 0,
    });
    tokio::spawn(harness.clone().work(inner.runs.len() - 1));
    if std::mem::take(&mut inner.quirks.loses_answer) {
        return Body::from_stream(futures_util::stream::iter([Err::<String, _>("gone")])).into_response();
    }
    (StatusCode::ACCEPTED, Json(json!({ "run_id": id, "status": "queued" }))).into_response()
}

async fn list_runs(State(harness): State<Harness>, uri: Uri) -> Response {
    if harness.lock().quirks.has_no_run_store {
        return error(501, "not_implemented", "run persistence is not configured");
    }
    let conversation = uri.query().unwrap().strip_prefix("conversation_id=").unwrap();
    let runs: Vec<Value> = harness
        .runs()
        .iter()
        .rev()
        .filter(|run| run.request["conversation_id"] == conversation)
        .map(Run::record)
        .collect();
    Json(json!({ "runs": runs })).into_response()
}

async fn run_record(State(harness): State<Harness>, Path(id): Path<String>) -> Response {
    harness
        .find(&id)
        .map_or_else(|| error(404, "not_found", "run not found"), |run| Json(run.record()).into_response())
}

async fn cancel(State(harness): State<Harness>, Path(id): Path<String>) -> Response {
    let Some(run) = harness.find(&id).filter(|run| run.is_in_memory) else {
        return error(404, "not_found", "run not found");
    };
    if run.status != "queued" {
        run.cancel.cancel();
    }
    Json(json!({ "status": "cancelling" })).into_response()
}

async fn delete_conversation(State(harness): State<Harness>, Path(id): Path<String>) -> Json<Value> {
    harness.lock().deleted.insert(id);
    Json(json!({ "deleted": true }))
}

async fn messages(State(harness): State<Harness>, Path(id): Path<String>) -> Response {
    match harness.lock().conversations.get(&id).filter(|(_, messages)| !messages.is_empty()) {
        Some((_, messages)) => Json(json!({ "messages": messages })).into_response(),
        None => error(404, "not_found", "conversation not found"),
    }
}

async fn events(State(harness): State<Harness>, Path(id): Path<String>, headers: HeaderMap) -> Response {
    let Some(index) = harness.runs().iter().position(|run| run.id == id && run.is_in_memory) else {
        return error(404, "not_found", "run not found");
    };
    let resumed = headers.get("last-event-id").map(|value| value.to_str().unwrap().to_owned());
    let first = resumed
        .as_ref()
        .and_then(|last| last.strip_prefix(&format!("{id}:"))?.parse::<usize>().ok())
        .map_or(0, |last| last + 1);
    let (drops, cut_at) = {
        let Inner { runs, quirks, .. } = &mut *harness.lock();
        runs[index].subscribers.push(resumed);
        let is_lossy = runs[index].subscribers.len() == 1 || quirks.drops_for_everyone;
        (
            if is_lossy { quirks.drops.clone() } else { Vec::new() },
            quirks.cuts_after.map(|count| first + count),
        )
    };
    let frames = futures_util::stream::unfold(Some(first), move |mut next| {
        let (harness, drops) = (harness.clone(), drops.clone());
        async move {
            loop {
                let number =
                    next.filter(|number| Some(*number) != cut_at && harness.lock().runs[index].is_in_memory)?;
                let Some(event) = harness.lock().runs[index].events.get(number).cloned() else {
                    tokio::time::sleep(Duration::from_millis(3)).await;
                    continue;
                };
                let kind = event["type"].as_str().unwrap();
                next = Some(number + 1);
                if !drops.contains(&kind) {
                    let frame = format!(
                        "id: {}\nretry: 3000\nevent: {kind}\ndata: {event}\n\n: ping\n\n",
                        event["id"].as_str().unwrap()
                    );
                    return Some((
                        Ok::<_, std::io::Error>(frame),
                        next.filter(|_| !matches!(kind, "run.completed" | "run.failed" | "run.cancelled")),
                    ));
                }
            }
        }
    });
    let (first, rest) = frames.fuse().boxed().into_future().await;
    let frames = futures_util::stream::iter(first).chain(rest);
    ([("content-type", "text/event-stream")], Body::from_stream(frames)).into_response()
}
