//! One call to an OpenAI-compatible chat API. It never waits to try again: the job queue does that.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use parking_lot::Mutex;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method, Response};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::completion::{Completion, Frame};
use super::dialect::Dialect;
use super::server::ServerCache;
use crate::config::{Model, WebUrl};
use crate::engine::fault::Complaint;
use crate::engine::message::{Message, Role};
use crate::engine::tools::Tool;
use crate::engine::{Fault, Meter, Task};
use crate::{http, text};

/// A stream spends a few hundred bytes on each token.
const ANSWER_BYTES: usize = 16 << 20;
const ERROR_BYTES: usize = 256 << 10;
/// Summaries and judgments should vary little.
const TASK_TEMPERATURE: f32 = 0.2;

pub struct Request<'a> {
    /// Made when needed, so that no second copy is held while the model thinks.
    pub messages: &'a (dyn Fn() -> Vec<Message> + Sync),
    pub tools: &'a [&'a Tool],
    pub may_call: bool,
    pub schema: Option<&'a Value>,
    /// Left out for a model that takes only its own.
    pub temperature: Option<f32>,
    /// A lower limit than `model.reply_tokens`.
    pub max_reply_tokens: Option<u32>,
    /// It has failed before, so a 500 may be about this request rather than an outage.
    pub is_suspect: bool,
}

pub struct Provider {
    pub(super) client: Client,
    pub(super) server: ServerCache,
    slots: Arc<Semaphore>,
    /// What has been learned, and about which model: settings can change under us.
    learned: Mutex<(Option<WebUrl>, Option<String>, Dialect)>,
}

impl Provider {
    pub fn new(client: Client, slots: Arc<Semaphore>) -> Self {
        Self { client, server: ServerCache::default(), slots, learned: Mutex::default() }
    }

    pub async fn complete(&self, model: &Model, task: &Task<'_>, meter: &Meter) -> Result<String, Fault> {
        let messages =
            || vec![Message::new(Role::System, task.instructions), Message::new(Role::User, task.input)];
        let request = Request {
            messages: &messages,
            tools: &[],
            may_call: true,
            schema: task.schema,
            temperature: Some(TASK_TEMPERATURE),
            max_reply_tokens: None,
            is_suspect: false,
        };
        self.chat(model, &request, meter, &|_| {})
            .await?
            .content
            .ok_or_else(|| Fault::Garbled("it has no text".into()))
    }

    /// Streams one reply, passing the text so far to `show`.
    pub async fn chat(
        &self,
        model: &Model,
        request: &Request<'_>,
        meter: &Meter,
        show: &(dyn Fn(&str) + Sync),
    ) -> Result<Message, Fault> {
        let _slot = self.slots.acquire().await.map_err(anyhow::Error::new)?;
        let result = self.ask(model, request, meter, show).await;
        if !request.is_suspect || !matches!(&result, Err(Fault::Outage { status: Some(500), .. })) {
            return result;
        }
        // Some servers answer 500 to a request that they will never take. Waiting for that to
        // pass would hold up the member's line for an hour.
        let trivial = Request {
            messages: &|| vec![Message::new(Role::User, "Say OK.")],
            tools: &[],
            may_call: true,
            schema: None,
            temperature: None,
            max_reply_tokens: None,
            is_suspect: false,
        };
        if self.ask(model, &trivial, meter, &|_| {}).await.is_err() {
            return result;
        }
        self.ask(model, request, meter, show).await.map_err(|fault| match fault {
            Fault::Outage { status: Some(500), reason, .. } => Fault::Rejected(reason),
            other => other,
        })
    }

    async fn ask(
        &self,
        model: &Model,
        request: &Request<'_>,
        meter: &Meter,
        show: &(dyn Fn(&str) + Sync),
    ) -> Result<Message, Fault> {
        // Each round gives up one thing for good, so this ends.
        loop {
            let name = self.name(model).await?;
            let dialect = self.with_dialect(model, |dialect| dialect.clone());
            let mut body =
                dialect.body(&name, model.reply_tokens.get(), request).map_err(anyhow::Error::new)?;
            // The client holds it until the model answers.
            body.shrink_to_fit();
            let request_bytes = body.len();
            let complaint = match self.send(model, Method::POST, &["chat", "completions"], body).await? {
                Ok(response) => {
                    let mut completion = Completion::new(dialect.opens_thinking);
                    let read = read_answer(response, silence(model), &mut completion, show).await;
                    if matches!(read, Ok(None)) || !completion.visible().is_empty() {
                        meter.add(completion.usage(request_bytes));
                    }
                    if completion.began_in_thought() {
                        self.with_dialect(model, |dialect| dialect.opens_thinking = true);
                    }
                    match read? {
                        None => return completion.into_message(),
                        Some(complaint) => complaint,
                    }
                }
                Err(complaint) => complaint,
            };
            // Only its start: the rest may quote a member, whose words must not change a setting.
            let said = text::clip(&complaint.body, 500).to_lowercase();
            let is_about_form = matches!(complaint.status, 400 | 404 | 422 | 500 | 501);
            match self.with_dialect(model, |known| {
                is_about_form.then(|| known.learn(&dialect, request, &said)).flatten()
            }) {
                Some(change) => {
                    tracing::warn!("the provider rejected part of the request; from now on {change}")
                }
                None => {
                    let messages = (request.messages)();
                    let private =
                        messages.iter().filter(|message| message.role != Role::System).map(Message::text);
                    return Err(complaint.into_fault(model, &private.collect::<Vec<_>>()));
                }
            }
        }
    }

    /// A server with a single model, such as llama.cpp, needs no `model.name`.
    pub(super) async fn name(&self, model: &Model) -> Result<String, Fault> {
        let found = || self.with_dialect(model, |dialect| dialect.found_name.clone());
        if let Some(name) = model.name.clone().or_else(found) {
            return Ok(name);
        }
        let names = self.models(model).await?;
        match &names[..] {
            [only] => Ok(self.with_dialect(model, |dialect| dialect.found_name.insert(only.clone()).clone())),
            _ => Err(Fault::Misconfigured(format!(
                "set model.name; the provider offers [{}]",
                text::clip(&names.join(", "), 300)
            ))),
        }
    }

    /// The names of the models on offer, in the provider's order.
    pub async fn models(&self, model: &Model) -> Result<Vec<String>, Fault> {
        let response = self
            .send(model, Method::GET, &["models"], Vec::new())
            .await?
            .map_err(|complaint| complaint.into_fault(model, &[]))?;
        let body = http::body(response, ANSWER_BYTES, silence(model))
            .await
            .map_err(|error| Fault::outage(error.to_string()))?;
        let listing: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Some providers, such as Together, give the bare list.
        let entries = listing.get("data").unwrap_or(&listing).as_array().into_iter().flatten();
        Ok(entries.filter_map(|entry| entry["id"].as_str().map(Into::into)).collect())
    }

    /// Asks `prompt` with one tool on offer, and returns the reply without acting on it.
    pub async fn offer(&self, model: &Model, prompt: &str, tool: &Tool) -> Result<Message, Fault> {
        let messages = || vec![Message::new(Role::User, prompt)];
        let request = Request {
            messages: &messages,
            tools: &[tool],
            may_call: true,
            schema: None,
            temperature: None,
            max_reply_tokens: None,
            is_suspect: false,
        };
        self.chat(model, &request, &Meter::default(), &|_| {}).await
    }

    async fn send(
        &self,
        model: &Model,
        method: Method,
        path: &[&str],
        body: Vec<u8>,
    ) -> Result<Result<Response, Complaint>, Fault> {
        let base = model.url.as_ref().ok_or_else(|| Fault::Misconfigured("model.url is not set".into()))?;
        let mut request =
            self.client.request(method, base.join(path)).header(CONTENT_TYPE, "application/json").body(body);
        if let Some(key) = &model.key {
            request = request.bearer_auth(key.expose());
        }
        let response = match tokio::time::timeout(silence(model), request.send()).await {
            Ok(sent) => sent.map_err(|error| Fault::outage(format!("{base}: {}", http::describe(error))))?,
            Err(_) => {
                return Err(Fault::outage(format!("{base} gave no answer in {} s", model.silence_seconds)));
            }
        };
        if response.status().is_success() {
            return Ok(Ok(response));
        }
        let (status, retry_after) = (response.status().as_u16(), http::retry_after(&response));
        let body = http::body(response, ERROR_BYTES, silence(model)).await.unwrap_or_default();
        Ok(Err(Complaint { status, body: String::from_utf8_lossy(&body).into(), retry_after }))
    }

    fn with_dialect<T>(&self, model: &Model, use_it: impl FnOnce(&mut Dialect) -> T) -> T {
        let mut learned = self.learned.lock();
        if learned.0 != model.url || learned.1 != model.name {
            *learned = (model.url.clone(), model.name.clone(), Dialect::default());
        }
        use_it(&mut learned.2)
    }
}

/// Reads a 200 answer into `completion`. Some providers put their errors in one.
async fn read_answer(
    response: Response,
    silence: Duration,
    completion: &mut Completion,
    show: &(dyn Fn(&str) + Sync),
) -> Result<Option<Complaint>, Fault> {
    let broken = |error: anyhow::Error| Fault::outage(error.to_string());
    let content_type = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
        .to_lowercase();
    if !content_type.contains("event-stream") {
        let body = http::body(response, ANSWER_BYTES, silence).await.map_err(broken)?;
        let not_json = |_| {
            Fault::Garbled(format!(
                "it is {}, not a chat completion; check model.url, which usually ends in /v1",
                text::clip(&content_type, 60)
            ))
        };
        return Ok(take(serde_json::from_slice(&body).map_err(not_json)?, completion));
    }

    let mut events = pin!(http::events(response, ANSWER_BYTES, silence));
    let mut done = false;
    loop {
        // Reading on to the end frees the connection for the next call, but is not worth a wait.
        let event = if done {
            tokio::time::timeout(Duration::from_millis(50), events.next()).await.ok().flatten()
        } else {
            events.next().await
        };
        let data = match event {
            Some(Ok(event)) => event.data.unwrap_or_default(),
            _ if done || completion.has_ended() => return Ok(None),
            Some(Err(error)) => return Err(broken(error)),
            None => return Err(Fault::outage("the stream ended in mid-reply")),
        };
        done |= data.trim() == "[DONE]";
        if done || data.trim().is_empty() {
            continue;
        }
        // The parser's own message may quote the reply.
        let frame = serde_json::from_str(&data)
            .map_err(|_| Fault::Garbled("its stream holds something other than chat chunks".into()))?;
        if let Some(complaint) = take(frame, completion) {
            return Ok(Some(complaint));
        }
        show(completion.visible());
    }
}

fn take(mut frame: Frame, completion: &mut Completion) -> Option<Complaint> {
    let Some(error) = frame.error.take() else {
        completion.add(frame);
        return None;
    };
    let status = error["code"]
        .as_u64()
        .and_then(|code| u16::try_from(code).ok())
        .filter(|code| (400..600).contains(code));
    Some(Complaint { status: status.unwrap_or(502), body: error.to_string(), retry_after: None })
}

pub(super) fn silence(model: &Model) -> Duration {
    Duration::from_secs(model.silence_seconds.get().into())
}
