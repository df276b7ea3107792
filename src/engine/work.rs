//! One piece of work for the model: whose it is, what it asks, how far it has come and what it ends with.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::history::{self, Exchange, Remote};
use super::tools::Tool;
use super::{Compaction, Message, Meter, ModelError};
use crate::clock::Millis;
use crate::config::Settings;
use crate::ids::MemberId;
use crate::store::Tx;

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
pub struct NoTools;

#[async_trait]
impl Host for NoTools {
    async fn checkpoint(&self, _: &Progress) -> Result<()> {
        Ok(())
    }
}

/// How far a turn or a task has come.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Progress {
    /// The built-in engine's tool calls so far, each followed by its results.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) work: Vec<Message>,
    /// The harnessd run that may still be going.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) run: Option<Started>,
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
pub struct CallContext<'a> {
    pub settings: &'a Settings,
    pub member: MemberId,
    /// What outside systems know the member by.
    pub uid: &'a str,
    pub host: &'a dyn Host,
    pub meter: &'a Meter,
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
    pub fn remember(&self, tx: &Tx<'_>, member: MemberId) -> Result<()> {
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

pub(super) fn deadline(settings: &Settings) -> Instant {
    Instant::now() + Duration::from_secs(settings.model.turn_seconds.get().into())
}

pub(super) async fn within<T>(
    deadline: Instant,
    work: impl Future<Output = Result<T, ModelError>>,
) -> Result<T, ModelError> {
    timeout_at(deadline, work).await.unwrap_or(Err(ModelError::TimedOut))
}

/// A harnessd run that has been asked for. Without an id, it is unknown whether harnessd took it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Started {
    pub(super) conversation: String,
    pub(super) at: Millis,
    pub(super) id: Option<String>,
}
