//! The members who look after the community.

use anyhow::Result;

use super::MemberId;
use crate::store::{Db, Tx};

pub fn is_one(db: &Db, member: MemberId) -> Result<bool> {
    db.exists("SELECT 1 FROM members WHERE id = ? AND is_organiser", [member])
}

pub fn all(db: &Db) -> Result<Vec<MemberId>> {
    db.all("SELECT id FROM members WHERE is_organiser", [], |row| row.get(0))
}

/// Returns whether that is a change. Only a member in good standing can become one.
pub fn set(tx: &Tx<'_>, member: MemberId, is_organiser: bool) -> Result<bool> {
    let change =
        "UPDATE members SET is_organiser = ?1 WHERE id = ?2 AND is_organiser != ?1 AND standing = 'member'";
    Ok(tx.run(change, (is_organiser, member))? > 0)
}
