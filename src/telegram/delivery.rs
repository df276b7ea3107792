//! Works off each chat's outbox, a piece at a time.

use std::sync::Arc;

use anyhow::Result;
use reqwest::multipart::{Form, Part};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Error, Purpose};
use super::format::{self, Piece};
use super::{SENDING, Telegram};
use crate::community::outbox::{Channel, Outgoing, Route};
use crate::connector::data::export;
use crate::health::State;
use crate::jobs::{self, Job, Next, Outcome, Policy};
use crate::messaging::{inbox, replies};
use crate::store::Tx;
use crate::{clock, connector};

/// Telegram has no idempotency key. A rare duplicate beats a lost reply, but only so many:
/// three sends that got no answer, or nine that got a 5xx.
const MOST_DOUBT: u32 = 9;
const DOUBT_OF_SILENCE: u32 = 3;
const CAPTION_CHARS: usize = 1024;

/// A message, and how far its delivery has come.
#[derive(Clone, Deserialize, Serialize)]
struct Sending {
    #[serde(flatten)]
    message: Outgoing,
    #[serde(default)]
    pieces_sent: usize,
    /// Set while the current piece goes as plain text, which may take several messages.
    plain_parts_sent: Option<usize>,
    /// Grows with each send of the current part that may or may not have arrived.
    #[serde(default)]
    doubt: u32,
}

pub struct Delivery(pub(super) Arc<Telegram>);

/// At the longest backoff, these attempts last about a day.
pub const POLICY: Policy =
    Policy { kind: Channel::Telegram.delivery_job(), concurrency: 64, attempts: 3000, drains: true };

impl Delivery {
    /// One send to an attempt, so that each is recorded before the next.
    pub async fn run(&self, job: &Job) -> Result<Outcome> {
        let telegram = &self.0;
        let mut sending: Sending = job.payload()?;
        let done = |sending: Sending, receipt: Option<i64>| {
            Ok(Next::Done.with(move |tx| {
                note_receipt(tx, &sending, receipt).and_then(|()| inbox::after_delivery(tx, &sending.message))
            }))
        };
        if let Some(entry) = sending.message.carries
            && telegram.store.read(move |db| inbox::is_delivered(db, entry)).await?
        {
            return done(sending, None);
        }
        if job.failures == 0 {
            sending.doubt = 0;
        }
        // Spend a repeat only when Telegram is answering at all.
        if sending.doubt > 0 {
            telegram.api.call("getMe", &json!({}), Purpose::Other).await?;
        }

        let pieces = format::pieces(&sending.message.markdown);
        let Some(piece) = pieces.get(sending.pieces_sent) else { return done(sending, None) };
        let parts = if sending.plain_parts_sent.is_some() { piece.plain() } else { vec![piece.clone()] };
        let part = sending.plain_parts_sent.unwrap_or(0).min(parts.len() - 1);
        let ends_piece = part + 1 == parts.len();
        let is_last = ends_piece && sending.pieces_sent + 1 == pieces.len();
        let mut rest = None;
        let sent = match sending.message.export.filter(|_| is_last) {
            Some(export) => {
                let file;
                (file, rest) = telegram.store.read(move |db| export::file(db, export)).await?;
                self.send_file(&sending.message.to, &parts[part], file).await
            }
            None => self.send(&sending.message, &parts[part], is_last).await,
        };
        let is_down = matches!(
            sent,
            Err(Error::Unreachable(_)
                | Error::Unknown(_)
                | Error::Failed(_)
                | Error::Refused { code: 401 | 404, .. })
        );
        telegram.health.set(SENDING, if is_down { State::Down } else { State::Ok });

        let receipt = sent.as_ref().ok().copied().flatten();
        let at_once = Next::WaitUntil(clock::now());
        let to = &mut sending.message.to;
        let next = match sent {
            Ok(_) if rest.is_some() => {
                (sending.message.export, sending.doubt) = (rest, 0);
                at_once
            }
            Ok(_) if is_last => return done(sending, receipt),
            Ok(_) => {
                sending.pieces_sent += usize::from(ends_piece);
                (sending.plain_parts_sent, sending.doubt) = ((!ends_piece).then_some(part + 1), 0);
                at_once
            }
            Err(Error::Wait(wait)) => Next::WaitUntil(clock::after(wait)),
            Err(error @ (Error::Unknown(_) | Error::Failed(_))) => {
                sending.doubt += if matches!(error, Error::Unknown(_)) { DOUBT_OF_SILENCE } else { 1 };
                if sending.doubt < MOST_DOUBT {
                    Next::retry(error.to_string())
                } else {
                    Next::Fail(error.to_string())
                }
            }
            Err(error) if is_down => Next::retry(format!("{error}{}", error.hint())),
            Err(Error::Refused { moved_to: Some(chat), .. }) if chat.to_string() != to.address => {
                to.address = chat.to_string();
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
            Err(error)
                if to.topic.is_some()
                    && error.says(&["thread not found", "topic_closed", "topic_deleted"]) =>
            {
                to.topic = None;
                at_once
            }
            Err(error @ Error::Refused { code: 400, .. }) if sending.plain_parts_sent.is_none() => {
                tracing::warn!("sending as plain text: {error}");
                sending.plain_parts_sent = Some(0);
                at_once
            }
            Err(error) => Next::Fail(error.to_string()),
        };
        let id = job.id;
        Ok(next
            .with(move |tx| note_receipt(tx, &sending, receipt).and_then(|()| jobs::save(tx, id, &sending))))
    }

    /// Returns the new message's id.
    async fn send(&self, message: &Outgoing, piece: &Piece, is_last: bool) -> Result<Option<i64>, Error> {
        let (to, choices) = (&message.to, if is_last { &message.choices[..] } else { &[] });
        let mut params = chat_params(to);
        piece.write_into(&mut params);
        // Making a preview would visit a link that the model wrote, with no one's click.
        params["link_preview_options"] = json!({ "is_disabled": true });
        if let Some(id) = message.answers.as_ref().and_then(|receipt| receipt.parse::<i64>().ok()) {
            params["reply_parameters"] = json!({ "message_id": id, "allow_sending_without_reply": true });
        }
        if !choices.is_empty() {
            let buttons: Vec<Value> = choices
                .iter()
                .map(|choice| json!({ "text": choice.label, "callback_data": choice.value }))
                .collect();
            // A phone cuts off labels that share a row with too much.
            let widest = choices.iter().map(|choice| choice.label.chars().count()).max().unwrap_or(1);
            params["reply_markup"] = json!({ "inline_keyboard": buttons.chunks((32 / widest.max(1)).clamp(1, 4)).collect::<Vec<_>>() });
        }
        let sent = self.0.api.call("sendMessage", &params, Purpose::Message(&to.address)).await?;
        Ok(serde_json::from_str::<Sent>(sent.get()).ok().map(|sent| sent.message_id))
    }

    async fn send_file(&self, to: &Route, caption: &Piece, file: Vec<u8>) -> Result<Option<i64>, Error> {
        let mut text = json!({});
        caption.write_into(&mut text);
        let caption = crate::text::clip(text["text"].as_str().unwrap_or_default(), CAPTION_CHARS);
        let mut form = Form::new().text("chat_id", to.address.clone()).text("caption", caption);
        if let Some(topic) = to.topic {
            form = form.text("message_thread_id", topic.to_string());
        }
        let form = form.part("document", Part::bytes(file).file_name("my-data.json"));
        self.0.api.upload("sendDocument", form, &to.address).await.map(|_| None)
    }
}

#[derive(Deserialize)]
struct Sent {
    message_id: i64,
}

fn note_receipt(tx: &Tx<'_>, sending: &Sending, message_id: Option<i64>) -> Result<()> {
    message_id.map_or(Ok(()), |id| replies::remember(tx, &sending.message, &id.to_string()))
}

/// The parameters that name a chat and its topic.
pub(super) fn chat_params(route: &Route) -> Value {
    let mut params = json!({ "chat_id": route.address.parse::<i64>().ok() });
    if let Some(topic) = route.topic {
        params["message_thread_id"] = topic.into();
    }
    params
}
