//! One call to an OpenAI-compatible chat API. It never waits to try again: the job queue does that.

use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::Client;
use tokio::sync::Semaphore;

use super::answer::{self, ReadFrame};
use super::completion::Completion;
use super::dialect::{Api, Dialect};
use super::endpoint::Endpoint;
use super::request::Request;
use super::server::{Server, ServerCache};
use super::{chat_api, responses_api};
use crate::config::{Model, WebUrl};
use crate::engine::message::{Message, Role};
use crate::engine::{Meter, ModelError, Task};
use crate::text;

/// Summaries and judgments should vary little.
const TASK_TEMPERATURE: f32 = 0.2;

pub struct Provider {
    client: Client,
    server: ServerCache,
    slots: Arc<Semaphore>,
    /// What has been learned, and about which model: settings can change under us.
    learned: Mutex<(Option<WebUrl>, Option<String>, Dialect)>,
}

impl Provider {
    pub fn new(client: Client, slots: Arc<Semaphore>) -> Self {
        Self { client, server: ServerCache::default(), slots, learned: Mutex::default() }
    }

    /// The server behind `model.url`. It makes no chat call, but has Ollama load the model.
    pub async fn server(&self, model: &Model) -> Result<Server, ModelError> {
        self.server.get(self.endpoint(model), self.name(model)).await
    }

    /// Whether the provider has refused to take tools for this model.
    pub fn lacks_tools(&self, model: &Model) -> bool {
        self.with_dialect(model, |dialect| dialect.no_tools)
    }

    /// The names of the models on offer, in the provider's order.
    pub async fn models(&self, model: &Model) -> Result<Vec<String>, ModelError> {
        self.endpoint(model).models().await
    }

    pub async fn complete(
        &self,
        model: &Model,
        task: &Task<'_>,
        meter: &Meter,
    ) -> Result<String, ModelError> {
        let messages =
            || vec![Message::new(Role::System, task.instructions), Message::new(Role::User, task.input)];
        let request =
            Request { schema: task.schema, temperature: Some(TASK_TEMPERATURE), ..Request::plain(&messages) };
        self.chat(model, &request, meter, &|_| {})
            .await?
            .content
            .ok_or_else(|| ModelError::Garbled("it has no text".into()))
    }

    /// Streams one reply, passing the text so far to `show`.
    pub async fn chat(
        &self,
        model: &Model,
        request: &Request<'_>,
        meter: &Meter,
        show: &(dyn Fn(&str) + Sync),
    ) -> Result<Message, ModelError> {
        let _slot = self.slots.acquire().await.map_err(anyhow::Error::new)?;
        let result = self.ask(model, request, meter, show).await;
        if !request.is_suspect || !matches!(&result, Err(ModelError::Outage { status: Some(500), .. })) {
            return result;
        }
        // Some servers answer 500 to a request that they will never take. Waiting for that to
        // pass would hold up the member's line for an hour.
        let trivial = Request::plain(&|| vec![Message::new(Role::User, "Say OK.")]);
        if self.ask(model, &trivial, meter, &|_| {}).await.is_err() {
            return result;
        }
        self.ask(model, request, meter, show).await.map_err(|fault| match fault {
            ModelError::Outage { status: Some(500), reason, .. } => ModelError::Rejected(reason),
            other => other,
        })
    }

    async fn ask(
        &self,
        model: &Model,
        request: &Request<'_>,
        meter: &Meter,
        show: &(dyn Fn(&str) + Sync),
    ) -> Result<Message, ModelError> {
        // Each round gives up one thing for good, so this ends.
        loop {
            let name = self.name(model).await?;
            let dialect = self.with_dialect(model, |dialect| dialect.clone());
            let (options, endpoint) = (dialect.options(model, request), self.endpoint(model));
            let (path, body, read_frame): (_, _, ReadFrame) = match dialect.api {
                Api::Chat | Api::ChatWithoutReasoning => (
                    chat_api::PATH,
                    chat_api::body(&dialect, &name, &options, (request.messages)()),
                    chat_api::read,
                ),
                Api::Responses => (
                    responses_api::PATH,
                    responses_api::body(&dialect, &name, &options, (request.messages)()),
                    responses_api::read,
                ),
            };
            let mut body = body.map_err(anyhow::Error::new)?;
            // The client holds it until the model answers.
            body.shrink_to_fit();
            let request_bytes = body.len();
            let complaint = match endpoint.post(path, body).await? {
                Ok(response) => {
                    let mut completion = Completion::new(dialect.opens_thinking);
                    let read =
                        answer::read(response, endpoint.silence(), read_frame, &mut completion, show).await;
                    if matches!(read, Ok(None)) || !completion.visible().is_empty() {
                        meter.add(completion.usage(request_bytes));
                    }
                    if completion.began_in_thought() {
                        self.with_dialect(model, |dialect| dialect.opens_thinking = true);
                    }
                    let has_own_limit = request.max_reply_tokens.is_some() && !dialect.reasons_at_length;
                    match read? {
                        None if has_own_limit && completion.ran_out_in_thought() => {
                            self.with_dialect(model, |dialect| dialect.reasons_at_length = true);
                            continue;
                        }
                        None => return completion.into_message(),
                        Some(complaint) => complaint,
                    }
                }
                Err(complaint) => complaint,
            };
            let Some(change) = self.with_dialect(model, |known| known.learn(&dialect, &options, &complaint))
            else {
                let messages = (request.messages)();
                let private =
                    messages.iter().filter(|message| message.role != Role::System).map(Message::text);
                return Err(complaint.into_fault(model, &private.collect::<Vec<_>>()));
            };
            tracing::warn!("the provider rejected part of the request; from now on {change}");
        }
    }

    /// A server with a single model, such as llama.cpp, needs no `model.name`.
    async fn name(&self, model: &Model) -> Result<String, ModelError> {
        let found = || self.with_dialect(model, |dialect| dialect.found_name.clone());
        if let Some(name) = model.name.clone().or_else(found) {
            return Ok(name);
        }
        let names = self.models(model).await?;
        match &names[..] {
            [only] => Ok(self.with_dialect(model, |dialect| dialect.found_name.insert(only.clone()).clone())),
            _ => Err(ModelError::Misconfigured(format!(
                "set model.name; the provider offers [{}]",
                text::clip(&names.join(", "), 300)
            ))),
        }
    }

    fn endpoint<'a>(&'a self, model: &'a Model) -> Endpoint<'a> {
        Endpoint { client: &self.client, model }
    }

    fn with_dialect<T>(&self, model: &Model, use_it: impl FnOnce(&mut Dialect) -> T) -> T {
        let mut learned = self.learned.lock();
        if learned.0 != model.url || learned.1 != model.name {
            *learned = (model.url.clone(), model.name.clone(), Dialect::default());
        }
        use_it(&mut learned.2)
    }
}
