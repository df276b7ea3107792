//! Proposals: text that a model wrote, or a step that cannot be undone, held until its member says yes or no to it.
//!
//! A button carries only a random token. The text that a yes releases is the text stored here,
//! which is the text that the member was shown.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::MemberId;
use super::cards::Card;
use super::outbox::Route;
use crate::clock::{self, DAY, HOUR, Millis};
use crate::store::{Db, Json, Tx};
use crate::text;

const OPEN_FOR: Millis = 7 * DAY;
/// A stray tap on an old button must not erase anything.
const ERASING_OPEN_FOR: Millis = HOUR;
const KEPT_PER_KIND: u32 = 50;
const YES: &str = "yes:";
const NO: &str = "no:";

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Card(Card),
    Relay { to: MemberId, text: String },
    Announcement(String),
    ClearMemory,
    Forget,
    HideCard,
    Handle(String),
    Block { other: MemberId, is_blocked: bool },
    Report { about: MemberId, reason: String },
}

pub enum Decision {
    Yes(Subject),
    No(Subject),
    AlreadyAnswered,
    /// Expired, replaced, made up, or someone else's. These look alike on purpose.
    NotOpen,
}

/// Stores a proposal, and shows it with the entry `wording` and its buttons, yes first.
pub fn propose(
    tx: &Tx<'_>,
    member: MemberId,
    route: &Route,
    subject: &Subject,
    wording: &str,
    values: impl Serialize,
) -> Result<()> {
    let (kind, yes, no) = match subject {
        Subject::Card(_) => withdraw_card_offers(tx, member).map(|()| ("card", "publish", "not_now"))?,
        Subject::Relay { .. } => ("relay", "send", "cancel"),
        Subject::Announcement(_) => ("announcement", "send_to_all", "cancel"),
        Subject::ClearMemory => ("clear", "clear", "cancel"),
        Subject::Forget => ("forget", "forget", "cancel"),
        Subject::HideCard | Subject::Handle(_) | Subject::Block { .. } | Subject::Report { .. } => {
            ("command", "yes", "cancel")
        }
    };
    let token = text::random_token();
    tx.run(
        "INSERT INTO proposals (token, member_id, kind, subject, created_at) VALUES (?, ?, ?, ?, ?)",
        (&token, member, kind, Json(subject), clock::now()),
    )?;
    tx.run(
        "DELETE FROM proposals WHERE rowid IN
             (SELECT rowid FROM proposals WHERE member_id = ? AND kind = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
        (member, kind, KEPT_PER_KIND),
    )?;
    let choices =
        vec![route.choice(yes, format!("{YES}{token}"))?, route.choice(no, format!("{NO}{token}"))?];
    route.ask(tx, wording, values, choices)
}

/// Takes `member`'s answer. Only the first one counts.
pub fn decide(tx: &Tx<'_>, member: MemberId, choice: &str) -> Result<Decision> {
    let Some(token) = token_in(choice) else {
        return Ok(Decision::NotOpen);
    };
    Ok(match find(tx, member, token)? {
        None => Decision::NotOpen,
        Some(None) => Decision::AlreadyAnswered,
        Some(Some(Json(subject))) => {
            tx.run("UPDATE proposals SET subject = NULL WHERE token = ?", [token])?;
            if choice.starts_with(YES) { Decision::Yes(subject) } else { Decision::No(subject) }
        }
    })
}

/// Whether `choice` answers the member's own `/forget`.
pub fn is_about_forgetting(db: &Db, member: MemberId, choice: &str) -> Result<bool> {
    let found = token_in(choice).map(|token| find(db, member, token)).transpose()?;
    Ok(matches!(found, Some(Some(Some(Json(Subject::Forget))))))
}

fn token_in(choice: &str) -> Option<&str> {
    choice.strip_prefix(YES).or_else(|| choice.strip_prefix(NO))
}

fn find(db: &Db, member: MemberId, token: &str) -> Result<Option<Option<Json<Subject>>>> {
    db.value(
        "SELECT subject FROM proposals WHERE token = ?1 AND member_id = ?2 AND created_at > ?3 - iif(kind IN ('clear', 'forget'), ?4, ?5)",
        (token, member, clock::now(), ERASING_OPEN_FOR, OPEN_FOR),
    )
}

pub fn open_relays(db: &Db, member: MemberId) -> Result<u32> {
    Ok(db
        .value("SELECT count(subject) FROM proposals WHERE member_id = ? AND kind = 'relay'", [member])?
        .unwrap_or(0))
}

/// So that an old button cannot put old text over a newer card.
pub(super) fn withdraw_card_offers(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.run("DELETE FROM proposals WHERE member_id = ? AND kind = 'card' AND subject IS NOT NULL", [member])?;
    Ok(())
}

pub fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM proposals WHERE created_at <= ?", [clock::now() - OPEN_FOR])?;
    Ok(())
}
