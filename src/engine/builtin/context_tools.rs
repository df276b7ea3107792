//! `context_status` and `compact_history`: the model's view of its own history.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::json;

use crate::engine::backend::Backend;
use crate::engine::history::{self, Exchange, Thread};
use crate::engine::tools::{self, Tool};
use crate::engine::{CallContext, Compaction, ModelError, compaction, window};
use crate::store::Store;

pub static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| tools::load("prompts/context-tools.json"));

#[derive(Deserialize)]
struct Compact {
    mode: Option<Mode>,
    #[serde(default, deserialize_with = "tools::count")]
    keep_last: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[serde(alias = "hybrid")]
    Summarize,
    Strip,
}

/// A running turn's thread, and the room that it has.
pub struct History<'a> {
    pub store: &'a Store,
    pub backend: &'a dyn Backend,
    pub context: CallContext<'a>,
    pub thread: &'a mut Thread,
    /// The most tokens in a prompt.
    pub limit: usize,
    /// What the prompt takes without the thread.
    pub fixed_tokens: usize,
    pub room: usize,
}

impl History<'_> {
    pub async fn call(&mut self, tool: &Tool, arguments: &str) -> Result<String, ModelError> {
        if tool.name == "context_status" {
            return Ok(self.status());
        }
        match tool.arguments(arguments) {
            Ok(request) => self.compact(request).await,
            Err(fault) => Ok(tools::error(fault)),
        }
    }

    fn status(&self) -> String {
        let exchanges = &self.thread.exchanges;
        let crowded = window::is_crowded(exchanges, self.room);
        json!({
            "estimated_context_tokens": self.size(),
            "context_limit_tokens": self.limit,
            "message_count": exchanges.iter().map(|exchange| exchange.work.len() + 2).sum::<usize>(),
            "has_compact_summary": self.thread.digest.is_some(),
            "recommendation": if crowded { "elevated: it will be compacted after this turn" } else { "healthy" },
        })
        .to_string()
    }

    async fn compact(&mut self, request: Compact) -> Result<String, ModelError> {
        let (member, before) = (self.context.member, self.size());
        let keep = request.keep_last.map_or(4, |keep| keep.max(2) as usize);
        let store = self.store;
        let compacted = if let Some(Mode::Strip) = request.mode {
            let older: Vec<&Exchange> = self.thread.exchanges.iter().rev().skip(keep).collect();
            let before_seq = older.first().map_or(0, |exchange| exchange.seq + 1);
            store.write(move |tx| history::strip(tx, member, before_seq)).await?;
            older.iter().filter(|exchange| !exchange.work.is_empty()).count()
        } else {
            let plan = Compaction { room: self.room, keep, crowded_from: None };
            compaction::compact(store, self.backend, self.context, plan).await?
        };
        *self.thread = store.read(move |db| history::thread(db, member)).await?;
        Ok(json!({ "before_tokens": before, "after_tokens": self.size(), "turns_compacted": compacted })
            .to_string())
    }

    fn size(&self) -> usize {
        self.fixed_tokens + self.thread.exchanges.iter().map(Exchange::tokens).sum::<usize>()
    }
}
