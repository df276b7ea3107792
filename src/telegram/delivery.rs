//! Works off each chat's outbox, a piece at a time.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Error, Purpose};
use super::format::{self, Piece};
use super::{SENDING, Telegram};
use crate::community::outbox::{Channel, Choice, Outgoing, Route};
use crate::health::State;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::messaging::inbox;
use crate::{clock, connector};

/// Telegram has no idempotency key. A rare duplicate beats a lost reply, but only so many.
const MOST_UNKNOWN_SENDS: u32 = 3;

/// A message, and how far its delivery has come.
#[derive(Clone, Deserialize, Serialize)]
struct Sending {
    #[serde(flatten)]
    message: Outgoing,
    #[serde(default)]
    pieces_sent: usize,
    /// Sends of the current piece that may or may not have arrived.
    #[serde(default)]
    unknown_sends: u32,
}

pub struct Delivery(pub Arc<Telegram>);

#[async_trait]
impl Handler for Delivery {
    fn policy(&self) -> Policy {
        // At the longest backoff, these attempts last about a day.
        Policy { kind: Channel::Telegram.delivery_job(), concurrency: 64, attempts: 3000, drains: true }
    }

    /// One piece to an attempt, so that each is recorded before the next is sent.
    async fn run(&self, job: &Job) -> Result<Outcome> {
        let telegram = &self.0;
        let mut sending: Sending = job.payload()?;
        let carries = sending.message.carries;
        if let Some(entry) = carries
            && telegram.store.read(move |db| inbox::is_delivered(db, entry)).await?
        {
            return Ok(Next::Done.into());
        }
        if job.failures == 0 {
            sending.unknown_sends = 0;
        }
        // Spend a repeat only when Telegram is answering at all.
        if sending.unknown_sends > 0 {
            telegram.api.call("getMe", &json!({}), Purpose::Other).await?;
        }

        let pieces = format::pieces(&sending.message.markdown);
        let is_last = sending.pieces_sent + 1 >= pieces.len();
        let choices = if is_last { &sending.message.choices[..] } else { &[] };
        let sent = match pieces.get(sending.pieces_sent) {
            Some(piece) => self.send(&sending.message.to, piece, choices).await,
            None => Ok(()),
        };
        let is_down = matches!(
            sent,
            Err(Error::Unreachable(_) | Error::Unknown(_) | Error::Refused { code: 401 | 404, .. })
        );
        telegram.health.set(SENDING, if is_down { State::Down } else { State::Ok });

        let next = match sent {
            Ok(()) if is_last => {
                return Ok(Next::Done.with(move |tx| {
                    carries.map_or(Ok(()), |entry| inbox::mark_delivered(tx, entry, clock::now()))
                }));
            }
            Ok(()) => {
                (sending.pieces_sent, sending.unknown_sends) = (sending.pieces_sent + 1, 0);
                Next::WaitUntil(clock::now())
            }
            Err(Error::Wait(wait)) => Next::WaitUntil(clock::after(wait)),
            Err(error @ Error::Unknown(_)) => {
                sending.unknown_sends += 1;
                if sending.unknown_sends < MOST_UNKNOWN_SENDS {
                    Next::retry(error.to_string())
                } else {
                    Next::Fail(format!("sent {MOST_UNKNOWN_SENDS} times, {error}"))
                }
            }
            Err(error) if is_down => Next::retry(format!("{error}{}", error.hint())),
            Err(Error::Refused { moved_to: Some(chat), .. })
                if chat.to_string() != sending.message.to.address =>
            {
                sending.message.to.address = chat.to_string();
                Next::retry("the group has moved")
            }
            Err(error)
                if matches!(error, Error::Refused { code: 403, .. }) || error.says(&["chat not found"]) =>
            {
                tracing::info!(job = job.id, "marking a chat unreachable: {error}");
                let address = sending.message.to.address;
                return Ok(Next::Done
                    .with(move |tx| connector::set_reachable(tx, Channel::Telegram, &address, false)));
            }
            Err(error) => Next::Fail(error.to_string()),
        };
        let id = job.id;
        Ok(next.with(move |tx| jobs::save(tx, id, &sending)))
    }
}

impl Delivery {
    /// Sends a piece, and again more simply if Telegram objects to its topic or its formatting.
    async fn send(&self, to: &Route, piece: &Piece, choices: &[Choice]) -> Result<(), Error> {
        let mut to = to.clone();
        let mut sent = self.send_as_is(&to, piece, choices).await;
        if to.topic.is_some()
            && sent
                .as_ref()
                .is_err_and(|error| error.says(&["thread not found", "topic_closed", "topic_deleted"]))
        {
            to.topic = None;
            sent = self.send_as_is(&to, piece, choices).await;
        }
        match sent {
            Err(ref error @ Error::Refused { code: 400, moved_to: None, .. })
                if !error.says(&["chat not found"]) =>
            {
                tracing::warn!("sending as plain text: {error}");
                let plain = piece.plain();
                for (index, part) in plain.iter().enumerate() {
                    self.send_as_is(&to, part, if index + 1 == plain.len() { choices } else { &[] }).await?;
                }
                Ok(())
            }
            other => other,
        }
    }

    async fn send_as_is(&self, to: &Route, piece: &Piece, choices: &[Choice]) -> Result<(), Error> {
        let mut params = chat_params(to);
        piece.write_into(&mut params);
        // Making a preview would visit a link that the model wrote, with no one's click.
        params["link_preview_options"] = json!({ "is_disabled": true });
        if !choices.is_empty() {
            let row: Vec<Value> = choices
                .iter()
                .map(|choice| json!({ "text": choice.label, "callback_data": choice.value }))
                .collect();
            params["reply_markup"] = json!({ "inline_keyboard": [row] });
        }
        self.0.api.call("sendMessage", &params, Purpose::Message(&to.address)).await.map(drop)
    }
}

/// The parameters that name a chat and its topic.
pub(super) fn chat_params(route: &Route) -> Value {
    let mut params = json!({ "chat_id": route.address.parse::<i64>().ok() });
    if let Some(topic) = route.topic {
        params["message_thread_id"] = topic.into();
    }
    params
}
