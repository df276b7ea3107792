//! What each engine does, and the turn that it is given.

use std::borrow::Cow;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::json;

use super::history::{Exchange, Thread};
use super::{Answer, CallContext, Guide, ModelError, Progress, Task};
use crate::assets;
use crate::config::Settings;
use crate::store::Store;

/// What runs the model: the built-in engine, or harnessd.
#[async_trait]
pub(super) trait Backend: Send + Sync {
    /// Answers a member, carrying on from `progress` and adding to it.
    async fn answer(
        &self,
        store: &Store,
        context: CallContext<'_>,
        turn: Turn<'_>,
        progress: &mut Progress,
    ) -> Result<Answer, ModelError>;

    async fn complete(
        &self,
        context: CallContext<'_>,
        task: Task<'_>,
        progress: &mut Progress,
    ) -> Result<String, ModelError>;

    /// The end of its own copy of the member's conversation, if it keeps one.
    async fn recent(
        &self,
        context: CallContext<'_>,
        conversation: Option<&str>,
    ) -> Result<Vec<Exchange>, ModelError>;

    /// Deletes its own copy of a conversation.
    async fn forget(&self, settings: &Settings, conversation: &str) -> Result<(), ModelError>;

    /// Stops work that goes on elsewhere, and whose result is no longer wanted.
    async fn abandon(&self, _settings: &Settings, _progress: &Progress) {}

    /// The most tokens in a prompt.
    async fn prompt_tokens(&self, settings: &Settings) -> Result<usize, ModelError>;

    /// Whether turns should come with a [`Guide`].
    async fn is_guided(&self, settings: &Settings) -> Result<bool, ModelError>;

    /// Counts a turn in which the model had its tools, towards [`Backend::is_guided`].
    fn note_honesty(&self, settings: &Settings, has_invented: bool);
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
    pub(super) fn corrected<'q>(&self, question: &'q str) -> Cow<'q, str> {
        self.correction.map_or(question.into(), |correction| format!("{question}\n\n{correction}").into())
    }

    /// The notes join the one system message: many chat templates allow no second.
    pub(super) fn system_with_notes(&self) -> Result<Cow<'_, str>> {
        let Some(digest) = &self.thread.digest else { return Ok(self.system.into()) };
        Ok(format!(
            "{}\n{}",
            self.system,
            assets::prompt("notes", json!({ "notes": json!(digest).to_string() }))?
        )
        .into())
    }
}
