//! Takes in what a member sent, inside the transaction in which their channel accepts it.

use anyhow::Result;
use serde_json::json;

use super::admitting;
use super::inbound::{Inbound, Input, Voice, Words};
use super::limits::{self, Pace};
use super::quoting::{self, Addressee};
use super::requests::{self, Action};
use super::sharing::{self, Shared};
use super::turn::batch;
use super::voice::MAX_SECONDS;
use crate::auth::{self, tokens};
use crate::community::reports;
use crate::config::Settings;
use crate::delivery::{ChannelId, Chat, Route, Text, accounts, buttons, transcript};
use crate::engine::{Engine, Usage};
use crate::ids::{LineId, MemberId};
use crate::messaging::inbox;
use crate::store::Tx;
use crate::text;
use crate::wording::Key;

/// The commands that use an invite, or pass one to people. What any other is given may reach a model.
const CARRY_INVITES: [&str; 3] = ["start", "send", "announce"];

/// What was found out about a message before it is taken in.
#[derive(Clone, Copy, Default)]
pub struct Prepared {
    /// Whether the sender is in the community's group, if their channel was asked.
    pub is_in_group: Option<bool>,
    /// What transcribing cost.
    pub usage: Usage,
}

pub fn take_in(tx: &Tx<'_>, settings: &Settings, inbound: &Inbound, prepared: Prepared) -> Result<()> {
    let Some(entry) = admitting::admit(tx, settings, inbound, prepared.is_in_group)? else { return Ok(()) };
    let member = entry.arrival.member;
    let mut route = Route { language: entry.arrival.language, ..inbound.reply_route(Some(member)) };
    limits::record_usage(tx, member, prepared.usage)?;
    if entry.arrival.needs_name_check {
        sharing::share(tx, settings, member, &route, &Shared::Name)?;
    }
    reopen(tx, &inbound.channel, member)?;
    if entry.is_appointed {
        reports::appoint(tx, member)?;
        if !entry.is_new {
            return Ok(());
        }
    }
    // Someone who is shut out is answered, but cannot have anything stored.
    let line = if entry.is_welcome { record(tx, member, inbound)? } else { None };

    let say = |key, values| Action::Say(Text::Wording { key, values });
    let action = match (&inbound.input, quoting::addressee(tx, member, inbound)?) {
        (_, Addressee::Gone) => Action::Say(Key::ReplyGone.into()),
        (Input::Text(Words { text, is_caption: false, transcript: None, .. }), Addressee::Other(target)) => {
            Action::Reply { target, text: tokens::scrub(text) }
        }
        (_, Addressee::Other(_)) => Action::Say(Key::ReplyNotText.into()),
        (Input::Text(_), _) if !Engine::is_configured(settings) => Action::Say(Key::NoModel.into()),
        (Input::Text(words), _) => {
            let (text, about) = quoting::for_model(tx, member, inbound, words)?;
            // About three quarters of the context, which leaves the rest for the prompt.
            if text.len() > settings.model.context_tokens.get() as usize * 3 {
                return requests::enqueue(tx, member, route, Action::Say(Key::TurnTooLong.into()));
            }
            match limits::count_message(tx, &settings.limits, member, inbound.sent_at)? {
                Pace::Within => return batch::enqueue(tx, member, route, text, about, words.may_continue),
                Pace::JustOver => {
                    say(Key::LimitMessages, json!({ "first": text::one_line(&words.said(), 40) }))
                }
                Pace::Over => return Ok(()),
            }
        }
        (Input::Command { name, arguments }, _) => {
            route.command = line;
            let arguments = if CARRY_INVITES.contains(&name.as_str()) {
                arguments.clone()
            } else {
                auth::scrub(tx, arguments)?
            };
            Action::Command { name: name.clone(), arguments }
        }
        (Input::Tap { choice, receipt }, _) => {
            Action::Tap { tapped: buttons::find(tx, member, choice)?, receipt: receipt.clone() }
        }
        (Input::Voice(Voice { seconds, .. }), _) => {
            say(Key::VoiceFailed, json!({ "minutes": (*seconds > MAX_SECONDS).then_some(MAX_SECONDS / 60) }))
        }
        (Input::Unreadable, _) => Action::Say(Key::Unreadable.into()),
    };
    requests::enqueue(tx, member, route, action)
}

/// Adds what a member typed or said to their transcript.
fn record(tx: &Tx<'_>, member: MemberId, inbound: &Inbound) -> Result<Option<LineId>> {
    let said = match &inbound.input {
        Input::Text(words) => words.said(),
        // A link sent that, not the member.
        Input::Command { .. } if inbound.invite_code().is_some() => return Ok(None),
        Input::Command { name, arguments } => format!("/{name} {arguments}").trim_end().into(),
        _ => return Ok(None),
    };
    transcript::add_own(tx, member, auth::scrub(tx, &said)?).map(Some)
}

/// Records that someone has blocked or unblocked the bot `channel`. On their return, what was kept for them is sent.
pub fn set_chat_open(tx: &Tx<'_>, channel: &ChannelId, chat: &Chat, is_open: bool) -> Result<()> {
    match accounts::owner(tx, chat)? {
        Some(member) if is_open => reopen(tx, channel, member),
        Some(member) => accounts::set_open(tx, channel, member, false),
        None => Ok(()),
    }
}

fn reopen(tx: &Tx<'_>, channel: &ChannelId, member: MemberId) -> Result<()> {
    accounts::set_open(tx, channel, member, true)?;
    inbox::push_pending(tx, member)
}
