//! How much a member wants of introductions, and how much they have had.

use anyhow::Result;

use super::MemberId;
use crate::clock::{self, Millis};
use crate::store::{Db, Tx};

#[derive(Default, serde::Serialize)]
pub struct Participation {
    pub is_paused: bool,
    /// `None` until they have been asked.
    pub in_rounds: Option<bool>,
    /// When they last answered an introduction, or asked for more.
    pub heard_at: Millis,
    pub was_left_out: bool,
    pub was_suggested: bool,
    pub wish_told_at: Millis,
}

pub fn get(db: &Db, member: MemberId) -> Result<Participation> {
    let found = db.one(
        "SELECT is_paused, in_rounds, heard_at, was_left_out, was_suggested, wish_told_at FROM participation WHERE member_id = ?",
        [member],
        |row| {
            Ok(Participation {
                is_paused: row.get(0)?,
                in_rounds: row.get(1)?,
                heard_at: row.get(2)?,
                was_left_out: row.get(3)?,
                was_suggested: row.get(4)?,
                wish_told_at: row.get(5)?,
            })
        },
    )?;
    Ok(found.unwrap_or_default())
}

pub fn update(tx: &Tx<'_>, member: MemberId, change: impl FnOnce(&mut Participation)) -> Result<()> {
    let mut now = get(tx, member)?;
    change(&mut now);
    tx.run(
        "INSERT OR REPLACE INTO participation (member_id, is_paused, in_rounds, heard_at, was_left_out, was_suggested, wish_told_at)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
        (member, now.is_paused, now.in_rounds, now.heard_at, now.was_left_out, now.was_suggested, now.wish_told_at),
    )
    .map(drop)
}

pub fn set_paused(tx: &Tx<'_>, member: MemberId, is_paused: bool) -> Result<()> {
    update(tx, member, |theirs| (theirs.is_paused, theirs.heard_at) = (is_paused, clock::now()))
}

/// Those who asked for rounds and can be introduced now.
pub fn in_rounds(db: &Db) -> Result<Vec<MemberId>> {
    db.all(
        "SELECT member_id FROM participation JOIN cards USING (member_id)
         WHERE in_rounds AND NOT is_paused
             AND EXISTS (SELECT 1 FROM open_chats WHERE open_chats.member_id = participation.member_id)",
        [],
        |row| row.get(0),
    )
}
