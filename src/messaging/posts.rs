//! The record of who said what to whom.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::clock::Millis;
use crate::store::{Db, Json, Tx};

#[derive(Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Part {
    Text { text: String },
}

/// Stores a post in the conversation of `author` and `recipient`, and returns its id.
pub fn add(tx: &Tx<'_>, author: i64, recipient: i64, text: &str, at: Millis) -> Result<i64> {
    let conversation = conversation_of(tx, &mut [author, recipient])?;
    tx.insert(
        "INSERT INTO posts (conversation_id, author_id, content, created_at) VALUES (?, ?, ?, ?)",
        (conversation, author, Json([Part::Text { text: text.into() }]), at),
    )
}

/// Whether `author` has written `count` posts since `since`.
pub fn has_written(db: &Db, author: i64, count: u32, since: Millis) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM posts WHERE author_id = ? AND created_at > ? LIMIT 1 OFFSET ?",
        (author, since, count - 1),
    )
}

pub fn text_of(content: Vec<Part>) -> String {
    content.into_iter().map(|Part::Text { text }| text).collect::<Vec<_>>().join("\n")
}

fn conversation_of(tx: &Tx<'_>, parties: &mut [i64]) -> Result<i64> {
    parties.sort_unstable();
    if let Some(known) = tx.value("SELECT id FROM conversations WHERE party_ids = ?", [Json(&parties)])? {
        return Ok(known);
    }
    let id = tx.insert("INSERT INTO conversations (party_ids) VALUES (?)", [Json(&parties)])?;
    for party in parties {
        tx.run("INSERT OR IGNORE INTO parties (identity_id, conversation_id) VALUES (?, ?)", [*party, id])?;
    }
    Ok(id)
}
