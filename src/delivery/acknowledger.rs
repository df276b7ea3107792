//! The quick answer to a tap, which does not wait in the chat's line of messages.

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::accounts;
use super::chat::{Chat, Platform};
use super::registry::Channels;
use crate::ids::MemberId;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy, Priority};
use crate::store::{Db, Tx};

/// Each platform has its own kind, and its key is the chat.
pub(super) const KIND: &str = "*.acknowledge";

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Acknowledgement {
    pub to: Chat,
    /// The channel's own note of which tap this answers.
    pub receipt: Value,
    /// A short notice, in plain text.
    pub text: Option<String>,
    /// Whether the tapped buttons are of no more use.
    pub settled: bool,
}

impl Acknowledgement {
    pub fn send(&self, tx: &Tx<'_>) -> Result<()> {
        jobs::enqueue(tx, &self.to.platform.job(KIND), &self.to.address, self)
    }

    /// Whether one is on its way to `chat`.
    pub fn is_pending(db: &Db, chat: &Chat) -> Result<bool> {
        jobs::is_busy(db, &chat.platform.job(KIND), &chat.address)
    }
}

pub(super) fn erase(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    accounts::of(tx, member)?
        .iter()
        .try_for_each(|account| jobs::cancel_line(tx, &account.platform.job(KIND), &account.address))
}

pub struct Acknowledger {
    kind: &'static str,
    channels: Channels,
}

impl Acknowledger {
    pub fn new(platform: &Platform, channels: Channels) -> Self {
        Self { kind: platform.job(KIND).leak(), channels }
    }
}

#[async_trait]
impl Handler for Acknowledger {
    fn policy(&self) -> Policy {
        Policy { kind: self.kind, concurrency: 32, attempts: 1, drains: true }
    }

    /// Both calls are cosmetic and soon out of date, so neither is tried twice.
    async fn run(&self, job: &Job) -> Result<Outcome> {
        let Acknowledgement { to, receipt, text, settled } = job.payload()?;
        let Some(connection) = self.channels.get(&to.platform) else { return Ok(Next::Done.into()) };
        let mut result = connection.channel.answer_tap(&to, &receipt, text.as_deref()).await;
        if settled {
            result = connection
                .pacer
                .send(&to, Priority::High, connection.channel.remove_buttons(&to, &receipt))
                .await;
        }
        if let Err(error) = result {
            tracing::debug!("could not acknowledge a tap: {error}");
        }
        Ok(Next::Done.into())
    }
}
