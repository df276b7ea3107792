//! Carrying one member's words to another.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::answering;
use super::replies::Target;
use super::routing::MAX_TEXT_CHARS;
use super::{posts, routing};
use crate::clock::{self, MINUTE};
use crate::community::directory::{self, Lookup, Person};
use crate::community::identities::{self, Identity};
use crate::community::proposals::Proposal;
use crate::community::{MemberId, consent, members};
use crate::config::{Consent, Settings};
use crate::delivery::Message;
use crate::delivery::buttons::Step;
use crate::delivery::{Route, accounts};
use crate::lifecycle::mentions::About;
use crate::store::Tx;
use crate::wording::Key;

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
    consent::propose(tx, sender, route, &Proposal::Relay { to: to.id, text: text.into() })?;
    Ok(Relayed::NotSentUntilTheMemberTapsSend { to: Person { card: None, ..to } })
}

/// Why `text` cannot be sent to anyone.
pub fn fault_in(text: &str) -> Option<Relayed> {
    match text.trim() {
        "" => Some(Relayed::NotSentEmpty),
        text => text
            .chars()
            .nth(MAX_TEXT_CHARS)
            .map(|_| Relayed::NotSentTooLong { most_characters: MAX_TEXT_CHARS }),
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
fn send_to_all(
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
        if !members::is_in(tx, sender)? || routing::obstacle(tx, settings, &author, other)?.is_some() {
            return Ok(Relayed::NotSentNotTakingMessages { to: person(other)? });
        }
    }
    if most > 0 && posts::has_written(tx, sender, most, clock::now() - MINUTE)? {
        return Ok(Relayed::NotSentTooManyThisMinute);
    }
    // It skips whoever has blocked the sender, who is told the same either way.
    routing::multicast(tx, &author, others, text)?;
    Ok(match others {
        [only] if only.is_agent || accounts::is_reachable(tx, only.id)? => {
            Relayed::OnItsWay { to: person(only)? }
        }
        [only] => Relayed::WaitingInTheirInbox { to: person(only)? },
        _ => Relayed::OnItsWayToTheGroup,
    })
}

/// Takes what a member typed in reply to a message from someone else.
pub fn answer(
    tx: &Tx<'_>,
    settings: &Settings,
    member: MemberId,
    route: &Route,
    target: &Target,
    text: &str,
) -> Result<()> {
    let others = match *target {
        Target::Conversation(conversation) => posts::others(tx, conversation, member)?,
        Target::Member(other) => vec![identities::get(tx, other)?],
        Target::Field { collective, field } => {
            let Step::Notice(notice) = answering::typed(tx, member, route, collective, field, text)? else {
                return Ok(());
            };
            let notice = crate::text::escape_markdown(&notice.render(route.language.as_deref())?);
            // A correction is likely to be sent as a reply to this.
            return route.send(tx, Message::written(notice, About::default()).answered_to(target));
        }
    };
    let sent = fault_in(text).map_or_else(|| send_to_all(tx, settings, member, &others, text.trim()), Ok)?;
    route.send_text(tx, Key::RelayResult, sent)
}
