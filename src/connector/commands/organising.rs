//! The commands that only organisers have.

use anyhow::Result;
use serde_json::json;

use super::Call;
use super::people::someone_else;
use crate::auth::invites::{self, Terms};
use crate::community::names::typed_key;
use crate::community::proposals::Proposal;
use crate::community::{admission, announcements, directory, handles, members, organisers, reports};
use crate::delivery::Message;
use crate::wording::Key;

const MAX_USES: u32 = 1000;

pub fn announce(call: &Call<'_>) -> Result<()> {
    let text = call.arguments;
    if text.is_empty() {
        return call.send_text(Key::AnnounceUsage, ());
    }
    if text.chars().count() > announcements::MAX_CHARS {
        return call.send_text(Key::TooLong, json!({ "most": announcements::MAX_CHARS }));
    }
    call.propose(&Proposal::Announcement(text.into()))
}

pub fn invite(call: &Call<'_>) -> Result<()> {
    let uses = if call.arguments.is_empty() { Ok(1) } else { call.arguments.parse() };
    let Ok(uses @ 1..=MAX_USES) = uses else { return call.send_text(Key::InviteUsage, ()) };
    let issued = invites::issue(
        call.tx,
        Terms { uses, days: invites::USUAL_DAYS, is_organiser: false },
        Some(call.member),
    )?;
    let web_link = issued.web_link.filter(|_| call.settings.public_url.is_some());
    let values = json!({ "link": issued.link, "web_link": web_link, "code": issued.code, "uses": uses, "days": invites::USUAL_DAYS });
    call.route.send(call.tx, Message::new(Key::InviteIssued, values).secret())
}

pub fn organiser(call: &Call<'_>) -> Result<()> {
    let (typed, is_organiser) = match call.split() {
        (first, rest) if first.eq_ignore_ascii_case("remove") && !rest.is_empty() => (rest, false),
        _ => (call.arguments, true),
    };
    let person = directory::exactly(call.tx, typed)?;
    let Some(person) = person.filter(|person| members::is_in(call.tx, person.id).unwrap_or(false)) else {
        return call.send_text(
            Key::OrganiserUsage,
            json!({ "people": directory::people(call.tx, organisers::all(call.tx)?)? }),
        );
    };
    if is_organiser {
        reports::appoint(call.tx, person.id)?;
    } else if organisers::set(call.tx, person.id, false)? && person.id != call.member {
        members::send_text(call.tx, person.id, Key::OrganiserNoMore, ())?;
    }
    call.send_text(Key::OrganiserSet, json!({ "person": person, "is_organiser": is_organiser }))
}

pub fn ban(call: &Call<'_>) -> Result<()> {
    match someone_else(call, call.arguments)?.filter(|person| !person.is_agent) {
        None => call.send_text(Key::BanUsage, ()),
        Some(person) if organisers::is_one(call.tx, person.id)? => call.send_text(Key::BanOrganiser, ()),
        Some(person) => reports::ban(call.tx, person.id).and_then(|()| call.send_text(Key::BanSet, person)),
    }
}

/// It takes any handle that they ever had, since they may have been erased since.
pub fn unban(call: &Call<'_>) -> Result<()> {
    let named = someone_else(call, call.arguments)?.map(|person| person.id);
    let Some(member) = named.or(handles::last_holder(call.tx, &typed_key(call.arguments))?) else {
        return call.send_text(Key::BanUsage, ());
    };
    let was_banned = admission::unban(call.tx, member)?;
    call.send_text(
        Key::BanLifted,
        json!({ "person": directory::person(call.tx, member)?, "was_banned": was_banned }),
    )
}
