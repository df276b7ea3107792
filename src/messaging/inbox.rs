//! An inbox as a member has it. An entry is delivered only once a channel has taken it, or they have seen it.

use anyhow::Result;
use rusqlite::Row;
use serde::Serialize;
use serde_json::{Value, json};

use super::mailbox::{self, Parcel};
use super::replies::Target;
use super::{asking, posts};
use crate::clock::{self, Millis};
use crate::community::{MemberId, members};
use crate::delivery::{Message, outbox, transcript};
use crate::ids::{CollectiveId, ConversationId, IdentityId};
use crate::store::{Db, Json, Tx};
use crate::wording::Key;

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
    /// The members in its conversation.
    about_id: Value,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_agent: bool,
    #[serde(skip)]
    conversation: ConversationId,
    #[serde(skip)]
    collective: Option<CollectiveId>,
    #[serde(skip)]
    is_result: bool,
}

/// Selects what [`read_entry`] reads.
macro_rules! entries {
    ($rest:literal) => {
        concat!(
            "SELECT inbox.id, coalesce(name, handle), handle, posts.created_at, content, kind = 'agent', conversation_id,
                    collective_id, item, (SELECT json_group_array(party.id) FROM parties JOIN identities AS party ON party.id = identity_id
                        WHERE parties.conversation_id = posts.conversation_id AND party.kind = 'member' AND NOT party.is_removed)
             FROM inbox
             JOIN posts ON posts.id = post_id
             JOIN identities ON identities.id = author_id
             LEFT JOIN members ON members.id = author_id ",
            $rest
        )
    };
}

/// Files a parcel for a member, and sends it to their chat.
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

/// Sends whatever waits for a member, as far as they can be reached now.
pub fn push_pending(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    outbox::resume(tx, member)?;
    // Imported entries, and those that came while they were shut out, are in no transcript yet.
    let unsent = entries!(
        "WHERE recipient_id = ? AND delivered_at IS NULL AND NOT EXISTS (SELECT 1 FROM transcript WHERE carries = inbox.id) ORDER BY inbox.id"
    );
    push(tx, member, &tx.all(unsent, [member], read_entry)?)
}

/// Hands undelivered entries straight to their recipient.
pub fn take_pending(tx: &Tx<'_>, member: MemberId) -> Result<Vec<Entry>> {
    let entries = pending(tx, member)?;
    for entry in &entries {
        mailbox::mark_delivered(tx, entry.id, clock::now())?;
        transcript::mark_carried(tx, entry.id)?;
    }
    Ok(entries)
}

fn push(tx: &Tx<'_>, member: MemberId, entries: &[Entry]) -> Result<()> {
    for entry in entries {
        let Some(mut message) = message_for(tx, member, entry)? else {
            // A question that closed while they were away.
            tx.run("DELETE FROM inbox WHERE id = ?", [entry.id])?;
            continue;
        };
        message.handling.carries = Some(entry.id);
        if entry.collective.is_none() {
            message.handling.matters_for = None;
        }
        members::send(tx, member, message)?;
    }
    Ok(())
}

/// Writes anew what others have sent to a group that had `holder` and an erased member in it, without that member.
pub(super) fn forget(tx: &Tx<'_>, holder: MemberId, erased: MemberId) -> Result<()> {
    for (line, id) in transcript::carrying_about(tx, holder, erased)? {
        for entry in tx.all(entries!("WHERE inbox.id = ? AND author_id != ?"), (id, erased), read_entry)? {
            if let Some(mut message) = message_for(tx, holder, &entry)? {
                message.about.0.retain(|other| *other != holder);
                transcript::rewrite(tx, line, &message)?;
            }
        }
    }
    Ok(())
}

/// `None` for a question that is no longer open.
fn message_for(db: &Db, member: MemberId, entry: &Entry) -> Result<Option<Message>> {
    if let Some(collective) = entry.collective {
        return asking::prompt(db, member, collective);
    }
    if entry.is_result {
        return Ok(Some(Message::new(Key::AskResult, entry)));
    }
    let others = posts::others(db, entry.conversation, member)?;
    let group: Vec<&str> =
        others.iter().filter(|_| others.len() > 1).map(|other| other.handle.as_str()).collect();
    let values = json!({ "entry": entry, "group": group.join(", ") });
    Ok(Some(Message::new(Key::PostReceived, values).answered_to(&Target::Conversation(entry.conversation))))
}

/// A message to or from a member, without its text.
#[derive(Serialize)]
pub struct Traffic {
    /// The other party's.
    pub handle: String,
    pub about_id: Option<MemberId>,
    /// The member wrote it.
    pub is_own: bool,
    pub is_delivered: bool,
}

/// The last few messages to and from a member since `since`, oldest first. One to a member who has
/// blocked them has no inbox entry, and counts as delivered if they can be notified, so that the block does not show.
pub fn traffic(db: &Db, member: MemberId, since: Millis) -> Result<Vec<Traffic>> {
    db.all(
        "SELECT handle, is_own, is_delivered, about_id FROM (
             SELECT * FROM (
                 SELECT handle, iif(kind = 'member', identity_id, NULL) AS about_id, 1 AS is_own, posts.id AS post_id, iif(inbox.id IS NULL,
                     EXISTS (SELECT 1 FROM open_chats WHERE member_id = identity_id AND notifies),
                     delivered_at IS NOT NULL) AS is_delivered
                 FROM posts JOIN parties USING (conversation_id) JOIN identities ON identities.id = identity_id
                 LEFT JOIN inbox ON inbox.post_id = posts.id AND recipient_id = identity_id
                 WHERE author_id = ?1 AND posts.created_at > ?2 AND identity_id != ?1 AND NOT is_removed
                     AND (inbox.id IS NOT NULL OR kind = 'member')
                 ORDER BY posts.created_at DESC LIMIT 3)
             UNION ALL
             SELECT * FROM (
                 SELECT handle, iif(kind = 'member', author_id, NULL), 0, post_id, 1
                 FROM inbox JOIN posts ON post_id = posts.id JOIN identities ON identities.id = author_id
                 WHERE recipient_id = ?1 AND delivered_at > ?2 ORDER BY delivered_at DESC LIMIT 3)
         ) ORDER BY post_id",
        (member, since),
        |row| Ok(Traffic { handle: row.get(0)?, is_own: row.get(1)?, is_delivered: row.get(2)?, about_id: row.get(3)? }),
    )
}

/// Forgets what `author` has sent to a member that has not arrived yet.
pub fn drop_from(tx: &Tx<'_>, author: IdentityId, member: MemberId) -> Result<()> {
    tx.announce_to(member);
    tx.run("DELETE FROM inbox WHERE recipient_id = ? AND delivered_at IS NULL AND (SELECT author_id FROM posts WHERE id = post_id) = ?", (member, author)).map(drop)
}

/// How many of `author`'s messages a member has yet to receive, and how many they were sent since `since`.
pub(super) fn load_from(db: &Db, author: IdentityId, member: MemberId, since: Millis) -> Result<(u32, u32)> {
    let counts = db.one(
        "SELECT count(*) - count(delivered_at), count(*) FILTER (WHERE inbox.created_at > ?3) FROM inbox CROSS JOIN posts ON posts.id = post_id
         WHERE recipient_id = ?2 AND author_id = ?1 AND (delivered_at IS NULL OR delivered_at > ?3)",
        (author, member, since),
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
        about_id: row.get::<_, Json<_>>(9)?.0,
    })
}
