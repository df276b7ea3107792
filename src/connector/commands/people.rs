//! Commands about other members: reaching them, and being left alone.

use anyhow::Result;
use serde_json::json;

use super::Call;
use crate::community::directory::{self, Person};
use crate::community::outbox::Route;
use crate::community::{MemberId, blocks, participation, reports};
use crate::connector::next_steps;
use crate::connector::sharing::Shared;
use crate::matching::{rounds, wishes};
use crate::messaging::inbox;
use crate::messaging::relay::Relay;
use crate::store::Tx;

const INBOX_SHOWN: u32 = 10;

pub fn intro(call: &Call<'_>) -> Result<()> {
    if call.arguments.is_empty() {
        return call.tell("intro_usage", ());
    }
    next_steps::introduce(call.tx, call.member, call.route, call.arguments, true)
}

pub fn send(call: &Call<'_>) -> Result<()> {
    match call.split() {
        (_, "") => call.tell("send_usage", ()),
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
        call.tell("inbox", json!({ "entries": entries }))?;
    }
    inbox::push_pending(call.tx, call.member).map(drop)
}

pub fn wish(call: &Call<'_>) -> Result<()> {
    call.tell("wish_result", wishes::add(call.tx, call.member, call.arguments)?)
}

pub fn rounds(call: &Call<'_>) -> Result<()> {
    rounds::show(call.tx, call.settings, call.member, call.route)
}

pub fn pause(call: &Call<'_>, is_paused: bool) -> Result<()> {
    participation::set_paused(call.tx, call.member, is_paused)?;
    if !is_paused {
        wishes::wake(call.tx, call.member)?;
    }
    call.tell(if is_paused { "paused" } else { "resumed" }, ())
}

pub fn block(call: &Call<'_>, is_blocked: bool) -> Result<()> {
    let Some(person) = someone_else(call, call.arguments)? else {
        let blocked = directory::people(call.tx, blocks::of(call.tx, call.member)?)?;
        return call.tell("block_usage", json!({ "blocked": blocked }));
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
    route.tell(tx, "block_set", json!({ "person": person, "is_blocked": is_blocked }))
}

pub fn report(call: &Call<'_>) -> Result<()> {
    let (handle, reason) = call.split();
    let Some(person) = someone_else(call, handle)? else { return call.tell("report_usage", ()) };
    if reason.chars().count() > reports::REASON_CHARS {
        return call.tell("too_long", json!({ "most": reports::REASON_CHARS }));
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
    route.tell(tx, "report_sent", json!({ "person": person, "is_filed": is_filed }))
}

fn set_blocked(tx: &Tx<'_>, member: i64, other: i64, is_blocked: bool) -> Result<()> {
    blocks::set(tx, member, other, is_blocked)?;
    if is_blocked { inbox::drop_from(tx, other, member) } else { Ok(()) }
}

pub(super) fn someone_else(call: &Call<'_>, typed: &str) -> Result<Option<Person>> {
    Ok(directory::exactly(call.tx, typed)?.filter(|person| person.id != call.member))
}
