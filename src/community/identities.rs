//! Anyone who can be addressed, member or agent.

use anyhow::{Context, Result};
use rusqlite::Row;

use crate::ids::IdentityId;
use crate::store::Db;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub id: IdentityId,
    /// `agt_…`: what certified records name them by. It never changes.
    pub uid: String,
    pub handle: String,
    pub is_agent: bool,
}

impl Identity {
    pub fn address(&self) -> String {
        format!("agent:{}", self.handle)
    }
}

pub fn get(db: &Db, id: IdentityId) -> Result<Identity> {
    db.one("SELECT id, uid, handle, kind FROM identities WHERE id = ?", [id], read)?
        .with_context(|| format!("there is no identity {id}"))
}

/// Whoever holds or once held `handle`, unless they were removed.
pub fn by_handle(db: &Db, handle: &str) -> Result<Option<Identity>> {
    db.one("SELECT id, uid, identities.handle, kind FROM handles JOIN identities ON id = identity_id WHERE handles.handle = ? AND NOT is_removed", [handle], read)
}

/// Like [`by_handle`], for history, which outlives its authors.
pub fn ever_called(db: &Db, handle: &str) -> Result<Option<Identity>> {
    db.value("SELECT identity_id FROM handles WHERE handle = ?", [handle])?.map(|id| get(db, id)).transpose()
}

pub fn by_uid(db: &Db, uid: &str) -> Result<Option<Identity>> {
    db.one("SELECT id, uid, handle, kind FROM identities WHERE uid = ? AND NOT is_removed", [uid], read)
}

pub fn is_removed(db: &Db, id: IdentityId) -> Result<bool> {
    db.exists("SELECT 1 FROM identities WHERE id = ? AND is_removed", [id])
}

/// Agents, and members with a card, in the order of their `uid`.
pub fn listed(db: &Db, after_uid: &str, limit: u32) -> Result<Vec<Identity>> {
    db.all(
        "SELECT id, uid, handle, kind FROM identities
         WHERE uid > ? AND NOT is_removed AND (kind = 'agent' OR EXISTS (SELECT 1 FROM cards WHERE member_id = id))
         ORDER BY uid LIMIT ?",
        (after_uid, limit),
        read,
    )
}

fn read(row: &Row<'_>) -> rusqlite::Result<Identity> {
    Ok(Identity {
        id: row.get(0)?,
        uid: row.get(1)?,
        handle: row.get(2)?,
        is_agent: row.get_ref(3)?.as_str()? == "agent",
    })
}
