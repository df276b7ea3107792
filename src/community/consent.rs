//! Asking for a member's yes. What they are shown is made from the stored proposal, which is what a yes releases.

use anyhow::Result;
use serde_json::json;

use super::announcements;
use super::directory::{self, Person};
use super::proposals::{self, Answer, Proposal};
use crate::delivery::{Choice, Message, Route};
use crate::ids::MemberId;
use crate::store::Tx;
use crate::wording::Key;

/// Stores a proposal, and shows it with its two buttons.
pub fn propose(tx: &Tx<'_>, member: MemberId, route: &Route, proposal: &Proposal) -> Result<()> {
    show(tx, member, route, &proposals::add(tx, member, proposal)?, proposal)
}

/// Shows each of a member's open proposals anew.
pub fn show_again(tx: &Tx<'_>, member: MemberId, route: &Route) -> Result<()> {
    proposals::open(tx, member)?
        .iter()
        .try_for_each(|(token, proposal)| show(tx, member, route, token, proposal))
}

fn show(tx: &Tx<'_>, member: MemberId, route: &Route, token: &str, proposal: &Proposal) -> Result<()> {
    let about_someone = |other, command: &str, reason: &str| {
        anyhow::Ok(json!({ "person": directory::person(tx, other)?, "command": command, "reason": reason }))
    };
    let (key, values, yes) = match proposal {
        Proposal::Card(card) => {
            let person = directory::person(tx, member)?;
            let values = json!({ "is_update": person.card.is_some(), "person": Person { card: Some(card.profile.clone()), ..person } });
            (Key::CardOffer, values, Key::ButtonPublish)
        }
        Proposal::Relay { to, text } => {
            (Key::RelayOffer, json!({ "to": directory::person(tx, *to)?, "text": text }), Key::ButtonSend)
        }
        Proposal::Announcement(text) => {
            let preview = announcements::message(tx, member, text)?.render(route.language.as_deref())?;
            (Key::AnnounceOffer, json!({ "preview": preview }), Key::ButtonSendToAll)
        }
        Proposal::ClearMemory => (Key::ClearOffer, json!({}), Key::ButtonClear),
        Proposal::Forget => (Key::ForgetOffer, json!({}), Key::ButtonForget),
        Proposal::HideCard => (Key::HideOffer, json!({}), Key::ButtonYes),
        Proposal::Pause(is_paused) => (Key::PauseOffer, json!({ "is_paused": is_paused }), Key::ButtonYes),
        Proposal::Handle(handle) => (Key::HandleOffer, json!({ "handle": handle }), Key::ButtonYes),
        Proposal::Block { other, is_blocked } => (
            Key::BlockOffer,
            about_someone(*other, if *is_blocked { "block" } else { "unblock" }, "")?,
            Key::ButtonYes,
        ),
        Proposal::Report { about, reason } => {
            (Key::BlockOffer, about_someone(*about, "report", reason)?, Key::ButtonYes)
        }
    };
    let no = if key == Key::CardOffer { Key::ButtonNotNow } else { Key::ButtonCancel };
    let choice = |(label, is_yes)| Choice::new(label, &Answer { token: token.into(), is_yes });
    let mut message = Message::new(key, values).asking([(yes, true), (no, false)].map(choice));
    (message.handling.is_private, message.handling.matters_for) = (true, Some(proposal.open_for()));
    route.send(tx, message)
}
