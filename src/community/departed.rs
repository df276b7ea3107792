//! What outlives an erased member: a fingerprint of their account. Otherwise leaving and joining again
//! would shake off the day's limits, and any block, report or ban. Without those three it is kept for a day.

use anyhow::Result;

use super::MemberId;
use crate::clock::{self, DAY};
use crate::delivery::accounts::{self, Account};
use crate::store::{self, Db, Tx};

/// Called while the member's rows are still there.
pub(super) fn record(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    accounts::of(tx, member)?.iter().try_for_each(|account| record_account(tx, member, account))
}

fn record_account(tx: &Tx<'_>, member: MemberId, account: &Account) -> Result<()> {
    tx.run(
        "INSERT OR REPLACE INTO departed (fingerprint, identity_id, is_banned, expires_at)
         SELECT ?2, id, standing = 'banned', iif(standing = 'banned' OR EXISTS (SELECT 1 FROM blocks WHERE blocked_id = ?1)
             OR EXISTS (SELECT 1 FROM reports WHERE reported_id = ?1 AND outcome IS NULL), NULL, ?3)
         FROM members WHERE id = ?1",
        (member, fingerprint(tx, account)?, clock::now() + DAY),
    )
    .map(drop)
}

/// Carries blocks, reports and the day's spending over to the member that an account has newly become.
pub(super) fn resume(tx: &Tx<'_>, account: &Account, member: MemberId) -> Result<()> {
    let key = fingerprint(tx, account)?;
    if let Some(former) =
        tx.value::<MemberId>("DELETE FROM departed WHERE fingerprint = ? RETURNING identity_id", [key])?
    {
        tx.run("UPDATE OR IGNORE blocks SET blocked_id = ? WHERE blocked_id = ?", (member, former))?;
        tx.run("UPDATE OR REPLACE usage SET member_id = ? WHERE member_id = ?", (member, former))?;
        tx.run("UPDATE reports SET reported_id = ? WHERE reported_id = ?", (member, former))?;
    }
    Ok(())
}

pub(super) fn is_banned(db: &Db, account: &Account) -> Result<bool> {
    let key = fingerprint(db, account)?;
    db.exists("SELECT 1 FROM departed WHERE fingerprint = ? AND is_banned", [key])
}

/// Returns whether that is a change.
pub(super) fn set_banned(tx: &Tx<'_>, former: MemberId, is_banned: bool) -> Result<bool> {
    let change =
        "UPDATE departed SET is_banned = ?1, expires_at = NULL WHERE identity_id = ?2 AND is_banned != ?1";
    Ok(tx.run(change, (is_banned, former))? > 0)
}

pub fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run(
        "DELETE FROM usage WHERE member_id IN (SELECT identity_id FROM departed WHERE expires_at < ?)",
        [clock::now()],
    )?;
    tx.run("DELETE FROM departed WHERE expires_at < ?", [clock::now()]).map(drop)
}

fn fingerprint(db: &Db, account: &Account) -> Result<String> {
    store::fingerprint(db, &format!("{}:{}", account.platform.name(), account.address))
}
