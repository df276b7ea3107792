//! Commands about what others see of a member.

use anyhow::Result;
use serde_json::json;

use super::Call;
use crate::community::{Author, cards};
use crate::community::{MemberId, Profile, directory, memory, offers};
use crate::connector::sharing::Shared;
use crate::delivery::Route;
use crate::store::Tx;
use crate::wording::Key;

pub fn profile(call: &Call<'_>) -> Result<()> {
    match call.arguments {
        "" => show(call),
        text if text.chars().count() > Profile::SUMMARY_CHARS => {
            call.send_text(Key::CardTooLong, json!({ "most": Profile::SUMMARY_CHARS }))
        }
        text => call.share(Shared::Card {
            text: text.into(),
            times_hidden: memory::get(call.tx, call.member)?.times_hidden,
        }),
    }
}

/// Shows the card, and offers the one that they hid, or else a private summary that says something new.
fn show(call: &Call<'_>) -> Result<()> {
    let (person, known) = (directory::person(call.tx, call.member)?, memory::get(call.tx, call.member)?);
    let summary = known
        .profile
        .filter(|profile| Some(profile) != person.card.as_ref())
        .map(|profile| (profile, Author::Model));
    // A summary is newer than a card that the model wrote, but never replaces the member's own words.
    let hidden = known.hidden_card.map(|card| (card.profile, card.author));
    let unpublished = hidden.clone().filter(|(_, author)| *author == Author::Member).or(summary).or(hidden);
    if person.card.is_some() {
        call.send_text(Key::CardShown, json!({ "person": person }))?;
    } else if unpublished.is_none() {
        call.send_text(Key::CardMissing, &person)?;
    }
    unpublished
        .map_or(Ok(()), |(profile, author)| offers::offer(call.tx, call.member, call.route, &profile, author))
}

pub fn handle(call: &Call<'_>) -> Result<()> {
    match call.arguments.trim_start_matches('@') {
        "" => call.send_text(Key::HandleUsage, directory::person(call.tx, call.member)?),
        wanted => call.share(Shared::Handle(wanted.to_lowercase())),
    }
}

pub fn hide(tx: &Tx<'_>, member: MemberId, route: &Route) -> Result<()> {
    cards::hide(tx, member)?;
    route.send_text(tx, Key::CardHidden, ())
}
