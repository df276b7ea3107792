//! Those whom a member does not want to hear from. No one is told that they are blocked.

use anyhow::Result;

use super::MemberId;
use crate::ids::IdentityId;
use crate::store::{Db, Tx};

pub fn set(tx: &Tx<'_>, member: MemberId, other: IdentityId, is_blocked: bool) -> Result<()> {
    let change = if is_blocked {
        "INSERT OR IGNORE INTO blocks (member_id, blocked_id) VALUES (?, ?)"
    } else {
        "DELETE FROM blocks WHERE member_id = ? AND blocked_id = ?"
    };
    tx.run(change, (member, other)).map(drop)
}

pub fn has_blocked(db: &Db, member: MemberId, other: IdentityId) -> Result<bool> {
    db.exists("SELECT 1 FROM blocks WHERE member_id = ? AND blocked_id = ?", (member, other))
}

pub fn stands_between(db: &Db, one: MemberId, other: MemberId) -> Result<bool> {
    Ok(has_blocked(db, one, other)? || has_blocked(db, other, one)?)
}

pub fn of(db: &Db, member: MemberId) -> Result<Vec<IdentityId>> {
    db.all("SELECT blocked_id FROM blocks WHERE member_id = ?", [member], |row| row.get(0))
}
