//! The model: a tool-calling loop over an OpenAI-compatible API, and the history that it reads.

mod builtin;
mod compaction;
mod completion;
mod context_tools;
mod dialect;
mod fault;
pub mod history;
mod message;
mod provider;
pub mod tools;
pub mod window;

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Settings;
use crate::health::Health;
use crate::store::Store;

pub use compaction::{Compaction, transcript};
pub use fault::Fault;
pub use message::{Message, ToolCall};
use tools::Tool;

/// What a turn needs from the layer above: its tools, a place to keep progress, and an audience.
#[async_trait]
pub trait Host: Send + Sync {
    fn tools(&self) -> &[Tool];

    /// Runs a tool and returns what the model should read. A wrong call is a result, not an error.
    /// Calling again with the same arguments in the same turn must have no second effect.
    async fn call(&self, name: &str, arguments: &str) -> Result<String>;

    /// Stores `progress` durably, to be handed back if the turn is run again.
    async fn checkpoint(&self, progress: &Progress) -> Result<()>;

    /// The reply so far.
    fn show(&self, draft: &str);
}

/// How far a turn has come.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Progress {
    /// The tool calls made so far, each followed by its results.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    work: Vec<Message>,
}

impl Progress {
    pub fn is_started(&self) -> bool {
        !self.work.is_empty()
    }

    /// Ends the turn with `answer`.
    pub fn conclude(&mut self, asked: &str, answer: String) -> history::Exchange {
        history::Exchange {
            asked: asked.into(),
            work: std::mem::take(&mut self.work),
            answer,
            ..Default::default()
        }
    }
}

pub struct Turn<'a> {
    pub member: i64,
    pub system: &'a str,
    pub asked: &'a str,
    pub thread: history::Thread,
}

pub struct Answer {
    pub exchange: history::Exchange,
    /// Set when the history has outgrown its room.
    pub compaction: Option<Compaction>,
}

/// A single request with no tools and no history.
pub struct Task<'a> {
    pub instructions: &'a str,
    pub input: &'a str,
    /// The JSON Schema that the reply should follow.
    pub schema: Option<&'a Value>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub prompt_tokens: u32,
    pub completion_tokens: u32,
}

/// Adds up the tokens that a piece of work spends, whether or not it succeeds.
#[derive(Default)]
pub struct Meter(Mutex<Usage>);

impl Meter {
    pub fn total(&self) -> Usage {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, usage: Usage) {
        let mut total = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        total.prompt_tokens = total.prompt_tokens.saturating_add(usage.prompt_tokens);
        total.completion_tokens = total.completion_tokens.saturating_add(usage.completion_tokens);
    }
}

pub struct Engine {
    store: Store,
    provider: provider::Provider,
}

impl Engine {
    pub fn new(store: Store, client: reqwest::Client, health: Health, settings: &Settings) -> Self {
        Self { store, provider: provider::Provider::new(client, health, &settings.model) }
    }

    pub fn is_configured(settings: &Settings) -> bool {
        settings.model.url.is_some()
    }

    /// Answers a member, carrying on from `progress` and adding to it.
    pub async fn answer(
        &self,
        settings: &Settings,
        turn: Turn<'_>,
        progress: &mut Progress,
        host: &dyn Host,
        meter: &Meter,
    ) -> Result<Answer, Fault> {
        builtin::Run::new(self, &settings.model, turn, host, meter).finish(progress).await
    }

    pub async fn complete(
        &self,
        settings: &Settings,
        task: Task<'_>,
        meter: &Meter,
    ) -> Result<String, Fault> {
        self.provider.complete(&settings.model, &task, meter).await
    }
}
