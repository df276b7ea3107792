//! Each member's one conversation, across channels: what they wrote, and every message to them.

use std::ops::RangeInclusive;

use anyhow::Result;
use rusqlite::Row;
use serde::{Deserialize, Serialize};

use super::chat::{ChannelId, Platform};
use super::message::Message;
use crate::clock::{self, MINUTE, Millis};
use crate::ids::{LineId, MemberId};
use crate::jobs::Priority;
use crate::lifecycle::mentions::{self, About};
use crate::store::{Db, Json, Tx, Word};
use crate::wording::Key;

const MAX_LINES: u32 = 500;
const MAX_BYTES: u32 = 1 << 20;
/// Trimming reads the whole transcript, so it follows one line in this many, and any of [`LARGE_BYTES`].
const TRIM_EVERY: u32 = 32;
const LARGE_BYTES: usize = 8 << 10;
/// How long a secret waits for someone to look at it.
const SECRET_KEPT_FOR: Millis = 10 * MINUTE;

#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Content<M = Message> {
    Member { text: String },
    Connector(M),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// A job is taking it to a channel.
    Sending,
    /// No channel can take it now.
    Waiting,
    /// A channel took it, or the member saw it.
    Delivered,
    /// Its job gave up.
    Failed,
}

pub struct Line {
    pub id: LineId,
    pub at: Millis,
    /// What its member read at the time.
    pub language: Option<String>,
    /// A message that has been answered or withdrawn has no choices.
    pub content: Content,
}

/// Selects what [`read_line`] reads.
macro_rules! lines {
    ($rest:literal) => {
        concat!("SELECT id, created_at, language, line, about, buttons IN ('open', 'lasting'), fades_at IS NOT NULL FROM transcript ", $rest)
    };
}

/// What the transcript needs to know of a new message.
pub(super) struct Entry<'a> {
    pub message: &'a Message,
    pub language: Option<&'a str>,
    pub state: State,
    pub priority: Priority,
    /// Where a reply belongs. Anything else goes wherever its member can be reached.
    pub platform: Option<&'a Platform>,
}

/// Adds what a member wrote.
pub fn add_own(tx: &Tx<'_>, member: MemberId, text: String) -> Result<LineId> {
    let line = serde_json::to_string(&Content::<()>::Member { text })?;
    let insert = "INSERT INTO transcript (member_id, created_at, line) VALUES (?, ?, ?)";
    let id = tx.insert(insert, (member, clock::now(), &line))?;
    after_adding(tx, member, line.len()).map(|()| id)
}

pub(super) fn add(tx: &Tx<'_>, member: MemberId, entry: &Entry<'_>) -> Result<LineId> {
    let Entry { message, language, state, priority, platform } = entry;
    let (now, handling) = (clock::now(), &message.handling);
    let line = serde_json::to_string(&Content::Connector(&Message {
        about: About::default(),
        ..(*message).clone()
    }))?;
    let buttons =
        (!message.choices.is_empty()).then_some(if handling.is_question { "open" } else { "lasting" });
    let id = tx.insert(
        "INSERT INTO transcript (member_id, created_at, line, language, about, buttons, state, priority, platform,
                                 is_private, expires_at, fades_at, carries, mailing)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            member, now, &line, language, &message.about, buttons, Word(state), priority, platform,
            handling.is_private || platform.is_some(),
            handling.matters_for.map(|time| now + time),
            handling.is_secret.then_some(now + SECRET_KEPT_FOR),
            handling.carries,
            handling.mailing,
        ),
    )?;
    mentions::note(tx, member, &message.about)?;
    after_adding(tx, member, line.len()).map(|()| id)
}

fn after_adding(tx: &Tx<'_>, member: MemberId, bytes: usize) -> Result<()> {
    tx.announce_to(member);
    if bytes < LARGE_BYTES && fastrand::u32(..TRIM_EVERY) > 0 {
        return Ok(());
    }
    tx.run(
        "DELETE FROM transcript WHERE id IN (
             SELECT id FROM (SELECT id, sum(max(octet_length(line), ?2)) OVER (ORDER BY id DESC) AS bytes
                             FROM transcript WHERE member_id = ?1 AND coalesce(is_pending AND coalesce(expires_at > ?4, 1), 0) = 0)
             WHERE bytes > ?3)",
        (member, MAX_BYTES / MAX_LINES, MAX_BYTES, clock::now()),
    )
    .map(drop)
}

/// Marks a line as about more members than it was known to be.
pub fn tag(tx: &Tx<'_>, member: MemberId, id: LineId, about: &About) -> Result<()> {
    if about.is_empty() {
        return Ok(());
    }
    let Some(mut all): Option<About> = tx.value("SELECT about FROM transcript WHERE id = ?", [id])? else {
        return Ok(());
    };
    all.add(about);
    tx.run("UPDATE transcript SET about = ? WHERE id = ?", (all, id))?;
    mentions::note(tx, member, about)
}

/// The id of each line that a page should show, oldest first, and how often it has changed.
pub fn versions(db: &Db, member: MemberId) -> Result<Vec<(LineId, u32)>> {
    let query =
        "SELECT id, edits FROM transcript WHERE member_id = ? AND coalesce(fades_at > ?, 1) ORDER BY id";
    db.all(query, (member, clock::now()), |row| row.try_into())
}

pub fn get(db: &Db, member: MemberId, id: LineId) -> Result<Option<Line>> {
    db.one(lines!("WHERE id = ? AND member_id = ?"), (id, member), read_line)
}

/// A line that has yet to be handed to a channel. Its member may have seen it, but that notified no one.
pub(super) fn to_send(db: &Db, id: LineId) -> Result<Option<Line>> {
    db.one(lines!("WHERE id = ? AND (state != 'delivered' OR is_seen)"), [id], read_line)
}

/// The message that `channel` knows as `receipt`, unless it is gone or was a secret.
pub fn by_receipt(db: &Db, member: MemberId, channel: &ChannelId, receipt: &str) -> Result<Option<Line>> {
    db.one(
        lines!("WHERE member_id = ? AND fades_at IS NULL AND instr(receipts, ?) ORDER BY id DESC"),
        (member, receipt_entry(channel, receipt)),
        read_line,
    )
}

fn receipt_entry(channel: &ChannelId, receipt: &str) -> String {
    format!("<{} {receipt}>", channel.0)
}

/// Notes that a channel has taken a piece of a line, and with `is_whole` all of it.
pub(super) fn note_taken(
    tx: &Tx<'_>,
    id: LineId,
    receipt: Option<(&ChannelId, &str)>,
    is_whole: bool,
) -> Result<()> {
    let is_fading: Option<bool> = tx.value(
        "UPDATE transcript SET receipts = concat(receipts, ?1), state = iif(?2, 'delivered', state), is_seen = is_seen AND NOT ?2
         WHERE id = ?3 RETURNING fades_at IS NOT NULL",
        (receipt.map(|(channel, receipt)| receipt_entry(channel, receipt)), is_whole, id),
    )?;
    if is_whole && is_fading == Some(true) {
        remove(tx, id)?;
    }
    Ok(())
}

/// Changes the state of a line that has not been delivered.
pub(super) fn set_state(tx: &Tx<'_>, id: LineId, state: State) -> Result<()> {
    tx.run("UPDATE transcript SET state = ? WHERE id = ? AND state != 'delivered'", (Word(state), id))
        .map(drop)
}

/// Notes that a member has seen every line up to `last`. One that is on its way to a channel still goes there.
pub fn mark_seen(tx: &Tx<'_>, member: MemberId, last: LineId) -> Result<()> {
    tx.run(
        "UPDATE transcript SET is_seen = state = 'sending', state = 'delivered' WHERE member_id = ? AND id <= ? AND state != 'delivered'",
        (member, last),
    )
    .map(drop)
}

/// Notes that a member who is writing on the web has seen the answers that waited there.
pub fn mark_replies_seen(tx: &Tx<'_>, member: MemberId, platform: &Platform) -> Result<()> {
    let seen = "UPDATE transcript INDEXED BY transcript_waiting SET state = 'delivered' WHERE member_id = ? AND state = 'waiting' AND platform = ?";
    tx.run(seen, (member, platform)).map(drop)
}

/// Notes that a member has had the inbox entry `entry` by some other way than a channel.
pub fn mark_carried(tx: &Tx<'_>, entry: i64) -> Result<()> {
    tx.run("UPDATE transcript SET state = 'delivered' WHERE carries = ?", [entry]).map(drop)
}

pub fn is_carried(db: &Db, entry: i64) -> Result<bool> {
    db.exists("SELECT 1 FROM transcript WHERE carries = ?", [entry])
}

/// Takes back a message that no longer matters: all of it if it has not arrived, and otherwise its buttons.
/// Returns whether it was still undelivered.
pub fn withdraw(tx: &Tx<'_>, id: LineId) -> Result<bool> {
    let is_undelivered = tx.exists("SELECT 1 FROM transcript WHERE id = ? AND state != 'delivered'", [id])?;
    if is_undelivered {
        return remove(tx, id).map(|()| true);
    }
    let closing = "UPDATE transcript SET buttons = NULL, edits = edits + 1 WHERE id = ? AND buttons = 'open' RETURNING member_id";
    tx.value(closing, [id])?.into_iter().for_each(|member: MemberId| tx.announce_to(member));
    Ok(false)
}

fn remove(tx: &Tx<'_>, id: LineId) -> Result<()> {
    let owner = tx.value("DELETE FROM transcript WHERE id = ? RETURNING member_id", [id])?;
    owner.into_iter().for_each(|member: MemberId| tx.announce_to(member));
    Ok(())
}

/// How the lines of one mailing stand.
#[derive(Clone, Copy, Serialize)]
pub struct MailingCounts {
    pub delivered: u32,
    pub sending: u32,
    pub waiting: u32,
    pub failed: u32,
}

pub fn count_mailing(db: &Db, mailing: i64) -> Result<MailingCounts> {
    let query = "SELECT state, count(*) FROM transcript WHERE mailing = ? GROUP BY state";
    let counts: Vec<(Word<State>, u32)> = db.all(query, [mailing], |row| row.try_into())?;
    let count = |state| counts.iter().find(|(found, _)| found.0 == state).map_or(0, |(_, count)| *count);
    let [delivered, sending, waiting, failed] =
        [State::Delivered, State::Sending, State::Waiting, State::Failed].map(count);
    Ok(MailingCounts { delivered, sending, waiting, failed })
}

/// Takes back what has not arrived of the mailings that are about `author`.
pub fn withdraw_mailings(tx: &Tx<'_>, author: MemberId) -> Result<()> {
    let withdrawing = "DELETE FROM transcript WHERE mailing IS NOT NULL AND state != 'delivered' AND about ->> 0 = ? RETURNING member_id";
    tx.all(withdrawing, [author], |row| row.get(0))?
        .into_iter()
        .for_each(|member: MemberId| tx.announce_to(member));
    Ok(())
}

/// Takes back the messages of the wording `key` about `subject` that have not arrived: `reader`'s, or everyone's.
/// Returns whether there were any.
pub fn withdraw_about(tx: &Tx<'_>, key: Key, subject: MemberId, reader: Option<MemberId>) -> Result<bool> {
    let lines: Vec<LineId> = tx.all(
        "SELECT id FROM mentions CROSS JOIN transcript USING (member_id)
         WHERE about_id = ?1 AND coalesce(member_id = ?2, 1) AND state != 'delivered'
             AND line ->> '$.parts[0].key' = ?3 AND ?1 IN (SELECT value FROM json_each(about))",
        (subject, reader, key.name()),
        |row| row.get(0),
    )?;
    lines.iter().try_for_each(|line| remove(tx, *line)).map(|()| !lines.is_empty())
}

/// `holder`'s lines about `subject` that carry an inbox entry, each with that entry.
pub fn carrying_about(db: &Db, holder: MemberId, subject: MemberId) -> Result<Vec<(LineId, i64)>> {
    db.all(
        "SELECT id, carries FROM transcript WHERE member_id = ? AND carries IS NOT NULL AND ? IN (SELECT value FROM json_each(about))",
        (holder, subject),
        |row| row.try_into(),
    )
}

/// Changes what a line says and whom it is about, but not its buttons.
/// A platform's copy still has the old words, so they can no longer be quoted.
pub fn rewrite(tx: &Tx<'_>, id: LineId, message: &Message) -> Result<()> {
    tx.run(
        "UPDATE transcript SET line = json_set(line, '$.parts', json(?)), about = ?, receipts = NULL, edits = edits + 1 WHERE id = ?",
        (Json(&message.parts), &message.about, id),
    )
    .map(drop)
}

/// Deletes `holder`'s lines about an erased member. An answer leaves a note, since they may be waiting for it.
pub(super) fn forget(tx: &Tx<'_>, holder: MemberId, erased: MemberId) -> Result<()> {
    tx.announce_to(holder);
    tx.run(
        "UPDATE transcript SET line = ?3, about = NULL, buttons = NULL, receipts = NULL, edits = edits + 1
         WHERE member_id = ?1 AND platform IS NOT NULL AND ?2 IN (SELECT value FROM json_each(about))",
        (holder, erased, Json(Content::Connector(Message::new(Key::AboutSomeoneGone, ())))),
    )?;
    tx.run(
        "DELETE FROM transcript WHERE member_id = ?1 AND ?2 IN (SELECT value FROM json_each(about))",
        (holder, erased),
    )
    .map(drop)
}

/// Deletes a member's conversation with the Connector. What others sent them stays, and so do open questions.
pub(super) fn clear(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.announce_to(member);
    // An answer that is on its way goes once it has arrived.
    tx.run(
        "UPDATE transcript SET fades_at = ?2 WHERE member_id = ?1 AND is_private AND state = 'sending' AND buttons IS NOT 'open'",
        (member, clock::now()),
    )?;
    tx.run(
        "DELETE FROM transcript WHERE member_id = ?1 AND is_private AND state != 'sending'
             AND NOT (buttons IS 'open' AND coalesce(expires_at > ?2, 1))",
        (member, clock::now()),
    )
    .map(drop)
}

pub(super) fn age(tx: &Tx<'_>, ids: RangeInclusive<i64>, before: Millis) -> Result<()> {
    let aging = "DELETE FROM transcript WHERE id BETWEEN ? AND ? AND created_at < ?
                     AND coalesce(is_pending AND coalesce(expires_at > ?, 1), 0) = 0 RETURNING member_id";
    let owners = tx.all(aging, (*ids.start(), *ids.end(), before, clock::now()), |row| row.get(0))?;
    owners.into_iter().for_each(|member: MemberId| tx.announce_to(member));
    Ok(())
}

pub(super) fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM transcript WHERE fades_at <= ? AND state != 'sending'", [clock::now()]).map(drop)
}

fn read_line(row: &Row<'_>) -> rusqlite::Result<Line> {
    let Json(mut content) = row.get(3)?;
    if let Content::<Message>::Connector(message) = &mut content {
        (message.about, message.handling.is_secret) = (row.get(4)?, row.get(6)?);
        if row.get::<_, Option<bool>>(5)? != Some(true) {
            message.choices.clear();
        }
    }
    Ok(Line { id: row.get(0)?, at: row.get(1)?, language: row.get(2)?, content })
}
