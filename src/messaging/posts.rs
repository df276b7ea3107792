//! The record of who said what to whom. Each post is signed, and chained to the last in its conversation.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::certify::{self, APPLIANCE, AUTHORED, Core, Hash, Keys, STORED};
use crate::clock::Millis;
use crate::community::identities::{self, Identity};
use crate::ids;
use crate::ids::{CollectiveId, ConversationId, IdentityId};
use crate::store::{Db, Json, Tx};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Part {
    Text { text: String },
    Data { value: Value },
}

pub struct Draft<'a> {
    pub author: &'a Identity,
    /// Everyone else in its conversation.
    pub others: &'a [Identity],
    pub content: &'a [Part],
    /// The collective that it is an answer to.
    pub answers: Option<CollectiveId>,
    pub at: Millis,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Post {
    pub id: i64,
    pub conversation: ConversationId,
    /// `pst_…`
    pub uid: String,
    /// `rch_…`
    pub record_hash: String,
}

pub fn add(tx: &Tx<'_>, Draft { author, others, content, answers, at }: Draft<'_>) -> Result<Post> {
    let parties = || others.iter().chain([author]);
    let conversation = match find_conversation(tx, parties())? {
        Some(known) => known,
        None => begin_conversation(tx, parties())?,
    };
    let last: Option<(i64, Hash)> = tx.one(
        "SELECT seq, record_hash FROM posts WHERE conversation_id = ? ORDER BY seq DESC LIMIT 1",
        [conversation],
        |row| row.try_into(),
    )?;

    let random: [u8; 48] = ids::random();
    let (uid, salt) = random.split_at(32);
    let content = certify::canonical(&content)?;
    let (post_id, content_hash, seq) =
        (ids::encode("pst_", uid), certify::content_hash(salt, &content), last.map_or(0, |(seq, _)| seq + 1));
    let previous = last.map(|(_, hash)| ids::encode("rch_", hash));
    let hash = Core {
        author_agent_id: &author.uid,
        content_hash: &ids::encode("", content_hash),
        conversation_id: &certify::conversation_id(parties().map(|party| party.uid.as_str())),
        created_at: at,
        post_id: &post_id,
        previous_record_hash: previous.as_deref(),
        sequence: seq,
    }
    .hash()?;
    let keys = Keys::load(tx)?;
    let id = tx.insert(
        "INSERT INTO posts (conversation_id, seq, uid, author_id, answers_id, created_at, content, salt, content_hash, record_hash,
                            author_signature, appliance_signature)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (conversation, seq, uid, author.id, answers, at, content, salt, content_hash, hash, keys.sign(&author.uid, AUTHORED, &hash)?, keys.sign(APPLIANCE, STORED, &hash)?),
    )?;
    Ok(Post { id, conversation, uid: post_id, record_hash: ids::encode("rch_", hash) })
}

/// Erases what `author` wrote. With the salt gone too, a guess at it can no longer be tested.
pub fn erase_by(tx: &Tx<'_>, author: IdentityId) -> Result<()> {
    tx.run("UPDATE inbox SET item = NULL, guidance = NULL WHERE post_id IN (SELECT id FROM posts WHERE author_id = ?)", [author])?;
    tx.run("UPDATE posts SET content = NULL, salt = NULL WHERE author_id = ?", [author]).map(drop)
}

/// Whether `author` has written `count` posts since `since`.
pub fn has_written(db: &Db, author: IdentityId, count: u32, since: Millis) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM posts WHERE author_id = ? AND created_at > ? LIMIT 1 OFFSET ?",
        (author, since, count - 1),
    )
}

pub fn text(words: &str) -> Part {
    Part::Text { text: words.into() }
}

/// The words of a post, without its data. An erased one has none.
pub fn text_of(content: Option<Json<Vec<Part>>>) -> String {
    let words = content
        .into_iter()
        .flat_map(|parts| parts.0)
        .filter_map(|part| if let Part::Text { text } = part { Some(text) } else { None });
    words.collect::<Vec<_>>().join("\n")
}

pub fn find_conversation<'a>(
    db: &Db,
    parties: impl Iterator<Item = &'a Identity>,
) -> Result<Option<ConversationId>> {
    db.value("SELECT id FROM conversations WHERE party_ids = ?", [Json(sorted_ids(parties))])
}

pub fn parties(db: &Db, conversation: ConversationId) -> Result<Vec<Identity>> {
    let Json::<Vec<IdentityId>>(ids) = db
        .value("SELECT party_ids FROM conversations WHERE id = ?", [conversation])?
        .context("no such conversation")?;
    ids.into_iter().map(|id| identities::get(db, id)).collect()
}

/// Everyone in a conversation but `viewer`.
pub fn others(db: &Db, conversation: ConversationId, viewer: IdentityId) -> Result<Vec<Identity>> {
    Ok(parties(db, conversation)?.into_iter().filter(|party| party.id != viewer).collect())
}

fn begin_conversation<'a>(
    tx: &Tx<'_>,
    parties: impl Iterator<Item = &'a Identity>,
) -> Result<ConversationId> {
    let parties = sorted_ids(parties);
    let id = tx.insert("INSERT INTO conversations (party_ids) VALUES (?)", [Json(&parties)])?;
    for party in parties {
        tx.run("INSERT OR IGNORE INTO parties (identity_id, conversation_id) VALUES (?, ?)", (party, id))?;
    }
    Ok(id)
}

fn sorted_ids<'a>(parties: impl Iterator<Item = &'a Identity>) -> Vec<IdentityId> {
    let mut ids: Vec<IdentityId> = parties.map(|party| party.id).collect();
    ids.sort_unstable();
    ids
}

/// The authors' handles and the words of a conversation's last posts, oldest first.
pub fn latest(db: &Db, conversation: ConversationId, count: u32) -> Result<Vec<(String, String)>> {
    let query = "SELECT handle, content FROM posts JOIN identities ON identities.id = author_id WHERE conversation_id = ? ORDER BY seq DESC LIMIT ?";
    let mut newest = db.all(query, (conversation, count), |row| Ok((row.get(0)?, text_of(row.get(1)?))))?;
    newest.reverse();
    Ok(newest)
}
