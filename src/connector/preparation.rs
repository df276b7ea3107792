//! What must be asked of a channel before a message can be taken in: whether its sender is in the
//! community's group, and the recording of a voice note. The message waits in its chat's line meanwhile.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::Connector;
use super::inbound::{Inbound, Input, Voice};
use super::intake::{self, Prepared};
use super::voice;
use crate::clock::{self, SECOND};
use crate::community::admission::{self, Standing};
use crate::config::Settings;
use crate::delivery::{Channel, Platform, accounts};
use crate::ids::MemberId;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::store::Tx;
use crate::wording::Key;

/// Each platform has its own kind, and its key is the chat.
pub const KIND: &str = "*.prepare";
const MAX_WAITING: u32 = 50;
/// After this many, the message is taken in without what could not be had.
const TRIES: u32 = 3;

/// Accepts what a channel has received. Once `tx` is committed, it will be answered.
pub fn accept(tx: &Tx<'_>, settings: &Settings, inbound: &Inbound) -> Result<()> {
    let (kind, chat) = (&inbound.chat.platform.job(KIND), &inbound.chat.address);
    let must_wait = match inbound.input {
        Input::Voice(_) => true,
        // Words keep their order. Commands and taps never wait behind a model.
        Input::Text(_) if jobs::is_busy(tx, kind, chat)? => true,
        _ => {
            settings.community.group.is_some()
                && admission::visitor(tx, settings, &inbound.account)?.needs_group_check
        }
    };
    if must_wait && jobs::waiting_in(tx, kind, chat)? < MAX_WAITING {
        jobs::enqueue(tx, kind, chat, inbound)
    } else {
        intake::take_in(tx, settings, inbound, Prepared::default())
    }
}

/// Drops a member's messages that were given up on.
pub fn clear(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    accounts::of(tx, member)?
        .iter()
        .try_for_each(|account| jobs::cancel_failed(tx, &account.platform.job(KIND), &account.address))
}

pub fn erase(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    accounts::of(tx, member)?
        .iter()
        .try_for_each(|account| jobs::cancel_line(tx, &account.platform.job(KIND), &account.address))
}

pub struct Preparer {
    kind: &'static str,
    connector: Arc<Connector>,
}

#[async_trait]
impl Handler for Preparer {
    fn policy(&self) -> Policy {
        Policy { kind: self.kind, concurrency: 8, attempts: TRIES + 2, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let (mut inbound, settings): (Inbound, _) = (job.payload()?, self.connector.config.get());
        let Some(connection) = self.connector.channels.get(&inbound.chat.platform) else {
            return Ok(Next::WaitUntil(clock::now() + 30 * SECOND).into());
        };
        let (store, may_retry, mut prepared) =
            (&self.connector.store, job.failures + 1 < TRIES, Prepared::default());

        let (rules, account) = (settings.clone(), inbound.account.clone());
        let visitor = store.read(move |db| admission::visitor(db, &rules, &account)).await?;
        if visitor.needs_group_check {
            match connection.channel.is_in_group(&inbound.account.address).await {
                Ok(is_in) => prepared.is_in_group = Some(is_in),
                // A member is not kept waiting for it, and an invite needs no group.
                Err(_) if visitor.standing == Standing::Welcome || inbound.invite_code().is_some() => {}
                Err(error) if may_retry => return Err(error),
                Err(error) => {
                    tracing::error!(
                        "cannot tell who is in community.group: {error}; make the bot an admin of it"
                    );
                    return Ok(Next::Done
                        .with(move |tx| inbound.reply_route(None).send_text(tx, Key::GroupUnchecked, ())));
                }
            }
        }

        let (rules, message) = (settings.clone(), inbound.clone());
        if let Some(voice) =
            store.read(move |db| voice::to_hear(db, &rules, &message, prepared.is_in_group)).await?
        {
            match self.hear(&*connection.channel, &settings, &voice).await {
                Ok((heard, bytes)) => {
                    prepared.usage = voice::cost(&voice, bytes);
                    if !heard.is_empty() {
                        inbound.input = Input::Text(voice.words.heard(heard));
                    }
                }
                Err(error) if may_retry => return Err(error),
                Err(error) => tracing::warn!("a voice note goes unheard: {error:#}"),
            }
        }
        Ok(Next::Done.with(move |tx| intake::take_in(tx, &settings, &inbound, prepared)))
    }
}

impl Preparer {
    pub fn new(platform: &Platform, connector: Arc<Connector>) -> Self {
        Self { kind: platform.job(KIND).leak(), connector }
    }

    /// The words, and the size of the recording.
    async fn hear(
        &self,
        channel: &dyn Channel,
        settings: &Settings,
        voice: &Voice,
    ) -> Result<(String, usize)> {
        let audio =
            channel.fetch_voice(&voice.file, voice::MAX_BYTES).await.context("fetch the recording")?;
        let bytes = audio.bytes.len();
        Ok((self.connector.engine.transcribe(settings, audio.name, audio.bytes).await?, bytes))
    }
}
