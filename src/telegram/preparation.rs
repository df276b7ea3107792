//! What must be asked of Telegram before a message can be taken in: whether its sender is in the
//! community's group, and the recording of a voice note. The message waits in its chat's line meanwhile.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Telegram;
use super::api::{Error, Purpose};
use crate::community::admission::{self, Standing};
use crate::community::outbox::Channel;
use crate::config::Settings;
use crate::connector::voice::{self, Voice};
use crate::connector::{self, Inbound, Input, Prepared};
use crate::jobs::{self, Job, Next, Outcome, Policy};
use crate::store::Tx;

const KIND: &str = Channel::Telegram.preparation_job();
const MOST_WAITING: u32 = 50;
/// After this many, the message is taken in without what could not be had.
const TRIES: u32 = 3;

pub fn accept(tx: &Tx<'_>, settings: &Settings, inbound: Inbound) -> Result<()> {
    let chat = &inbound.route.address;
    let must_wait = match inbound.input {
        Input::Voice(_) => true,
        // Words keep their order. Commands and taps never wait behind a model.
        Input::Text { .. } if jobs::is_busy(tx, KIND, chat)? => true,
        _ => {
            settings.community.group.is_some()
                && admission::visitor(tx, settings, &inbound.account)?.needs_group_check
        }
    };
    if must_wait && jobs::waiting_in(tx, KIND, chat)? < MOST_WAITING {
        jobs::enqueue(tx, KIND, chat, &inbound)
    } else {
        connector::accept(tx, settings, inbound, Prepared::default())
    }
}

pub struct Preparer(pub(super) Arc<Telegram>);

pub const POLICY: Policy = Policy { kind: KIND, concurrency: 8, attempts: TRIES + 2, drains: false };

impl Preparer {
    pub async fn run(&self, job: &Job) -> Result<Outcome> {
        let (mut inbound, settings): (Inbound, _) = (job.payload()?, self.0.config.get());
        let (store, may_retry, mut prepared) = (&self.0.store, job.failures + 1 < TRIES, Prepared::default());

        let (rules, account) = (settings.clone(), inbound.account.clone());
        let visitor = store.read(move |db| admission::visitor(db, &rules, &account)).await?;
        if visitor.needs_group_check {
            match self.is_in_group(&settings, &inbound.account.address).await {
                Ok(is_in) => prepared.is_in_group = Some(is_in),
                // A member is not kept waiting for it, and an invite needs no group.
                Err(_) if visitor.standing == Standing::Welcome || inbound.invite_code().is_some() => {}
                Err(error) if may_retry => return Err(error.into()),
                Err(error) => {
                    tracing::error!(
                        "cannot tell who is in community.group: {error}; make the bot an admin of it"
                    );
                    return Ok(Next::Done.with(move |tx| inbound.route.tell(tx, "group_unchecked", ())));
                }
            }
        }

        let (rules, message) = (settings.clone(), inbound.clone());
        if let Some(voice) =
            store.read(move |db| voice::to_hear(db, &rules, &message, prepared.is_in_group)).await?
        {
            match self.hear(&settings, &voice).await {
                Ok((words, bytes)) => {
                    prepared.usage = voice.cost(bytes);
                    if !words.is_empty() {
                        inbound.input = voice.into_text(&words);
                    }
                }
                Err(error) if may_retry => return Err(error),
                Err(error) => tracing::warn!("a voice note goes unheard: {error:#}"),
            }
        }
        Ok(Next::Done.with(move |tx| connector::accept(tx, &settings, inbound.clone(), prepared)))
    }

    async fn is_in_group(&self, settings: &Settings, user: &str) -> Result<bool, Error> {
        let params = json!({ "chat_id": settings.community.group, "user_id": user.parse::<i64>().ok() });
        let found: Value = match self.0.api.call("getChatMember", &params, Purpose::Other).await {
            Err(error) if error.says(&["user not found", "member not found", "participant_id_invalid"]) => {
                return Ok(false);
            }
            found => serde_json::from_str(found?.get()).unwrap_or_default(),
        };
        match found["status"].as_str() {
            Some("restricted") => Ok(found["is_member"] == true),
            Some(status) => Ok(!matches!(status, "left" | "kicked")),
            None => Err(Error::Unknown("getChatMember gave no status".into())),
        }
    }

    /// The words, and the size of the recording.
    async fn hear(&self, settings: &Settings, voice: &Voice) -> Result<(String, usize)> {
        let api = &self.0.api;
        let file: Value = serde_json::from_str(
            api.call("getFile", &json!({ "file_id": voice.file }), Purpose::Other).await?.get(),
        )?;
        let path = file["file_path"].as_str().context("Telegram gave no path for it")?;
        let audio = api.download(path, voice::MOST_BYTES).await?;
        // Telegram's own `.oga` is an ending that some providers refuse.
        let name = ["voice.mp3", "voice.m4a"]
            .into_iter()
            .find(|name| path.ends_with(&name[5..]))
            .unwrap_or("voice.ogg");
        let bytes = audio.len();
        Ok((self.0.connector.engine.transcribe(settings, name, audio).await?, bytes))
    }
}
