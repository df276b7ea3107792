//! What lets a browser in, as the operator or as a member. Only hashes are kept.

use anyhow::Result;
use serde::Serialize;

use crate::clock::{self, DAY, HOUR, Millis};
use crate::ids::MemberId;
use crate::store::{self, Db, Tx, Word};
use crate::text;

/// Of each purpose, for each holder. Past it the oldest gives way.
const MAX_HELD: u32 = 20;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// In a link, which is traded once for a session.
    SignIn,
    /// In a cookie.
    Session,
    /// In a link that adds an account on another platform to a member.
    Link,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Operator,
    Member(MemberId),
}

impl Holder {
    pub fn member(self) -> Option<MemberId> {
        if let Self::Member(member) = self { Some(member) } else { None }
    }

    /// A member may have no other way in than their cookie, so it lasts as long as browsers allow.
    pub fn keeps(self, purpose: Purpose) -> Millis {
        match (purpose, self) {
            (Purpose::Session, Self::Operator) => 30 * DAY,
            (Purpose::Session, Self::Member(_)) => 400 * DAY,
            (Purpose::SignIn | Purpose::Link, _) => HOUR,
        }
    }
}

pub fn issue(tx: &Tx<'_>, purpose: Purpose, holder: Holder) -> Result<String> {
    let key = text::random_token();
    tx.run(
        "INSERT INTO keys (hash, purpose, member_id, expires_at) VALUES (?, ?, ?, ?)",
        (text::hash(&key), Word(purpose), holder.member(), clock::now() + holder.keeps(purpose)),
    )?;
    tx.run(
        "DELETE FROM keys WHERE hash IN (SELECT hash FROM keys WHERE member_id IS ? AND purpose = ? ORDER BY expires_at DESC LIMIT -1 OFFSET ?)",
        (holder.member(), Word(purpose), MAX_HELD),
    )?;
    Ok(key)
}

/// A link that signs its holder in, once.
pub fn sign_in_link(tx: &Tx<'_>, holder: Holder, base_url: &str) -> Result<String> {
    let place = if holder == Holder::Operator { "admin" } else { "chat" };
    Ok(format!("{base_url}/{place}/login/{}", issue(tx, Purpose::SignIn, holder)?))
}

/// Where the server's pages were when it last started.
pub fn base_url(db: &Db) -> Result<Option<String>> {
    store::value(db, store::BASE_URL)
}

pub fn holder(db: &Db, purpose: Purpose, key: &str) -> Result<Option<Holder>> {
    let query = "SELECT member_id FROM keys WHERE hash = ? AND purpose = ? AND expires_at > ?";
    let found: Option<Option<MemberId>> = db.value(query, (text::hash(key), Word(purpose), clock::now()))?;
    Ok(found.map(|member| member.map_or(Holder::Operator, Holder::Member)))
}

/// Starts a session's time afresh.
pub fn renew(tx: &Tx<'_>, key: &str, holder: Holder) -> Result<()> {
    tx.run(
        "UPDATE keys SET expires_at = ? WHERE hash = ?",
        (clock::now() + holder.keeps(Purpose::Session), text::hash(key)),
    )
    .map(drop)
}

pub fn revoke(tx: &Tx<'_>, key: &str) -> Result<()> {
    tx.run("DELETE FROM keys WHERE hash = ?", [text::hash(key)]).map(drop)
}

/// Ends all of a holder's sessions and links.
pub fn revoke_all(tx: &Tx<'_>, holder: Holder) -> Result<()> {
    tx.run("DELETE FROM keys WHERE member_id IS ?", [holder.member()]).map(drop)
}

pub fn is_operator_signed_in(db: &Db) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM keys WHERE member_id IS NULL AND purpose = 'session' AND expires_at > ?",
        [clock::now()],
    )
}

pub fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM keys WHERE expires_at <= ?", [clock::now()]).map(drop)
}
