//! A member's complaint about another, and what an organiser makes of it.

use anyhow::Result;
use serde::Serialize;

use super::directory::{self, Person};
use super::outbox::{Route, Step};
use super::{MemberId, admission, members, organisers};
use crate::clock::{self, DAY, Millis};
use crate::store::{Db, Tx};

pub const PREFIX: &str = "report:";
pub const REASON_CHARS: usize = 1000;
const MOST_A_DAY: u32 = 5;
/// The most that a new organiser is shown of what has piled up.
const MOST_SHOWN: u32 = 10;
const KEPT_FOR: Millis = 365 * DAY;

#[derive(Serialize)]
pub struct Report {
    pub id: i64,
    pub by: Person,
    pub about: Person,
    pub reason: String,
    pub outcome: Option<String>,
    pub created_at: Millis,
}

/// Tells the organisers. Returns false if the member has made too many today.
pub fn file(tx: &Tx<'_>, member: MemberId, reported: i64, reason: &str) -> Result<bool> {
    let recent = "SELECT 1 FROM reports WHERE member_id = ? AND created_at > ? LIMIT 1 OFFSET ?";
    if tx.exists(recent, (member, clock::now() - DAY, MOST_A_DAY - 1))? {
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
    members::tell(tx, organiser, "organiser_welcome", ())?;
    let open = tx.all(
        "SELECT id FROM reports WHERE outcome IS NULL ORDER BY id DESC LIMIT ?",
        [MOST_SHOWN],
        |row| row.get(0),
    )?;
    open.into_iter()
        .rev()
        .try_for_each(|id| get(tx, id)?.map_or(Ok(()), |report| show(tx, organiser, &report)))
}

/// Makes anew a report that was on its way to `route`, with a button whose value ended in `choice`.
pub fn show_again(tx: &Tx<'_>, route: &Route, choice: &str) -> Result<()> {
    get(tx, parse(choice).0)?.map_or(Ok(()), |report| show_at(tx, route, &report))
}

fn parse(choice: &str) -> (i64, &str) {
    choice.split_once(':').map_or((0, ""), |(id, action)| (id.parse().unwrap_or(0), action))
}

fn show(tx: &Tx<'_>, organiser: MemberId, report: &Report) -> Result<()> {
    members::home(tx, organiser)?
        .filter(|_| organiser != report.about.id)
        .map_or(Ok(()), |home| show_at(tx, &home, report))
}

fn show_at(tx: &Tx<'_>, home: &Route, report: &Report) -> Result<()> {
    let actions = if report.about.is_agent { &["dismiss"][..] } else { &["ban", "dismiss"] };
    let choices = actions.iter().map(|action| home.choice(action, format!("{PREFIX}{}:{action}", report.id)));
    home.ask(tx, "report_received", report, choices.collect::<Result<_>>()?)
}

/// Takes an organiser's tap, of which `choice` is the part after [`PREFIX`].
pub fn tap(tx: &Tx<'_>, member: MemberId, route: &Route, choice: &str) -> Result<Step> {
    let (id, action) = parse(choice);
    let report = match get(tx, id)? {
        Some(report) if organisers::is_one(tx, member)? && report.about.id != member => report,
        _ => return route.remark("tap_closed"),
    };
    let is_ban = action == "ban" && !report.about.is_agent;
    if report.outcome.is_some() {
        return route.remark("report_settled");
    }
    if is_ban && organisers::is_one(tx, report.about.id)? {
        return route.remark("ban_organiser");
    }
    if is_ban {
        ban(tx, report.about.id)?;
        route.tell(tx, "ban_set", &report.about)?;
    } else {
        dismiss(tx, report.id)?;
    }
    Ok(Step::Taken)
}

/// Bans a member, which settles every report about them.
pub fn ban(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    admission::ban(tx, member)?;
    tx.run("UPDATE reports SET outcome = 'banned' WHERE reported_id = ? AND outcome IS NULL", [member])
        .map(drop)
}

pub fn dismiss(tx: &Tx<'_>, id: i64) -> Result<()> {
    tx.run("UPDATE reports SET outcome = 'dismissed' WHERE id = ? AND outcome IS NULL", [id]).map(drop)
}

pub fn get(db: &Db, id: i64) -> Result<Option<Report>> {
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
