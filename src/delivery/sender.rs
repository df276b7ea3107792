//! The one job that sends, for every channel. Each attempt sends one piece, so that it is recorded before the next.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::json;

use super::channel::{File, Outgoing, SendError};
use super::chat::{Chat, Platform};
use super::message::{Button, Export, Message};
use super::outbox::{self, Progress, SEND, Sending, What};
use super::registry::{Channels, Connection};
use super::transcript::{self, Content, State};
use super::{accounts, buttons, format, reply_targets};
use crate::clock::{self, DAY, SECOND};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::store::{self, Db, Store, Tx};
use crate::wording::Key;

/// Platforms have no idempotency key. A rare duplicate beats a lost reply, but only so many:
/// three sends that got no answer, or nine that got a server's error.
const MAX_DOUBT: u32 = 9;
const DOUBT_PER_NO_ANSWER: u32 = 3;

/// At the longest backoff, these last about a day.
const MAX_ATTEMPTS: u32 = 3000;

/// Makes one file of a member's data, and says where the next begins if there is one.
pub type Exporter = Arc<dyn Fn(&Db, Export) -> Result<(Vec<u8>, Option<Export>)> + Send + Sync>;

pub struct Sender {
    kind: &'static str,
    platform: Platform,
    store: Store,
    channels: Channels,
    exporter: Exporter,
}

/// A message as one channel will show it.
struct Rendered {
    message: Message,
    markdown: String,
    buttons: Vec<Button>,
}

impl Sender {
    pub fn new(platform: Platform, store: Store, channels: Channels, exporter: Exporter) -> Self {
        Self { kind: platform.job(SEND).leak(), platform, store, channels, exporter }
    }
}

#[async_trait]
impl Handler for Sender {
    fn policy(&self) -> Policy {
        Policy { kind: self.kind, concurrency: 64, attempts: MAX_ATTEMPTS, drains: true }
    }

    fn background_slots(&self) -> usize {
        16
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let mut sending: Sending = job.payload()?;
        let connection = self.channels.get(&self.platform);
        let Some(connection) = connection.filter(|connection| connection.capabilities.notifies) else {
            return Ok(match sending.what {
                What::Message(_) if clock::now() - job.created_at < DAY => {
                    Next::WaitUntil(clock::now() + 30 * SECOND).into()
                }
                _ => Next::Done.with(move |tx| reroute(tx, &sending)),
            });
        };
        let (wanted, to) = (sending.clone(), connection.clone());
        let Some(rendered) = self.store.read(move |db| render(db, &wanted, &to)).await? else {
            return Ok(Next::Done.into());
        };
        if job.failures == 0 {
            sending.progress.doubt = 0;
        }
        if sending.progress.doubt > 0 {
            connection.channel.probe().await?;
        }
        let chat = sending.to.chat.clone().context("the message has no chat")?;
        let (receipt, rest) = match self.send_next(job, &connection, &chat, &sending, &rendered).await? {
            Ok(sent) => sent,
            Err(error) => return Ok(after_failure(job, &connection, sending, error)),
        };
        let (id, target) = (job.id, rendered.message.reply_target);
        Ok(rest.map_or(Next::Done, |_| Next::WaitUntil(clock::now())).with(move |tx| {
            if let Some((receipt, target)) = receipt.as_ref().zip(target.as_ref()) {
                reply_targets::remember(tx, &connection.id, &chat, receipt, target)?;
            }
            if let What::Line(line) = sending.what {
                transcript::note_taken(
                    tx,
                    line,
                    receipt.as_deref().map(|receipt| (&connection.id, receipt)),
                    rest.is_none(),
                )?;
            }
            rest.map_or(Ok(()), |progress| jobs::save(tx, id, &Sending { progress, ..sending.clone() }))
        }))
    }

    /// Another member's words wait for the next time that their reader writes. The rest wait for the operator.
    fn gave_up(&self, tx: &Tx<'_>, job: &Job) -> Result<()> {
        let What::Line(line) = job.payload::<Sending>()?.what else { return Ok(()) };
        let is_post = tx.exists("SELECT 1 FROM transcript WHERE id = ? AND carries IS NOT NULL", [line])?;
        transcript::set_state(tx, line, if is_post { State::Waiting } else { State::Failed })
    }
}

impl Sender {
    /// Sends the next part. Returns its receipt, and how far that leaves the message unless it is done.
    async fn send_next(
        &self,
        job: &Job,
        connection: &Connection,
        chat: &Chat,
        Sending { to, progress, .. }: &Sending,
        Rendered { message, markdown, buttons }: &Rendered,
    ) -> Result<Result<(Option<String>, Option<Progress>), SendError>> {
        let max_length = connection.capabilities.max_length;
        let pieces = format::pieces(markdown, max_length);
        let Some(piece) = pieces.get(progress.pieces_sent) else { return Ok(Ok((None, None))) };
        let parts =
            progress.plain_parts_sent.map_or_else(|| vec![piece.clone()], |_| piece.plain(max_length));
        let part = progress.plain_parts_sent.unwrap_or(0).min(parts.len() - 1);
        let mut rest = if part + 1 < parts.len() {
            Some(Progress { plain_parts_sent: Some(part + 1), doubt: 0, ..*progress })
        } else {
            let pieces_sent = progress.pieces_sent + 1;
            (pieces_sent < pieces.len()).then_some(Progress { pieces_sent, ..Progress::default() })
        };
        let buttons = if rest.is_none() { &buttons[..] } else { &[] };
        let mut outgoing =
            Outgoing { piece: &parts[part], buttons, answers: to.answers.as_deref(), file: None };
        if let Some(export) = message.export.filter(|_| rest.is_none() && connection.capabilities.files) {
            let (make, after_post) =
                (self.exporter.clone(), progress.after_post.unwrap_or(export.after_post));
            let (bytes, next) = self.store.read(move |db| make(db, Export { after_post, ..export })).await?;
            outgoing.file = Some(File { name: "my-data.json", bytes });
            rest = next.map(|next| Progress { after_post: Some(next.after_post), doubt: 0, ..*progress });
        }
        let sent = connection.pacer.send(chat, job.priority, connection.channel.send(chat, outgoing)).await;
        Ok(sent.map(|receipt| (receipt, rest)))
    }
}

/// `None` if the message has been withdrawn, or has arrived some other way.
fn render(db: &Db, Sending { to, what, .. }: &Sending, connection: &Connection) -> Result<Option<Rendered>> {
    let (mut message, language) = match what {
        What::Message(message) => ((**message).clone(), to.language.clone()),
        What::Line(line) => match transcript::to_send(db, *line)?.map(|line| (line.content, line.language)) {
            Some((Content::Connector(message), language)) => (message, language),
            _ => return Ok(None),
        },
    };
    let mut buttons = message.buttons(language.as_deref())?;
    if let Some(member) = to.member.filter(|_| !connection.capabilities.buttons && !buttons.is_empty()) {
        let base = store::value(db, store::BASE_URL)?.unwrap_or_default();
        let link = |Button { label, token }| {
            let url = format!("{base}/choose/{member}/{}", buttons::link_key(db, &token)?);
            Ok(json!({ "label": label, "url": url }))
        };
        let links = buttons.drain(..).map(link).collect::<Result<Vec<_>>>()?;
        message = message.and(Key::ChoiceLinks, json!({ "links": links }));
    }
    if message.export.is_some() && !connection.capabilities.files {
        message = message.and(Key::ExportElsewhere, ());
    }
    Ok(Some(Rendered { markdown: message.render(language.as_deref())?, message, buttons }))
}

fn after_failure(job: &Job, connection: &Connection, mut sending: Sending, error: SendError) -> Outcome {
    let (at_once, progress) = (Next::WaitUntil(clock::now()), &mut sending.progress);
    let next = match (&error, &mut sending.to.chat) {
        (SendError::Wait(wait), _) => return Next::WaitUntil(clock::after(*wait)).into(),
        // Nothing is wrong with the message, so it waits for its reader or for another bot.
        (SendError::Down(_), _) if job.failures + 1 >= MAX_ATTEMPTS && sending.to.member.is_some() => {
            return Next::Done.with(move |tx| reroute(tx, &sending));
        }
        (SendError::Down(_), _) => Next::retry(error.to_string()),
        (SendError::NoAnswer(_) | SendError::ServerError(_), _) => {
            progress.doubt += if matches!(error, SendError::NoAnswer(_)) { DOUBT_PER_NO_ANSWER } else { 1 };
            if progress.doubt < MAX_DOUBT {
                Next::retry(error.to_string())
            } else {
                Next::Fail(error.to_string())
            }
        }
        (SendError::ChatClosed(_), _) => {
            tracing::info!(job = job.id, "marking a chat unreachable: {error}");
            let channel = connection.id.clone();
            return Next::Done.with(move |tx| {
                sending.to.member.map_or(Ok(()), |member| accounts::set_open(tx, &channel, member, false))?;
                reroute(tx, &sending)
            });
        }
        (SendError::Moved { address }, Some(chat)) if *address != chat.address => {
            chat.address.clone_from(address);
            Next::retry(error.to_string())
        }
        (SendError::TopicGone, Some(chat)) if chat.topic.is_some() => {
            chat.topic = None;
            at_once
        }
        (SendError::Malformed(_), _) if progress.plain_parts_sent.is_none() => {
            tracing::warn!("sending as plain text: {error}");
            progress.plain_parts_sent = Some(0);
            at_once
        }
        _ => Next::Fail(error.to_string()),
    };
    let id = job.id;
    next.with(move |tx| jobs::save(tx, id, &sending))
}

/// Has a line that its chat cannot take go to another of its member's, or else wait.
fn reroute(tx: &Tx<'_>, sending: &Sending) -> Result<()> {
    let (What::Line(line), Some(member)) = (&sending.what, sending.to.member) else { return Ok(()) };
    transcript::set_state(tx, *line, State::Waiting)?;
    // The store may not know yet that this chat's channel is off.
    let is_elsewhere = accounts::notifiable(tx, member, None)?
        .is_some_and(|chat| sending.to.chat.as_ref().is_some_and(|tried| tried.platform != chat.platform));
    if is_elsewhere { outbox::resume(tx, member) } else { Ok(()) }
}
