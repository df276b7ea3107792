//! What outlives an erased member: that their account was blocked, reported or banned. Otherwise
//! leaving and joining again would shake off all three. The account itself is kept only as a fingerprint.

use anyhow::Result;

use super::MemberId;
use super::members::Account;
use super::outbox::Channel;
use crate::store::{self, Db, Tx};

/// Called while the member's rows are still there.
pub(super) fn record(tx: &Tx<'_>, member: MemberId, channel: Channel, address: &str) -> Result<()> {
    tx.run(
        "INSERT OR REPLACE INTO departed (fingerprint, identity_id, is_banned)
         SELECT ?2, id, standing = 'banned' FROM members WHERE id = ?1 AND (standing = 'banned'
             OR EXISTS (SELECT 1 FROM blocks WHERE blocked_id = ?1)
             OR EXISTS (SELECT 1 FROM reports WHERE reported_id = ?1 AND outcome IS NULL))",
        (member, fingerprint(tx, channel, address)?),
    )
    .map(drop)
}

/// Carries blocks and reports over to the member that an account has newly become.
pub(super) fn resume(tx: &Tx<'_>, account: &Account, member: MemberId) -> Result<()> {
    let key = fingerprint(tx, account.channel, &account.address)?;
    if let Some(former) =
        tx.value("DELETE FROM departed WHERE fingerprint = ? RETURNING identity_id", [key])?
    {
        tx.run("UPDATE OR IGNORE blocks SET blocked_id = ? WHERE blocked_id = ?", [member, former])?;
        tx.run("UPDATE reports SET reported_id = ? WHERE reported_id = ?", [member, former])?;
    }
    Ok(())
}

pub(super) fn is_banned(db: &Db, account: &Account) -> Result<bool> {
    let key = fingerprint(db, account.channel, &account.address)?;
    db.exists("SELECT 1 FROM departed WHERE fingerprint = ? AND is_banned", [key])
}

pub(super) fn set_banned(tx: &Tx<'_>, former: MemberId, is_banned: bool) -> Result<()> {
    tx.run("UPDATE departed SET is_banned = ? WHERE identity_id = ?", (is_banned, former)).map(drop)
}

fn fingerprint(db: &Db, channel: Channel, address: &str) -> Result<String> {
    store::fingerprint(db, &format!("{}:{address}", channel.name()))
}
