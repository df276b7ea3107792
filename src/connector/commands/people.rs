//! Commands about other members: reaching them, and being left alone.

use anyhow::Result;
use serde_json::json;

use super::Call;
use crate::community::directory::{self, Person};
use crate::community::{MemberId, blocks, participation, reports};
use crate::connector::next_steps;
use crate::connector::sharing::Shared;
use crate::delivery::Route;
use crate::ids::IdentityId;
use crate::matching::{rounds, wishes};
use crate::messaging::inbox;
use crate::messaging::relay::Relay;
use crate::store::Tx;
use crate::wording::Key;

const INBOX_SHOWN: u32 = 10;

pub fn intro(call: &Call<'_>) -> Result<()> {
    if call.arguments.is_empty() {
        return call.send_text(Key::IntroUsage, ());
    }
    next_steps::introduce(call.tx, call.member, call.route, call.arguments, true)
}

pub fn send(call: &Call<'_>) -> Result<()> {
    match call.split() {
        (_, "") => call.send_text(Key::SendUsage, ()),
        (recipient, text) => call.share(Shared::Relay(Relay {
            recipient: recipient.into(),
            text: text.into(),
            is_typed: true,
            needs_tap: false,
        })),
    }
}

/// Lists what was delivered before. What was not follows, as messages of its own.
pub fn inbox(call: &Call<'_>) -> Result<()> {
    let entries = inbox::delivered(call.tx, call.member, INBOX_SHOWN)?;
    if !entries.is_empty() || inbox::pending(call.tx, call.member)?.is_empty() {
        call.send_text(Key::Inbox, json!({ "entries": entries }))?;
    }
    inbox::push_pending(call.tx, call.member)
}

pub fn wish(call: &Call<'_>) -> Result<()> {
    call.send_text(Key::WishResult, wishes::add(call.tx, call.member, call.arguments)?)
}

pub fn rounds(call: &Call<'_>) -> Result<()> {
    rounds::show(call.tx, call.settings, call.member, call.route)
}

pub fn pause(call: &Call<'_>, is_paused: bool) -> Result<()> {
    set_paused(call.tx, call.member, call.route, is_paused)
}

pub fn set_paused(tx: &Tx<'_>, member: MemberId, route: &Route, is_paused: bool) -> Result<()> {
    participation::set_paused(tx, member, is_paused)?;
    if !is_paused {
        wishes::wake(tx, member)?;
    }
    route.send_text(tx, if is_paused { Key::Paused } else { Key::Resumed }, ())
}

pub fn block(call: &Call<'_>, is_blocked: bool) -> Result<()> {
    let Some(person) = someone_else(call, call.arguments)? else {
        let blocked = directory::people(call.tx, blocks::of(call.tx, call.member)?)?;
        return call.send_text(Key::BlockUsage, json!({ "blocked": blocked }));
    };
    apply_block(call.tx, call.member, call.route, &person, is_blocked)
}

pub fn apply_block(
    tx: &Tx<'_>,
    member: MemberId,
    route: &Route,
    person: &Person,
    is_blocked: bool,
) -> Result<()> {
    set_blocked(tx, member, person.id, is_blocked)?;
    route.send_text(tx, Key::BlockSet, json!({ "person": person, "is_blocked": is_blocked }))
}

pub fn report(call: &Call<'_>) -> Result<()> {
    let (handle, reason) = call.split();
    let Some(person) = someone_else(call, handle)? else { return call.send_text(Key::ReportUsage, ()) };
    if reason.chars().count() > reports::REASON_CHARS {
        return call.send_text(Key::TooLong, json!({ "most": reports::REASON_CHARS }));
    }
    file_report(call.tx, call.member, call.route, &person, reason)
}

/// Whoever is reported is blocked as well, since an organiser may be a while.
pub fn file_report(
    tx: &Tx<'_>,
    member: MemberId,
    route: &Route,
    person: &Person,
    reason: &str,
) -> Result<()> {
    set_blocked(tx, member, person.id, true)?;
    let is_filed = reports::file(tx, member, person.id, reason)?;
    route.send_text(tx, Key::ReportSent, json!({ "person": person, "is_filed": is_filed }))
}

fn set_blocked(tx: &Tx<'_>, member: MemberId, other: IdentityId, is_blocked: bool) -> Result<()> {
    blocks::set(tx, member, other, is_blocked)?;
    if is_blocked { inbox::drop_from(tx, other, member) } else { Ok(()) }
}

pub(super) fn someone_else(call: &Call<'_>, typed: &str) -> Result<Option<Person>> {
    Ok(directory::exactly(call.tx, typed)?.filter(|person| person.id != call.member))
}
