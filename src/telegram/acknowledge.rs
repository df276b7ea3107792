//! Stops a tapped button's spinner, and takes away buttons that have been answered.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::Telegram;
use super::api::Purpose;
use crate::community::outbox::{Acknowledgement, Channel};
use crate::jobs::{Job, Next, Outcome, Policy};

pub struct Acknowledger(pub(super) Arc<Telegram>);

pub const POLICY: Policy =
    Policy { kind: Channel::Telegram.acknowledgement_job(), concurrency: 32, attempts: 1, drains: true };

impl Acknowledger {
    /// Both calls are cosmetic and soon out of date, so neither is tried twice.
    pub async fn run(&self, job: &Job) -> Result<Outcome> {
        let Acknowledgement { to, receipt, text, settled } = job.payload()?;
        let api = &self.0.api;
        let answer = json!({ "callback_query_id": receipt["query"], "text": text.unwrap_or_default() });
        let mut result = api.call("answerCallbackQuery", &answer, Purpose::Other).await;
        if settled && receipt["message"].is_i64() {
            let edit = json!({ "chat_id": to.address.parse::<i64>()?, "message_id": receipt["message"], "reply_markup": { "inline_keyboard": [] } });
            result = api.call("editMessageReplyMarkup", &edit, Purpose::Message(&to.address)).await;
        }
        if let Err(error) = result {
            tracing::debug!("could not acknowledge a tap: {error}");
        }
        Ok(Next::Done.into())
    }
}
