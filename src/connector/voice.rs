//! Whether a voice note is listened to, and what that costs.

use anyhow::Result;

use super::inbound::{Inbound, Input, Voice};
use super::limits;
use super::quoting::{self, Addressee};
use crate::community::admission::{self, Standing};
use crate::config::Settings;
use crate::engine::{Engine, Usage};
use crate::store::Db;

pub const MAX_SECONDS: u32 = 300;
pub const MAX_BYTES: usize = 10 << 20;
/// What a second of speech counts as in the daily allowances.
const TOKENS_A_SECOND: u32 = 50;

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
    let addressee = visitor.member.map(|member| quoting::addressee(db, member, inbound)).transpose()?;
    let is_for_another = !matches!(addressee, None | Some(Addressee::Connector));
    let is_spent = limits::spent(db, &settings.limits, visitor.member)?.is_some();
    Ok((is_welcome && !is_for_another && !is_spent && voice.seconds <= MAX_SECONDS).then(|| voice.clone()))
}

/// The length is the sender's own claim, so the size counts too.
pub fn cost(voice: &Voice, bytes: usize) -> Usage {
    let seconds = voice.seconds.max(u32::try_from(bytes / 8000).unwrap_or(MAX_SECONDS)).max(1);
    Usage { prompt_tokens: seconds * TOKENS_A_SECOND, completion_tokens: 0 }
}
