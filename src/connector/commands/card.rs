//! Commands about what others see of a member.

use anyhow::Result;
use serde_json::json;

use super::Call;
use crate::community::cards::{self, Author};
use crate::community::outbox::Route;
use crate::community::{MemberId, Profile, directory, memory, offers};
use crate::connector::sharing::Shared;
use crate::store::Tx;

pub fn profile(call: &Call<'_>) -> Result<()> {
    match call.arguments {
        "" => show(call),
        text if text.chars().count() > Profile::SUMMARY_CHARS => {
            call.tell("card_too_long", json!({ "most": Profile::SUMMARY_CHARS }))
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
    let unpublished = known.hidden_card.map(|profile| (profile, Author::Member)).or(summary);
    if person.card.is_some() {
        call.tell("card_shown", json!({ "person": person }))?;
    } else if unpublished.is_none() {
        call.tell("card_missing", &person)?;
    }
    unpublished
        .map_or(Ok(()), |(profile, author)| offers::offer(call.tx, call.member, call.route, &profile, author))
}

pub fn handle(call: &Call<'_>) -> Result<()> {
    match call.arguments.trim_start_matches('@') {
        "" => call.tell("handle_usage", directory::person(call.tx, call.member)?),
        wanted => call.share(Shared::Handle(wanted.to_lowercase())),
    }
}

pub fn hide(tx: &Tx<'_>, member: MemberId, route: &Route) -> Result<()> {
    cards::hide(tx, member)?;
    route.tell(tx, "card_hidden", ())
}
