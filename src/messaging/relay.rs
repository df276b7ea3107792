//! Carrying one member's words to another.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{delivery, posts};
use crate::clock::{self, MINUTE};
use crate::community::consent::{self, Subject};
use crate::community::directory::{self, Lookup, Person};
use crate::community::identities::{self, Identity};
use crate::community::outbox::Route;
use crate::community::{MemberId, admission, members};
use crate::config::{Consent, Settings};
use crate::store::Tx;

pub(super) const TEXT_CHARS: usize = 4096;

/// Who wants what sent to whom.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Relay {
    pub recipient: String,
    pub text: String,
    /// The sender typed it in a command. Otherwise a model wrote it.
    pub is_typed: bool,
    /// Its sender must see it first, even where `community.consent` is `auto`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_tap: bool,
}

/// What became of a relay. A tool returns it as it is, and a command puts it into words.
#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Relayed {
    OnItsWay { to: Person },
    WaitingInTheirInbox { to: Person },
    NotSentUntilTheMemberTapsSend { to: Person },
    NotSentNotTakingMessages { to: Person },
    NotSentAmbiguousName { choices: Vec<Person> },
    NotSentUnknownRecipient,
    NotSentTheyHaveLeft,
    NotSentToYourself,
    NotSentTooManyThisMinute,
    OnItsWayToTheGroup,
    NotSentEmpty,
    NotSentTooLong { most_characters: usize },
}

/// Sends a relay, or first asks its sender at `route` if they have yet to stand behind its words or its recipient.
pub fn send(
    tx: &Tx<'_>,
    settings: &Settings,
    sender: MemberId,
    route: &Route,
    relay: &Relay,
) -> Result<Relayed> {
    let (recipient, text) = (&relay.recipient, relay.text.trim());
    if let Some(fault) = fault_in(text) {
        return Ok(fault);
    }
    let to = match directory::look_up(tx, recipient)? {
        Lookup::Found(person) if person.id == sender => return Ok(Relayed::NotSentToYourself),
        Lookup::Found(person) => person,
        Lookup::Unknown => return Ok(Relayed::NotSentUnknownRecipient),
        // Even between the sender and one namesake, since a guess would send words to a stranger.
        Lookup::Ambiguous(choices) => return Ok(Relayed::NotSentAmbiguousName { choices }),
    };
    if (settings.community.consent == Consent::Auto && !relay.needs_tap)
        || (relay.is_typed && to.is_named_exactly(recipient))
    {
        return send_approved(tx, settings, sender, to.id, text);
    }
    let subject = Subject::Relay { to: to.id, text: text.into() };
    consent::propose(tx, sender, route, &subject, "relay_offer", json!({ "to": to, "text": text }))?;
    Ok(Relayed::NotSentUntilTheMemberTapsSend { to: Person { card: None, ..to } })
}

/// Why `text` cannot be sent to anyone.
pub fn fault_in(text: &str) -> Option<Relayed> {
    match text.trim() {
        "" => Some(Relayed::NotSentEmpty),
        text => text.chars().nth(TEXT_CHARS).map(|_| Relayed::NotSentTooLong { most_characters: TEXT_CHARS }),
    }
}

/// Sends text that its sender typed in a command or approved with a tap.
pub fn send_approved(
    tx: &Tx<'_>,
    settings: &Settings,
    sender: MemberId,
    recipient: MemberId,
    text: &str,
) -> Result<Relayed> {
    send_to_all(tx, settings, sender, &[identities::get(tx, recipient)?], text)
}

/// The same, to everyone else in a conversation.
pub(super) fn send_to_all(
    tx: &Tx<'_>,
    settings: &Settings,
    sender: MemberId,
    others: &[Identity],
    text: &str,
) -> Result<Relayed> {
    let (author, most) = (identities::get(tx, sender)?, settings.limits.member_messages_per_minute);
    let person =
        |other: &Identity| directory::person(tx, other.id).map(|person| Person { card: None, ..person });
    for other in others {
        // A group goes on without whoever has left it.
        if others.len() == 1 && identities::is_removed(tx, other.id)? {
            return Ok(Relayed::NotSentTheyHaveLeft);
        }
        // What waited for the screener can come through after its sender was banned.
        if !admission::is_in(tx, sender)? || delivery::obstacle(tx, settings, &author, other)?.is_some() {
            return Ok(Relayed::NotSentNotTakingMessages { to: person(other)? });
        }
    }
    if most > 0 && posts::has_written(tx, sender, most, clock::now() - MINUTE)? {
        return Ok(Relayed::NotSentTooManyThisMinute);
    }
    // It skips whoever has blocked the sender, who is told the same either way.
    delivery::multicast(tx, &author, others, text)?;
    Ok(match others {
        [only] if only.is_agent || members::home(tx, only.id)?.is_some() => {
            Relayed::OnItsWay { to: person(only)? }
        }
        [only] => Relayed::WaitingInTheirInbox { to: person(only)? },
        _ => Relayed::OnItsWayToTheGroup,
    })
}
