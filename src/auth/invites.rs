//! Links that let someone in, or make them an organiser. Only a code's hash is kept.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::keys;
use crate::clock::{self, DAY, Millis};
use crate::delivery::platforms;
use crate::ids::MemberId;
use crate::store::{Db, Tx};
use crate::text;

pub const USUAL_DAYS: u16 = 7;

/// `0` lifts either limit.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Terms {
    pub uses: u32,
    pub days: u16,
    pub is_organiser: bool,
}

#[derive(Deserialize, Serialize)]
pub struct Invite {
    pub id: i64,
    pub is_organiser: bool,
    pub uses: u32,
    pub most_uses: Option<u32>,
    pub expires_at: Option<Millis>,
}

#[derive(Deserialize, Serialize)]
pub struct Issued {
    #[serde(flatten)]
    pub invite: Invite,
    pub code: String,
    /// It opens the bot. `None` until the server has reached its platform once.
    pub link: Option<String>,
    /// The same for the web chat. `None` until the server has run once.
    pub web_link: Option<String>,
}

/// An organiser's invite lasts only while they are one. The operator's has no `issuer`.
pub fn issue(
    tx: &Tx<'_>,
    Terms { uses, days, is_organiser }: Terms,
    issuer: Option<MemberId>,
) -> Result<Issued> {
    let code = text::random_token();
    let most_uses = if is_organiser { Some(1) } else { (uses > 0).then_some(uses) };
    let expires_at = (days > 0).then(|| clock::now() + Millis::from(days) * DAY);
    let id = tx.insert(
        "INSERT INTO invites (hash, is_organiser, most_uses, expires_at, issuer_id) VALUES (?, ?, ?, ?, ?)",
        (text::hash(&code), is_organiser, most_uses, expires_at, issuer),
    )?;
    let link = platforms::listings(tx)?.first().map(|bot| format!("{}{code}", bot.start_link));
    let web_link = keys::base_url(tx)?.map(|base| format!("{base}/chat/join/{code}"));
    Ok(Issued { web_link, invite: Invite { id, is_organiser, uses: 0, most_uses, expires_at }, code, link })
}

/// An organiser's link that makes whoever opens it one member with the operator's web chat.
pub fn issue_for_operator(tx: &Tx<'_>) -> Result<Issued> {
    let issued = issue(tx, Terms { uses: 1, days: USUAL_DAYS, is_organiser: true }, None)?;
    tx.run("UPDATE invites SET is_operators = 1 WHERE id = ?", [issued.invite.id]).map(|_| issued)
}

pub fn is_operators(db: &Db, code: &str) -> Result<bool> {
    db.exists("SELECT 1 FROM invites WHERE hash = ? AND is_operators", [text::hash(code)])
}

pub fn note_web_join(tx: &Tx<'_>, member: MemberId, code: &str) -> Result<()> {
    tx.run(
        "UPDATE members SET web_invite_id = (SELECT id FROM invites WHERE hash = ?) WHERE id = ?",
        (text::hash(code), member),
    )
    .map(drop)
}

/// Nothing marks a browser, so the invite that a banned member came by would let them straight back in.
pub fn close_to_web(tx: &Tx<'_>, banned: MemberId) -> Result<()> {
    tx.run(
        "UPDATE invites SET is_off_web = 1 WHERE id = (SELECT web_invite_id FROM members WHERE id = ?)",
        [banned],
    )
    .map(drop)
}

pub fn is_open_on_web(db: &Db, code: &str) -> Result<bool> {
    db.exists("SELECT 1 FROM invites WHERE hash = ? AND NOT is_off_web AND coalesce(uses < most_uses, 1) AND coalesce(expires_at > ?, 1)", (text::hash(code), clock::now()))
}

/// Uses up one place, and says whether the invite is an organiser's. `None` if it is of no use: spent,
/// expired, made up, or an ordinary one in the hands of someone who is in already.
pub fn redeem(tx: &Tx<'_>, code: &str, is_in: bool) -> Result<Option<bool>> {
    tx.value(
        "UPDATE invites SET uses = uses + 1
         WHERE hash = ? AND (is_organiser OR NOT ?) AND coalesce(uses < most_uses, 1) AND coalesce(expires_at > ?, 1)
         RETURNING is_organiser",
        (text::hash(code.trim().to_lowercase()), is_in, clock::now()),
    )
}

/// Those that still work, newest first.
pub fn open(db: &Db) -> Result<Vec<Invite>> {
    db.all(
        "SELECT id, is_organiser, uses, most_uses, expires_at FROM invites
         WHERE coalesce(uses < most_uses, 1) AND coalesce(expires_at > ?, 1) ORDER BY id DESC",
        [clock::now()],
        |row| {
            Ok(Invite {
                id: row.get(0)?,
                is_organiser: row.get(1)?,
                uses: row.get(2)?,
                most_uses: row.get(3)?,
                expires_at: row.get(4)?,
            })
        },
    )
}

/// Returns whether there was one.
pub fn revoke(tx: &Tx<'_>, id: i64) -> Result<bool> {
    Ok(tx.run("DELETE FROM invites WHERE id = ?", [id])? > 0)
}

pub fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM invites WHERE uses >= most_uses OR expires_at <= ?", [clock::now()]).map(drop)
}
