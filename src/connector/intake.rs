//! Takes in what a member sent, inside the transaction in which their channel accepts it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::limits::{self, Pace};
use super::requests::{self, Action};
use super::sharing::{self, Shared};
use super::voice::{MOST_SECONDS, Voice};
use super::{door, turn};
use crate::clock::Millis;
use crate::community::members::{self, Account};
use crate::community::outbox::{Channel, Route};
use crate::community::{reports, tokens};
use crate::config::Settings;
use crate::engine::{Engine, Usage};
use crate::messaging::{inbox, replies};
use crate::store::Tx;

/// Something that a person did in a private chat.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Inbound {
    pub account: Account,
    pub route: Route,
    pub sent_at: Millis,
    pub input: Input,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Input {
    Text {
        text: String,
        /// The channel may have cut a longer text here.
        may_continue: bool,
        /// The channel's receipt for the message that it replies to, and the reply's own words if it is only words.
        reply: Option<(String, Option<String>)>,
    },
    Command {
        name: String,
        arguments: String,
    },
    Tap {
        choice: String,
        receipt: Value,
    },
    /// One that was not transcribed.
    Voice(Voice),
    Unreadable,
}

/// What the channel found out before handing something over.
#[derive(Clone, Copy, Default)]
pub struct Prepared {
    /// Whether the sender is in the community's group, if it asked.
    pub is_in_group: Option<bool>,
    /// What transcribing cost.
    pub usage: Usage,
}

impl Inbound {
    pub fn invite_code(&self) -> Option<&str> {
        match &self.input {
            Input::Command { name, arguments } if name == "start" && !arguments.is_empty() => Some(arguments),
            _ => None,
        }
    }
}

pub fn accept(tx: &Tx<'_>, settings: &Settings, inbound: Inbound, prepared: Prepared) -> Result<()> {
    let Some(entry) = door::enter(tx, settings, &inbound, prepared.is_in_group)? else { return Ok(()) };
    let (arrival, Inbound { route, sent_at, input, .. }) = (&entry.arrival, inbound);
    let (member, route) = (arrival.member, Route { language: arrival.language.clone(), ..route });
    limits::record_usage(tx, member, prepared.usage)?;
    if arrival.needs_name_check {
        sharing::share(tx, settings, member, &route, &Shared::Name)?;
    }
    if arrival.is_back {
        inbox::push_pending(tx, member)?;
    }
    if entry.is_appointed {
        reports::appoint(tx, member)?;
        if !entry.is_new {
            return Ok(());
        }
    }
    let reply = match &input {
        Input::Text { reply: Some((receipt, words)), .. } => Some((receipt, words.as_deref())),
        Input::Voice(Voice { reply: Some(receipt), .. }) => Some((receipt, None)),
        _ => None,
    };
    if let Some((receipt, words)) = reply
        && let Some(target) = replies::target(tx, &route, receipt)?
    {
        let action = match words {
            Some(words) => Action::Reply { target, text: tokens::scrub(words) },
            None => Action::Say(route.say("reply_not_text", ())?),
        };
        return requests::enqueue(tx, member, route, action);
    }
    // About three quarters of the context, which leaves the rest for the prompt.
    let most_bytes = settings.model.context_tokens.get() as usize * 3;
    let action = match input {
        Input::Text { .. } if !Engine::is_configured(settings) => Action::Say(route.say("no_model", ())?),
        Input::Text { text, .. } if text.len() > most_bytes => Action::Say(route.say("turn_too_long", ())?),
        Input::Text { text, may_continue, .. } => {
            match limits::count_message(tx, &settings.limits, member, sent_at)? {
                Pace::Within => return turn::enqueue(tx, member, route, tokens::scrub(&text), may_continue),
                Pace::JustOver => Action::Say(
                    route.say("limit_messages", json!({ "first": crate::text::one_line(&text, 40) }))?,
                ),
                Pace::Over => return Ok(()),
            }
        }
        Input::Command { name, arguments } => Action::Command { name, arguments },
        Input::Tap { choice, receipt } => Action::Tap { choice, receipt },
        Input::Voice(Voice { seconds, .. }) => Action::Say(route.say(
            "voice_failed",
            json!({ "minutes": (seconds > MOST_SECONDS).then_some(MOST_SECONDS / 60) }),
        )?),
        Input::Unreadable => Action::Say(route.say("unreadable", ())?),
    };
    requests::enqueue(tx, member, route, action)
}

/// Records that an account blocked or unblocked the bot. On return, what was kept for them is sent.
pub fn set_reachable(tx: &Tx<'_>, channel: Channel, address: &str, reachable: bool) -> Result<()> {
    if let Some(member) = members::set_reachable(tx, channel, address, reachable)?
        && reachable
    {
        inbox::push_pending(tx, member)?;
    }
    Ok(())
}
