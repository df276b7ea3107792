//! The members who look after the community.

use anyhow::Result;

use super::{MemberId, members};
use crate::store::{self, Db, Tx};

const OPERATOR: &str = "operator";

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

/// Whether any can be notified. The web chat shows an alert only to someone who is looking.
pub fn any_notifiable(db: &Db) -> Result<bool> {
    db.exists("SELECT 1 FROM members WHERE is_organiser AND EXISTS (SELECT 1 FROM open_chats WHERE member_id = members.id AND notifies)", [])
}

/// The member that the operator is, on any channel.
pub fn operator(db: &Db) -> Result<Option<MemberId>> {
    let Some(member) = store::value(db, OPERATOR)?.and_then(|id| id.parse().ok()) else { return Ok(None) };
    Ok(members::is_in(db, member)?.then_some(member))
}

pub fn set_operator(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    store::set_value(tx, OPERATOR, &member.to_string())
}
