//! What has been sent to someone. An entry is delivered only once their channel has taken it.

use anyhow::Result;
use rusqlite::Row;
use serde::Serialize;

use super::posts;
use crate::clock::{self, Millis};
use crate::community::outbox::{Outgoing, Route};
use crate::community::{MemberId, members};
use crate::store::{Db, Json, Tx};
use crate::{assets, jobs};

/// The most entries listed or pushed at once.
const PAGE: u32 = 50;

#[derive(Serialize)]
pub struct Entry {
    #[serde(skip)]
    pub id: i64,
    pub from: String,
    pub handle: String,
    pub sent: String,
    pub text: String,
}

/// Selects what [`read_entry`] reads.
macro_rules! entries {
    ($rest:literal) => {
        concat!(
            "SELECT inbox.id, coalesce(name, handle), handle, posts.created_at, content FROM inbox
             JOIN posts ON posts.id = post_id
             JOIN identities ON identities.id = author_id
             LEFT JOIN members ON members.id = author_id ",
            $rest
        )
    };
}

/// Files a post for `recipient` and sends it to their chat. Returns whether they can be reached.
pub(super) fn add(tx: &Tx<'_>, recipient: MemberId, post: i64) -> Result<bool> {
    let id = file(tx, recipient, post)?;
    push(tx, recipient, &tx.all(entries!("WHERE inbox.id = ?"), [id], read_entry)?)
}

/// Files a post as undelivered, and returns the entry's id.
pub fn file(tx: &Tx<'_>, recipient: MemberId, post: i64) -> Result<i64> {
    tx.insert("INSERT INTO inbox (recipient_id, post_id) VALUES (?, ?)", [recipient, post])
}

/// Undelivered entries, oldest first.
pub fn pending(db: &Db, member: MemberId) -> Result<Vec<Entry>> {
    db.all(
        entries!("WHERE recipient_id = ? AND delivered_at IS NULL ORDER BY inbox.id LIMIT ?"),
        (member, PAGE),
        read_entry,
    )
}

/// The last `limit` delivered entries, oldest first.
pub fn delivered(db: &Db, member: MemberId, limit: u32) -> Result<Vec<Entry>> {
    let mut newest = db.all(
        entries!("WHERE recipient_id = ? AND delivered_at IS NOT NULL ORDER BY delivered_at DESC, inbox.id DESC LIMIT ?"),
        (member, limit),
        read_entry,
    )?;
    newest.reverse();
    Ok(newest)
}

/// Sends undelivered entries to the member's chat again, and returns them.
/// One that is still on its way arrives once: the channel skips what [`is_delivered`].
pub fn push_pending(tx: &Tx<'_>, member: MemberId) -> Result<Vec<Entry>> {
    let entries = pending(tx, member)?;
    push(tx, member, &entries)?;
    Ok(entries)
}

/// Notes that a chat has taken a message. Once its line is clear, whatever still waits for its member follows.
pub fn after_delivery(tx: &Tx<'_>, message: &Outgoing) -> Result<()> {
    if let Some(entry) = message.carries {
        mark_delivered(tx, entry, clock::now())?;
    }
    let Route { channel, address, .. } = &message.to;
    let owed = "SELECT member_id FROM accounts JOIN inbox ON recipient_id = member_id WHERE channel = ? AND address = ? AND delivered_at IS NULL";
    match tx.value(owed, (channel, address))? {
        Some(member) if !jobs::is_busy(tx, channel.delivery_job(), address)? => {
            push_pending(tx, member).map(drop)
        }
        _ => Ok(()),
    }
}

/// Hands undelivered entries straight to their recipient.
pub fn take_pending(tx: &Tx<'_>, member: MemberId) -> Result<Vec<Entry>> {
    let entries = pending(tx, member)?;
    entries.iter().try_for_each(|entry| mark_delivered(tx, entry.id, clock::now()))?;
    Ok(entries)
}

fn push(tx: &Tx<'_>, member: MemberId, entries: &[Entry]) -> Result<bool> {
    let Some(home) = members::home(tx, member)? else { return Ok(false) };
    for entry in entries {
        Outgoing { carries: Some(entry.id), ..home.message(assets::say("relay_received", entry)?) }
            .send(tx)?;
    }
    Ok(true)
}

/// The last few messages to and from a member since `since`, oldest first, without their text.
pub fn traffic(db: &Db, member: MemberId, since: Millis) -> Result<Vec<String>> {
    db.all(
        "SELECT note FROM (
             SELECT * FROM (
                 SELECT 'sent to ' || handle || iif(delivered_at IS NULL, ', not yet delivered', ', delivered') AS note, post_id
                 FROM posts JOIN inbox ON post_id = posts.id JOIN identities ON identities.id = recipient_id
                 WHERE author_id = ?1 AND created_at > ?2 ORDER BY created_at DESC LIMIT 3)
             UNION ALL
             SELECT * FROM (
                 SELECT 'received from ' || handle, post_id
                 FROM inbox JOIN posts ON post_id = posts.id JOIN identities ON identities.id = author_id
                 WHERE recipient_id = ?1 AND delivered_at > ?2 ORDER BY delivered_at DESC LIMIT 3)
         ) ORDER BY post_id",
        [member, since],
        |row| row.get(0),
    )
}

pub fn is_delivered(db: &Db, entry: i64) -> Result<bool> {
    db.exists("SELECT 1 FROM inbox WHERE id = ? AND delivered_at IS NOT NULL", [entry])
}

pub fn mark_delivered(tx: &Tx<'_>, entry: i64, at: Millis) -> Result<()> {
    tx.run("UPDATE inbox SET delivered_at = ? WHERE id = ? AND delivered_at IS NULL", [at, entry])?;
    Ok(())
}

pub(super) fn undelivered_from(db: &Db, author: MemberId, recipient: MemberId) -> Result<u32> {
    let count = db.value(
        "SELECT count(*) FROM inbox JOIN posts ON posts.id = post_id
         WHERE recipient_id = ? AND delivered_at IS NULL AND author_id = ?",
        [recipient, author],
    )?;
    Ok(count.unwrap_or(0))
}

fn read_entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    Ok(Entry {
        id: row.get(0)?,
        from: row.get(1)?,
        handle: row.get(2)?,
        sent: clock::date_time(row.get(3)?),
        text: posts::text_of(row.get::<_, Json<_>>(4)?.0),
    })
}
