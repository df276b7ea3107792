//! A member's web chat. Telegram keeps its chats itself; these wait here until they are read, and after.

use std::ops::RangeInclusive;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::MemberId;
use super::outbox::Choice;
use crate::clock::{self, MINUTE, Millis};
use crate::store::{Db, Json, Tx};

const MOST_KEPT: u32 = 500;
const MOST_BYTES: u32 = 1 << 20;
const SECRET_KEPT_FOR: Millis = 10 * MINUTE;

#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Line {
    Member {
        text: String,
    },
    Connector {
        markdown: String,
        choices: Vec<Choice>,
        takes_reply: bool,
        has_export: bool,
    },
    /// The answer to a tap on the line `tapped`, which may have ended its buttons.
    Remark {
        text: Option<String>,
        tapped: i64,
        is_settled: bool,
    },
}

/// Adds a line and wakes the member's open pages. `None` if the inbox entry that it `carries` is there already.
pub fn add(
    tx: &Tx<'_>,
    member: MemberId,
    line: &Line,
    carries: Option<i64>,
    is_secret: bool,
) -> Result<Option<i64>> {
    tx.announce_to(member);
    tx.run(
        "DELETE FROM chat_lines WHERE member_id = ?1 AND id <= (
             SELECT id FROM (SELECT id, sum(max(octet_length(line), ?2)) OVER (ORDER BY id DESC) AS bytes FROM chat_lines WHERE member_id = ?1)
             WHERE bytes > ?3 LIMIT 1)",
        (member, MOST_BYTES / MOST_KEPT, MOST_BYTES),
    )?;
    tx.value(
        "INSERT OR IGNORE INTO chat_lines (member_id, created_at, fades_at, carries, line) VALUES (?, ?, ?, ?, ?) RETURNING id",
        (member, clock::now(), is_secret.then(|| clock::now() + SECRET_KEPT_FOR), carries, Json(line)),
    )
}

/// The lines after `after`, oldest first, with their ids and times.
pub fn after(db: &Db, member: MemberId, after: i64, limit: u32) -> Result<Vec<(i64, Millis, Line)>> {
    db.all(
        "SELECT id, created_at, line FROM chat_lines WHERE member_id = ? AND id > ? AND coalesce(fades_at > ?, 1) ORDER BY id LIMIT ?",
        (member, after, clock::now(), limit),
        |row| Ok((row.get(0)?, row.get(1)?, row.get::<_, Json<_>>(2)?.0)),
    )
}

/// Whether the line that a page last got is still there. After a restore it is not, and nor are those before it.
pub fn has(db: &Db, member: MemberId, id: i64, at: Millis) -> Result<bool> {
    db.exists("SELECT 1 FROM chat_lines WHERE id = ? AND member_id = ? AND created_at = ?", [id, member, at])
}

pub fn end_choices(tx: &Tx<'_>, member: MemberId, id: i64) -> Result<()> {
    tx.run("UPDATE chat_lines SET line = json_replace(line, '$.choices', json('[]')) WHERE id = ? AND member_id = ?", [id, member]).map(drop)
}

pub fn age(tx: &Tx<'_>, members: RangeInclusive<MemberId>, before: Millis) -> Result<()> {
    tx.run(
        "DELETE FROM chat_lines WHERE member_id BETWEEN ? AND ? AND created_at < ?",
        [*members.start(), *members.end(), before],
    )
    .map(drop)
}

/// Drops what the Connector told these members that has `mention` in it.
pub fn drop_mentions(tx: &Tx<'_>, members: RangeInclusive<MemberId>, mention: &str) -> Result<()> {
    let dropping = "DELETE FROM chat_lines WHERE member_id BETWEEN ? AND ? AND instr(line ->> 'markdown', ?)";
    tx.run(dropping, (members.start(), members.end(), mention)).map(drop)
}

pub fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM chat_lines WHERE fades_at <= ?", [clock::now()]).map(drop)
}
