//! The model: the built-in tool loop or harnessd, and the history that they read.

mod backend;
mod builtin;
mod compaction;
mod error;
pub mod forgetting;
mod guide;
pub mod harness;
pub mod history;
mod message;
mod provider;
pub mod tools;
mod usage;
mod voice;
pub mod window;
mod work;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use tokio::sync::Semaphore;

use crate::config::Settings;
use crate::health::{Health, State};
use crate::store::Store;

use backend::Backend;
pub use backend::Turn;
pub use builtin::call_start;
pub use error::ModelError;
pub use guide::{Guide, Prompter};
use history::Exchange;
pub use message::{Function, Message, tokens};
pub use usage::{Meter, Usage};
pub use window::Compaction;
pub use work::{Answer, CallContext, Host, NoTools, Progress, Task};

/// This many refused requests in a row mean that the model is down, whatever reason each gave.
const MAX_REFUSALS: u32 = 3;

pub struct Engine {
    store: Store,
    health: Health,
    client: reqwest::Client,
    built_in: builtin::BuiltIn,
    harness: harness::Harness,
    /// How many calls in a row have been refused.
    refusals: AtomicU32,
}

/// The names of the models that the provider offers.
pub async fn models(client: &reqwest::Client, settings: &Settings) -> Result<Vec<String>, ModelError> {
    provider::Provider::new(client.clone(), Arc::new(Semaphore::new(1))).models(&settings.model).await
}

impl Engine {
    pub fn new(store: Store, client: reqwest::Client, health: Health, settings: &Settings) -> Self {
        // Model calls in flight, first come first served. A member has one turn at a time, so no one can crowd it.
        let slots = Arc::new(Semaphore::new(settings.model.concurrency.get().into()));
        Self {
            store,
            health,
            built_in: builtin::BuiltIn::new(client.clone(), slots.clone()),
            harness: harness::Harness::new(client.clone(), slots),
            client,
            refusals: AtomicU32::new(0),
        }
    }

    fn backend(&self, settings: &Settings) -> &dyn Backend {
        if Self::is_remote(settings) { &self.harness } else { &self.built_in }
    }

    pub fn is_configured(settings: &Settings) -> bool {
        settings.model.url.is_some() || settings.harness.url.is_some()
    }

    /// The longest name that a host's tool may have. Providers take 64 characters, and harnessd adds a prefix.
    pub fn tool_name_limit(settings: &Settings) -> usize {
        64 - settings.harness.url.as_ref().map_or(0, |_| harness::PREFIX_CHARS)
    }

    /// Answers a member, carrying on from `progress` and adding to it.
    pub async fn answer(
        &self,
        context: CallContext<'_>,
        turn: Turn<'_>,
        progress: &mut Progress,
    ) -> Result<Answer, ModelError> {
        self.noting_health(self.backend(context.settings).answer(&self.store, context, turn, progress).await)
    }

    /// Has a summary, notes or a judgment written.
    pub async fn complete(
        &self,
        context: CallContext<'_>,
        task: Task<'_>,
        progress: &mut Progress,
    ) -> Result<String, ModelError> {
        self.noting_health(self.backend(context.settings).complete(context, task, progress).await)
    }

    /// Compacts a member's thread, and returns how many exchanges became notes.
    pub async fn compact(&self, context: CallContext<'_>, plan: Compaction) -> Result<usize, ModelError> {
        let compacted = compaction::compact(&self.store, self.backend(context.settings), context, plan).await;
        compacted.inspect_err(|fault| self.note_fault(fault))
    }

    /// The member's last 50 messages.
    pub async fn recent(&self, context: CallContext<'_>) -> Result<Vec<Exchange>, ModelError> {
        let member = context.member;
        let (thread, ours) = self
            .store
            .read(move |db| Ok((history::start(db, member)?, history::recent(db, member)?)))
            .await?;
        let theirs =
            self.backend(context.settings).recent(context, thread.remote.conversation.as_deref()).await?;
        // harnessd has fewer after `/new`, a compaction, or a restart without its conversation store.
        if theirs.len() < ours.len() {
            return Ok(ours);
        }
        // Only our copy says whom an exchange is about.
        let ours_of = |theirs: &Exchange| {
            ours.iter().find(|ours| theirs.asked.ends_with(&ours.asked) && !ours.about.is_empty())
        };
        Ok(theirs.into_iter().map(|theirs| ours_of(&theirs).cloned().unwrap_or(theirs)).collect())
    }

    /// Whether turns run at harnessd, which calls the tools over MCP and keeps its own copy of each conversation.
    pub fn is_remote(settings: &Settings) -> bool {
        settings.harness.url.is_some()
    }

    /// Deletes a conversation at harnessd. It fails while that is not the engine.
    pub async fn delete_remote(&self, settings: &Settings, conversation: &str) -> Result<(), ModelError> {
        self.backend(settings).forget(settings, conversation).await
    }

    /// Stops a turn's run at harnessd, if it has one.
    pub async fn abandon(&self, settings: &Settings, progress: &Progress) {
        self.backend(settings).abandon(settings, progress).await;
    }

    /// The most tokens in a prompt: `model.context_tokens`, or less if a local server says that it holds less.
    pub async fn prompt_tokens(&self, settings: &Settings) -> Result<usize, ModelError> {
        self.backend(settings).prompt_tokens(settings).await.inspect_err(|fault| self.note_fault(fault))
    }

    /// Whether the next turn should come with a [`Guide`], by `model.mode`.
    pub async fn is_guided(&self, settings: &Settings) -> Result<bool, ModelError> {
        self.backend(settings).is_guided(settings).await.inspect_err(|fault| self.note_fault(fault))
    }

    /// Tells `model.mode = "auto"` whether a turn without a guide had to be corrected.
    pub fn note_honesty(&self, settings: &Settings, has_invented: bool) {
        self.backend(settings).note_honesty(settings, has_invented);
    }

    fn noting_health<T>(&self, result: Result<T, ModelError>) -> Result<T, ModelError> {
        match &result {
            Ok(_) => {
                self.refusals.store(0, Ordering::Relaxed);
                self.health.set("model", State::Ok);
            }
            Err(fault) => self.note_fault(fault),
        }
        result
    }

    fn note_fault(&self, fault: &ModelError) {
        let is_down = match fault {
            ModelError::Outage { .. }
            | ModelError::Misconfigured(_)
            | ModelError::Garbled(_)
            | ModelError::Empty => true,
            // One may be about its own request. Providers also word an empty balance or a closed account this way.
            ModelError::Rejected(_) | ModelError::TimedOut => {
                self.refusals.fetch_add(1, Ordering::Relaxed) >= MAX_REFUSALS - 1
            }
            ModelError::TooLong
            | ModelError::Looped
            | ModelError::NotOurs
            | ModelError::OverLimit(_)
            | ModelError::ShutOut
            | ModelError::Recalled
            | ModelError::Local(_) => false,
        };
        if is_down {
            self.health.set("model", State::Down);
        }
    }
}
