//! Whether a voice note is listened to, and what that costs.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::intake::{Inbound, Input};
use super::limits;
use crate::community::admission::{self, Standing};
use crate::config::Settings;
use crate::engine::{Engine, Usage};
use crate::messaging::replies;
use crate::store::Db;

pub const MOST_SECONDS: u32 = 300;
pub const MOST_BYTES: usize = 10 << 20;
/// What a second of speech counts as in the daily allowances.
const TOKENS_A_SECOND: u32 = 50;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Voice {
    /// The channel's name for the recording.
    pub file: String,
    pub seconds: u32,
    /// What else the model should read of the message, such as its caption.
    pub notes: Vec<String>,
    /// The channel's receipt for the message that it replies to.
    pub reply: Option<String>,
}

pub fn is_on(settings: &Settings) -> bool {
    settings.voice.active().is_some() && Engine::is_configured(settings)
}

/// The voice note in `inbound`, if it is worth transcribing.
pub fn to_hear(
    db: &Db,
    settings: &Settings,
    inbound: &Inbound,
    is_in_group: Option<bool>,
) -> Result<Option<Voice>> {
    let Input::Voice(voice) = &inbound.input else { return Ok(None) };
    let visitor = admission::visitor(db, settings, &inbound.account)?;
    let is_welcome =
        visitor.standing != Standing::Banned && is_in_group.unwrap_or(visitor.standing == Standing::Welcome);
    // A transcript is a model's words, so it is never passed on to someone else.
    let is_for_another = voice
        .reply
        .as_ref()
        .map(|receipt| replies::target(db, &inbound.route, receipt))
        .transpose()?
        .flatten()
        .is_some();
    let is_spent = limits::spent(db, &settings.limits, visitor.member.unwrap_or(-1))?.is_some();
    Ok((is_welcome && !is_for_another && !is_spent && voice.seconds <= MOST_SECONDS).then(|| voice.clone()))
}

impl Voice {
    /// The length is the sender's own claim, so the size counts too.
    pub fn cost(&self, bytes: usize) -> Usage {
        let seconds = self.seconds.max(u32::try_from(bytes / 8000).unwrap_or(MOST_SECONDS)).max(1);
        Usage { prompt_tokens: seconds * TOKENS_A_SECOND, completion_tokens: 0 }
    }

    pub fn into_text(mut self, words: &str) -> Input {
        self.notes.push(format!("[A voice note, transcribed]\n{words}"));
        Input::Text { text: self.notes.join("\n"), may_continue: false, reply: None }
    }
}
