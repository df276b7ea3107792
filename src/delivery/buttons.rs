//! Taps. A button carries only a random token, which finds the choice in the message that showed it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use subtle::ConstantTimeEq;

use super::message::{Action, Text};
use super::transcript;
use crate::ids::{LineId, MemberId};
use crate::store::{self, Db, Json, Tx};

const SEAL_DIGITS: usize = 32;

/// A choice that a member has made.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Tapped {
    /// The message that showed it. A tap from before format 4 has none.
    pub line: Option<LineId>,
    pub action: Value,
}

/// What came of a tap or a typed answer.
pub enum Step {
    /// The question is answered, and anything more to say is on its way.
    Answered,
    /// The same, but the buttons stay, since the others are still of use.
    Repeatable,
    /// Nothing has been settled, and this is why.
    Notice(Text),
}

/// Whether a message's buttons can be tapped.
#[derive(PartialEq, Eq)]
pub enum Standing {
    Open,
    Answered,
    /// Withdrawn, or gone with their message.
    Closed,
}

impl Step {
    pub fn notice(text: impl Into<Text>) -> Result<Self> {
        Ok(Self::Notice(text.into()))
    }

    /// Its notice, in plain text for a reader of `language`.
    pub fn text(&self, language: Option<&str>) -> Result<Option<String>> {
        if let Self::Notice(text) = self { text.render(language).map(Some) } else { Ok(None) }
    }
}

/// The choice that `member` was shown under `token`. Anyone else's token finds nothing.
pub fn find(db: &Db, member: MemberId, token: &str) -> Result<Option<Tapped>> {
    db.one(
        "SELECT transcript.id, choice.value -> 'action' FROM transcript, json_each(line, '$.choices') AS choice
         WHERE member_id = ? AND buttons IS NOT NULL AND choice.value ->> 'token' = ? ORDER BY transcript.id DESC",
        (member, token),
        |row| Ok(Tapped { line: row.get(0)?, action: row.get::<_, Json<_>>(1)?.0 }),
    )
}

/// The key in the link that stands for a button. It is more than the token, which every platform with buttons is given.
pub fn link_key(db: &Db, token: &str) -> Result<String> {
    Ok(format!("{token}-{}", &store::fingerprint(db, &format!("choice {token}"))?[..SEAL_DIGITS]))
}

/// The token in a link's `key`, if that is one of ours.
pub fn token_in(db: &Db, key: &str) -> Result<Option<String>> {
    let token = key.split('-').next().unwrap_or_default();
    Ok(bool::from(link_key(db, token)?.as_bytes().ct_eq(key.as_bytes())).then(|| token.into()))
}

impl Tapped {
    pub fn standing(&self, db: &Db) -> Result<Standing> {
        let Some(line) = self.line else { return Ok(Standing::Open) };
        let buttons: Option<String> =
            db.value("SELECT buttons FROM transcript WHERE id = ?", [line])?.flatten();
        Ok(match buttons.as_deref() {
            Some("open" | "lasting") => Standing::Open,
            Some(_) => Standing::Answered,
            None => Standing::Closed,
        })
    }

    /// Ends its message's buttons, on every channel.
    pub fn mark_answered(&self, tx: &Tx<'_>, member: MemberId) -> Result<()> {
        tx.announce_to(member);
        tx.run("UPDATE transcript SET buttons = 'answered', edits = edits + 1 WHERE id = ?", [self.line])
            .map(drop)
    }
}

/// Withdraws each open question to `member` that has `action` as an answer. Returns whether any had not arrived.
pub fn withdraw(tx: &Tx<'_>, member: MemberId, action: &impl Action) -> Result<bool> {
    let lines: Vec<LineId> = tx.all(
        "SELECT transcript.id FROM transcript, json_each(line, '$.choices') AS choice
         WHERE member_id = ? AND buttons = 'open' AND choice.value -> 'action' = ?",
        (member, Json(action.stored())),
        |row| row.get(0),
    )?;
    lines.into_iter().try_fold(false, |any, line| Ok(transcript::withdraw(tx, line)? || any))
}
