//! The commands that only organisers have.

use anyhow::Result;
use serde_json::json;

use super::Call;
use super::people::someone_else;
use crate::community::consent::{self, Subject};
use crate::community::invites::{self, Terms};
use crate::community::{admission, announcements, directory, handles, members, organisers, reports};

const MOST_USES: u32 = 1000;

pub fn announce(call: &Call<'_>) -> Result<()> {
    let text = call.arguments;
    if text.is_empty() {
        return call.tell("announce_usage", ());
    }
    if text.chars().count() > announcements::TEXT_CHARS {
        return call.tell("too_long", json!({ "most": announcements::TEXT_CHARS }));
    }
    let preview = call.route.say("announcement", announcements::values(call.tx, call.member, text)?)?;
    consent::propose(
        call.tx,
        call.member,
        call.route,
        &Subject::Announcement(text.into()),
        "announce_offer",
        json!({ "preview": preview }),
    )
}

pub fn invite(call: &Call<'_>) -> Result<()> {
    let uses = if call.arguments.is_empty() { Ok(1) } else { call.arguments.parse() };
    let Ok(uses @ 1..=MOST_USES) = uses else { return call.tell("invite_usage", ()) };
    let issued = invites::issue(
        call.tx,
        Terms { uses, days: invites::USUAL_DAYS, is_organiser: false },
        Some(call.member),
    )?;
    let web_link = issued.web_link.filter(|_| call.settings.public_url.is_some());
    let values = json!({ "link": issued.link, "web_link": web_link, "code": issued.code, "uses": uses, "days": invites::USUAL_DAYS });
    call.route.confide(call.tx, "invite_issued", values)
}

pub fn organiser(call: &Call<'_>) -> Result<()> {
    let (typed, is_organiser) = match call.split() {
        (first, rest) if first.eq_ignore_ascii_case("remove") && !rest.is_empty() => (rest, false),
        _ => (call.arguments, true),
    };
    let person = directory::exactly(call.tx, typed)?;
    let Some(person) = person.filter(|person| admission::is_in(call.tx, person.id).unwrap_or(false)) else {
        return call.tell(
            "organiser_usage",
            json!({ "people": directory::people(call.tx, organisers::all(call.tx)?)? }),
        );
    };
    if is_organiser {
        reports::appoint(call.tx, person.id)?;
    } else if organisers::set(call.tx, person.id, false)? && person.id != call.member {
        members::tell(call.tx, person.id, "organiser_no_more", ())?;
    }
    call.tell("organiser_set", json!({ "person": person, "is_organiser": is_organiser }))
}

pub fn ban(call: &Call<'_>) -> Result<()> {
    match someone_else(call, call.arguments)?.filter(|person| !person.is_agent) {
        None => call.tell("ban_usage", ()),
        Some(person) if organisers::is_one(call.tx, person.id)? => call.tell("ban_organiser", ()),
        Some(person) => reports::ban(call.tx, person.id).and_then(|()| call.tell("ban_set", person)),
    }
}

/// It takes any handle that they ever had, since they may have been erased since.
pub fn unban(call: &Call<'_>) -> Result<()> {
    let named = someone_else(call, call.arguments)?.map(|person| person.id);
    let Some(member) = named.or(handles::last_holder(call.tx, &directory::typed_key(call.arguments))?) else {
        return call.tell("ban_usage", ());
    };
    let was_banned = admission::unban(call.tx, member)?;
    call.tell(
        "ban_lifted",
        json!({ "person": directory::person(call.tx, member)?, "was_banned": was_banned }),
    )
}
