//! An inbox as a member has it. An entry is delivered only once their channel has taken it.

use anyhow::Result;
use rusqlite::Row;
use serde::Serialize;
use serde_json::{Value, json};

use super::mailbox::{self, Parcel};
use super::replies::Target;
use super::{asking, posts};
use crate::clock::{self, Millis};
use crate::community::outbox::{Outgoing, Route};
use crate::community::{MemberId, members};
use crate::jobs;
use crate::store::{Db, Json, Tx};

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
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_agent: bool,
    #[serde(skip)]
    conversation: i64,
    #[serde(skip)]
    collective: Option<i64>,
    #[serde(skip)]
    is_result: bool,
}

/// Selects what [`read_entry`] reads.
macro_rules! entries {
    ($rest:literal) => {
        concat!(
            "SELECT inbox.id, coalesce(name, handle), handle, posts.created_at, content, kind = 'agent', conversation_id,
                    collective_id, item
             FROM inbox
             JOIN posts ON posts.id = post_id
             JOIN identities ON identities.id = author_id
             LEFT JOIN members ON members.id = author_id ",
            $rest
        )
    };
}

/// Files a parcel for a member, and sends it to their chat if they can be reached.
pub(super) fn add(tx: &Tx<'_>, recipient: MemberId, parcel: &Parcel) -> Result<()> {
    let id = mailbox::file(tx, recipient, parcel, None)?;
    push(tx, recipient, &tx.all(entries!("WHERE inbox.id = ?"), [id], read_entry)?)
}

/// Undelivered entries, oldest first.
pub fn pending(db: &Db, member: MemberId) -> Result<Vec<Entry>> {
    db.all(
        entries!("WHERE recipient_id = ? AND delivered_at IS NULL ORDER BY inbox.id LIMIT ?"),
        (member, PAGE),
        read_entry,
    )
}

pub fn undelivered(db: &Db, member: MemberId) -> Result<u32> {
    Ok(db
        .value("SELECT count(*) FROM inbox WHERE recipient_id = ? AND delivered_at IS NULL", [member])?
        .unwrap_or(0))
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

fn push(tx: &Tx<'_>, member: MemberId, entries: &[Entry]) -> Result<()> {
    let Some(home) = members::home(tx, member)? else { return Ok(()) };
    for entry in entries {
        let message = match entry.collective {
            Some(collective) => asking::prompt(tx, member, collective, &home)?,
            None => Some(render(tx, member, entry, &home)?),
        };
        match message {
            Some(message) => Outgoing { carries: Some(entry.id), ..message }.send(tx)?,
            // A question that closed while they were away.
            None => _ = tx.run("DELETE FROM inbox WHERE id = ?", [entry.id])?,
        }
    }
    Ok(())
}

fn render(db: &Db, member: MemberId, entry: &Entry, home: &Route) -> Result<Outgoing> {
    let others = posts::others(db, entry.conversation, member)?;
    if entry.is_result {
        return Ok(home.message(home.say("ask_result", entry)?));
    }
    let group: Vec<&str> =
        others.iter().filter(|_| others.len() > 1).map(|other| other.handle.as_str()).collect();
    let markdown = home.say("post_received", json!({ "entry": entry, "group": group.join(", ") }))?;
    Ok(Outgoing {
        reply_target: Some(json!(Target::Conversation(entry.conversation))),
        ..home.message(markdown)
    })
}

/// A message to or from a member, without its text.
#[derive(Serialize)]
pub struct Traffic {
    /// The other party's.
    pub handle: String,
    /// The member wrote it.
    pub is_own: bool,
    pub is_delivered: bool,
}

/// The last few messages to and from a member since `since`, oldest first. One to a member who has
/// blocked them has no inbox entry, and counts as delivered if they can be reached, so that the block does not show.
pub fn traffic(db: &Db, member: MemberId, since: Millis) -> Result<Vec<Traffic>> {
    db.all(
        "SELECT handle, is_own, is_delivered FROM (
             SELECT * FROM (
                 SELECT handle, 1 AS is_own, posts.id AS post_id, iif(inbox.id IS NULL,
                     EXISTS (SELECT 1 FROM accounts WHERE member_id = identity_id AND reachable),
                     delivered_at IS NOT NULL) AS is_delivered
                 FROM posts JOIN parties USING (conversation_id) JOIN identities ON identities.id = identity_id
                 LEFT JOIN inbox ON inbox.post_id = posts.id AND recipient_id = identity_id
                 WHERE author_id = ?1 AND posts.created_at > ?2 AND identity_id != ?1 AND NOT is_removed
                     AND (inbox.id IS NOT NULL OR kind = 'member')
                 ORDER BY posts.created_at DESC LIMIT 3)
             UNION ALL
             SELECT * FROM (
                 SELECT handle, 0, post_id, 1
                 FROM inbox JOIN posts ON post_id = posts.id JOIN identities ON identities.id = author_id
                 WHERE recipient_id = ?1 AND delivered_at > ?2 ORDER BY delivered_at DESC LIMIT 3)
         ) ORDER BY post_id",
        [member, since],
        |row| Ok(Traffic { handle: row.get(0)?, is_own: row.get(1)?, is_delivered: row.get(2)? }),
    )
}

/// Forgets what `author` has sent to a member that has not arrived yet.
pub fn drop_from(tx: &Tx<'_>, author: i64, member: MemberId) -> Result<()> {
    tx.run("DELETE FROM inbox WHERE recipient_id = ? AND delivered_at IS NULL AND (SELECT author_id FROM posts WHERE id = post_id) = ?", [member, author]).map(drop)
}

pub fn is_dropped(db: &Db, entry: i64) -> Result<bool> {
    Ok(!db.exists("SELECT 1 FROM inbox WHERE id = ?", [entry])?)
}

/// Also true of one that was dropped.
pub fn is_delivered(db: &Db, entry: i64) -> Result<bool> {
    Ok(!db.exists("SELECT 1 FROM inbox WHERE id = ? AND delivered_at IS NULL", [entry])?)
}

pub fn mark_delivered(tx: &Tx<'_>, entry: i64, at: Millis) -> Result<()> {
    tx.run("UPDATE inbox SET delivered_at = ? WHERE id = ? AND delivered_at IS NULL", [at, entry])?;
    Ok(())
}

/// How many of `author`'s messages a member has yet to receive, and how many they were sent since `since`.
pub(super) fn load_from(db: &Db, author: i64, member: MemberId, since: Millis) -> Result<(u32, u32)> {
    let counts = db.one(
        "SELECT count(*) - count(delivered_at), count(*) FILTER (WHERE inbox.created_at > ?3) FROM inbox CROSS JOIN posts ON posts.id = post_id
         WHERE recipient_id = ?2 AND author_id = ?1 AND (delivered_at IS NULL OR delivered_at > ?3)",
        [author, member, since],
        |row| row.try_into(),
    )?;
    Ok(counts.unwrap_or_default())
}

fn read_entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    let result: Option<Json<Value>> = row.get(8)?;
    Ok(Entry {
        id: row.get(0)?,
        from: row.get(1)?,
        handle: row.get(2)?,
        sent: clock::date_time(row.get(3)?),
        text: result
            .as_ref()
            .map_or_else(|| row.get(4).map(posts::text_of), |item| Ok(asking::describe_result(&item.0)))?,
        is_agent: row.get(5)?,
        conversation: row.get(6)?,
        collective: row.get(7)?,
        is_result: result.is_some(),
    })
}
