//! The model: the built-in tool loop or harnessd, and the history that they read.

mod builtin;
mod compaction;
mod fault;
pub mod forgetting;
pub mod harness;
pub mod history;
mod message;
mod provider;
pub mod tools;
mod voice;
pub mod window;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use crate::assets;
use crate::config::Settings;
use crate::health::{Health, State};
use crate::store::{Store, Tx};

pub use builtin::{Guide, Prompter, call_start};
pub use compaction::Compaction;
pub use fault::Fault;
use history::{Exchange, Remote, Thread};
pub use message::{Function, Message, tokens};
use tools::Tool;

/// This many refused requests in a row mean that the model is down, whatever reason each gave.
const MAX_REFUSALS: u32 = 3;

/// What runs the model: the built-in engine, or harnessd.
#[async_trait]
trait Backend: Send + Sync {
    /// Answers a member, carrying on from `progress` and adding to it.
    async fn answer(
        &self,
        engine: &Engine,
        errand: Errand<'_>,
        turn: Turn<'_>,
        progress: &mut Progress,
    ) -> Result<Answer, Fault>;

    async fn complete(
        &self,
        errand: Errand<'_>,
        task: Task<'_>,
        progress: &mut Progress,
    ) -> Result<String, Fault>;

    /// The end of its own copy of the member's conversation, if it keeps one.
    async fn recent(&self, errand: Errand<'_>, conversation: Option<&str>) -> Result<Vec<Exchange>, Fault>;

    /// Deletes its own copy of a conversation.
    async fn forget(&self, settings: &Settings, conversation: &str) -> Result<(), Fault>;

    /// The most tokens in a prompt.
    async fn prompt_tokens(&self, settings: &Settings) -> Result<usize, Fault>;

    /// Whether turns should come with a [`Guide`].
    async fn is_guided(&self, settings: &Settings) -> Result<bool, Fault>;

    /// Counts a turn in which the model had its tools, towards [`Backend::is_guided`].
    fn note_honesty(&self, settings: &Settings, has_invented: bool);
}

/// What the engine needs from the layer above: a place to keep progress and, for a turn, tools and an audience.
#[async_trait]
pub trait Host: Send + Sync {
    /// Stores `progress` durably, to be handed back if this work is run again.
    async fn checkpoint(&self, progress: &Progress) -> Result<()>;

    fn tools(&self) -> Vec<&Tool> {
        Vec::new()
    }

    /// Runs a tool and returns what the model should read. A wrong call is a result, not an error.
    /// Calling again with the same arguments in the same turn must have no second effect.
    async fn call(&self, name: &str, _arguments: &str) -> Result<String> {
        bail!("{name} is not on offer")
    }

    /// A checkpoint that also opens the tools to a remote run, at the MCP address it returns.
    async fn lend_tools(&self, progress: &Progress) -> Result<Option<String>> {
        self.checkpoint(progress).await.map(|()| None)
    }

    /// The reply so far.
    fn show(&self, _draft: &str) {}
}

/// The host of work that is simply done again if it is cut short.
pub struct Unattended;

#[async_trait]
impl Host for Unattended {
    async fn checkpoint(&self, _: &Progress) -> Result<()> {
        Ok(())
    }
}

/// How far a turn or a task has come.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Progress {
    /// The built-in engine's tool calls so far, each followed by its results.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    work: Vec<Message>,
    /// The harnessd run that may still be going.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    run: Option<harness::Started>,
}

impl Progress {
    pub fn is_started(&self) -> bool {
        !self.work.is_empty() || self.has_run()
    }

    pub fn has_run(&self) -> bool {
        self.run.is_some()
    }

    /// The harnessd conversation that its run is in.
    pub fn conversation(&self) -> Option<&str> {
        self.run.as_ref().map(|run| run.conversation.as_str())
    }

    /// Goes back to just before `answer`'s words, so that they are written again but nothing is done again.
    pub fn before(answer: Answer) -> Self {
        Self { work: answer.exchange.work, run: None }
    }

    /// Each tool that the built-in engine has called, with its result.
    pub fn results(&self) -> impl Iterator<Item = (&str, &str)> {
        let calls = self.work.iter().flat_map(|message| &message.tool_calls);
        let results = self.work.iter().filter(|message| message.tool_call_id.is_some());
        calls.zip(results).map(|(call, result)| (call.function.name.as_str(), result.text()))
    }

    /// Ends the turn with `answer`.
    pub fn conclude(&mut self, asked: &str, answer: String) -> Exchange {
        Exchange { asked: asked.into(), work: std::mem::take(&mut self.work), answer, ..Exchange::default() }
    }
}

/// Whose work it is, where it is kept, and what it costs.
#[derive(Clone, Copy)]
pub struct Errand<'a> {
    pub settings: &'a Settings,
    pub member: i64,
    /// What outside systems know the member by.
    pub uid: &'a str,
    pub host: &'a dyn Host,
    pub meter: &'a Meter,
}

pub struct Turn<'a> {
    pub system: &'a str,
    pub asked: &'a str,
    pub thread: Thread,
    /// How many earlier attempts failed.
    pub failures: u32,
    /// Set where [`Engine::is_guided`] says so.
    pub guide: Option<&'a dyn Guide>,
    /// Why an earlier reply was not shown. The model reads it, but the history does not keep it.
    pub correction: Option<&'a str>,
}

impl Turn<'_> {
    /// `question`, followed by the correction if there is one.
    fn corrected<'q>(&self, question: &'q str) -> Cow<'q, str> {
        self.correction.map_or(question.into(), |correction| format!("{question}\n\n{correction}").into())
    }

    /// The notes join the one system message: many chat templates allow no second.
    fn system_with_notes(&self) -> Result<Cow<'_, str>> {
        let Some(digest) = &self.thread.digest else { return Ok(self.system.into()) };
        Ok(format!(
            "{}\n{}",
            self.system,
            assets::prompt("notes", json!({ "notes": json!(digest).to_string() }))?
        )
        .into())
    }
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Answer {
    pub exchange: Exchange,
    /// Set when the history has outgrown its room.
    pub compaction: Option<Compaction>,
    pub remote: Option<Remote>,
}

impl Answer {
    /// Notes that the member will not see the model's words, so that no engine goes on as if they had.
    pub fn disown(&mut self) {
        self.exchange.echo.clear();
        self.remote = self.remote.as_ref().map(Remote::stale);
    }

    /// Adds it to the member's history.
    pub fn remember(&self, tx: &Tx<'_>, member: i64) -> Result<()> {
        history::append(tx, member, &self.exchange)?;
        self.remote.as_ref().map_or(Ok(()), |remote| history::set_remote(tx, member, remote))
    }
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

impl Usage {
    /// For a provider that reports none, so that spend limits still hold.
    fn estimate(prompt_bytes: usize, completion_bytes: usize) -> Self {
        let tokens = |bytes: usize| u32::try_from(bytes / 4).unwrap_or(u32::MAX);
        Self { prompt_tokens: tokens(prompt_bytes), completion_tokens: tokens(completion_bytes) }
    }
}

/// Adds up the tokens that a piece of work spends, whether or not it succeeds.
#[derive(Default)]
pub struct Meter(Mutex<Usage>);

impl Meter {
    pub fn total(&self) -> Usage {
        *self.0.lock()
    }

    fn add(&self, usage: Usage) {
        let mut total = self.0.lock();
        total.prompt_tokens = total.prompt_tokens.saturating_add(usage.prompt_tokens);
        total.completion_tokens = total.completion_tokens.saturating_add(usage.completion_tokens);
    }
}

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
pub async fn models(client: &reqwest::Client, settings: &Settings) -> Result<Vec<String>, Fault> {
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
        if settings.harness.url.is_some() { &self.harness } else { &self.built_in }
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
        errand: Errand<'_>,
        turn: Turn<'_>,
        progress: &mut Progress,
    ) -> Result<Answer, Fault> {
        self.noting_health(self.backend(errand.settings).answer(self, errand, turn, progress).await)
    }

    /// Has a summary, notes or a judgment written.
    pub async fn complete(
        &self,
        errand: Errand<'_>,
        task: Task<'_>,
        progress: &mut Progress,
    ) -> Result<String, Fault> {
        self.noting_health(self.backend(errand.settings).complete(errand, task, progress).await)
    }

    /// The member's last 50 messages.
    pub async fn recent(&self, errand: Errand<'_>) -> Result<Vec<Exchange>, Fault> {
        let member = errand.member;
        let (thread, ours) = self
            .store
            .read(move |db| Ok((history::start(db, member)?, history::recent(db, member)?)))
            .await?;
        let theirs =
            self.backend(errand.settings).recent(errand, thread.remote.conversation.as_deref()).await?;
        // harnessd has fewer after `/new`, a compaction, or a restart without its conversation store.
        Ok(if theirs.len() < ours.len() { ours } else { theirs })
    }

    /// Deletes a conversation at harnessd. It does nothing once harnessd is no longer the engine.
    pub async fn delete_remote(&self, settings: &Settings, conversation: &str) -> Result<(), Fault> {
        self.backend(settings).forget(settings, conversation).await
    }

    /// The most tokens in a prompt: `model.context_tokens`, or less if a local server says that it holds less.
    pub async fn prompt_tokens(&self, settings: &Settings) -> Result<usize, Fault> {
        self.backend(settings).prompt_tokens(settings).await.inspect_err(|fault| self.note_fault(fault))
    }

    /// Whether the next turn should come with a [`Guide`], by `model.mode`.
    pub async fn is_guided(&self, settings: &Settings) -> Result<bool, Fault> {
        self.backend(settings).is_guided(settings).await.inspect_err(|fault| self.note_fault(fault))
    }

    /// Tells `model.mode = "auto"` whether a turn without a guide had to be corrected.
    pub fn note_honesty(&self, settings: &Settings, has_invented: bool) {
        self.backend(settings).note_honesty(settings, has_invented);
    }

    fn noting_health<T>(&self, result: Result<T, Fault>) -> Result<T, Fault> {
        match &result {
            Ok(_) => {
                self.refusals.store(0, Ordering::Relaxed);
                self.health.set("model", State::Ok);
            }
            Err(fault) => self.note_fault(fault),
        }
        result
    }

    fn note_fault(&self, fault: &Fault) {
        let is_down = match fault {
            Fault::Outage { .. } | Fault::Misconfigured(_) | Fault::Garbled(_) | Fault::Empty => true,
            // One may be about its own request. Providers also word an empty balance or a closed account this way.
            Fault::Rejected(_) | Fault::TimedOut => {
                self.refusals.fetch_add(1, Ordering::Relaxed) >= MAX_REFUSALS - 1
            }
            Fault::TooLong | Fault::Looped | Fault::NotOurs | Fault::OverLimit(_) | Fault::Local(_) => false,
        };
        if is_down {
            self.health.set("model", State::Down);
        }
    }
}

fn deadline(settings: &Settings) -> Instant {
    Instant::now() + Duration::from_secs(settings.model.turn_seconds.get().into())
}

async fn within<T>(deadline: Instant, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    timeout_at(deadline, work).await.unwrap_or(Err(Fault::TimedOut))
}
