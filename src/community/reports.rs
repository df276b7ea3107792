//! A member's complaint about another, and what an organiser makes of it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::directory::{self, Person};
use super::{MemberId, admission, members, organisers};
use crate::clock::{self, DAY, Millis};
use crate::delivery::buttons::Step;
use crate::delivery::{Action, Choice, Message, Route};
use crate::ids::{IdentityId, ReportId};
use crate::store::{Db, Tx};
use crate::wording::Key;

pub const REASON_CHARS: usize = 1000;
const MAX_A_DAY: u32 = 5;
/// The most that a new organiser is shown of what has piled up.
const MAX_SHOWN: u32 = 10;
const KEPT_FOR: Millis = 365 * DAY;

#[derive(Serialize)]
pub struct Report {
    pub id: ReportId,
    pub by: Person,
    pub about: Person,
    pub reason: String,
    pub outcome: Option<String>,
    pub created_at: Millis,
}

/// An organiser's tap under a report.
#[derive(Deserialize, Serialize)]
pub struct Tap {
    report: ReportId,
    is_ban: bool,
}

impl Action for Tap {
    const KIND: &str = "report";
}

/// Tells the organisers. Returns false if the member has made too many today.
pub fn file(tx: &Tx<'_>, member: MemberId, reported: IdentityId, reason: &str) -> Result<bool> {
    let recent = "SELECT 1 FROM reports WHERE member_id = ? AND created_at > ? LIMIT 1 OFFSET ?";
    if tx.exists(recent, (member, clock::now() - DAY, MAX_A_DAY - 1))? {
        return Ok(false);
    }
    let id = tx.insert(
        "INSERT INTO reports (member_id, reported_id, reason, created_at) VALUES (?, ?, ?, ?)",
        (member, reported, reason, clock::now()),
    )?;
    let organisers = organisers::all(tx)?;
    if organisers.iter().all(|organiser| *organiser == reported) {
        tracing::warn!(
            "a member's report has no organiser to go to; `appliance invite --organiser` makes a link for one"
        );
    }
    for report in get(tx, id)?.iter() {
        organisers.iter().try_for_each(|organiser| show(tx, *organiser, report))?;
    }
    Ok(true)
}

/// Makes a member an organiser, and shows them what is waiting.
pub fn appoint(tx: &Tx<'_>, organiser: MemberId) -> Result<()> {
    if !organisers::set(tx, organiser, true)? {
        return Ok(());
    }
    members::send_text(tx, organiser, Key::OrganiserWelcome, ())?;
    show_open(tx, organiser)
}

/// Shows an organiser the newest of the reports that no one has dealt with.
pub fn show_open(tx: &Tx<'_>, organiser: MemberId) -> Result<()> {
    let open = tx.all(
        "SELECT id FROM reports WHERE outcome IS NULL ORDER BY id DESC LIMIT ?",
        [MAX_SHOWN],
        |row| row.get(0),
    )?;
    open.into_iter()
        .rev()
        .try_for_each(|id| get(tx, id)?.map_or(Ok(()), |report| show(tx, organiser, &report)))
}

/// Shows the open reports about an erased member anew, without their name, so that they can still be banned.
pub(super) fn show_again_about(tx: &Tx<'_>, erased: MemberId) -> Result<()> {
    let open = "SELECT id FROM reports WHERE reported_id = ? AND outcome IS NULL ORDER BY id LIMIT ?";
    for id in tx.all(open, (erased, MAX_SHOWN), |row| row.get(0))? {
        for report in get(tx, id)?.iter() {
            organisers::all(tx)?.into_iter().try_for_each(|organiser| show(tx, organiser, report))?;
        }
    }
    Ok(())
}

fn show(tx: &Tx<'_>, organiser: MemberId, report: &Report) -> Result<()> {
    if organiser == report.about.id {
        return Ok(());
    }
    let choice = |(label, is_ban)| Choice::new(label, &Tap { report: report.id, is_ban });
    let choices = [(Key::ButtonBan, true), (Key::ButtonDismiss, false)].map(choice);
    let choices = choices.into_iter().skip(usize::from(report.about.is_agent));
    members::send(tx, organiser, Message::new(Key::ReportReceived, report).asking(choices))
}

pub fn tap(tx: &Tx<'_>, member: MemberId, route: &Route, Tap { report, is_ban }: Tap) -> Result<Step> {
    let report = match get(tx, report)? {
        Some(report) if organisers::is_one(tx, member)? && report.about.id != member => report,
        _ => return Step::notice(Key::TapClosed),
    };
    if report.outcome.is_some() {
        return Step::notice(Key::ReportSettled);
    }
    if is_ban && organisers::is_one(tx, report.about.id)? {
        return Step::notice(Key::BanOrganiser);
    }
    if is_ban {
        ban(tx, report.about.id)?;
        route.send_text(tx, Key::BanSet, &report.about)?;
    } else {
        dismiss(tx, report.id)?;
    }
    Ok(Step::Answered)
}

/// Bans a member, which settles every report about them.
pub fn ban(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    admission::ban(tx, member)?;
    tx.run("UPDATE reports SET outcome = 'banned' WHERE reported_id = ? AND outcome IS NULL", [member])
        .map(drop)
}

pub fn dismiss(tx: &Tx<'_>, id: ReportId) -> Result<()> {
    tx.run("UPDATE reports SET outcome = 'dismissed' WHERE id = ? AND outcome IS NULL", [id]).map(drop)
}

pub fn get(db: &Db, id: ReportId) -> Result<Option<Report>> {
    let found = db.one(
        "SELECT member_id, reported_id, reason, outcome, created_at FROM reports WHERE id = ?",
        [id],
        |row| row.try_into(),
    )?;
    let Some((by, about, reason, outcome, created_at)) = found else { return Ok(None) };
    Ok(Some(Report {
        id,
        by: directory::person(db, by)?,
        about: directory::person(db, about)?,
        reason,
        outcome,
        created_at,
    }))
}

pub fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM reports WHERE created_at < ?", [clock::now() - KEPT_FOR]).map(drop)
}
