//! Proposals as they are stored: text that a model wrote, or a step that cannot be undone, held until its member answers.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::profile::Card;
use crate::clock::{self, DAY, HOUR, Millis};
use crate::delivery::{Action, buttons};
use crate::ids::MemberId;
use crate::store::{Db, Json, Tx};
use crate::text;

const OPEN_FOR: Millis = 7 * DAY;
/// A stray tap on an old button must not erase anything.
const ERASING_OPEN_FOR: Millis = HOUR;
const KEPT_PER_KIND: u32 = 50;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Proposal {
    Card(Card),
    Relay {
        to: MemberId,
        text: String,
    },
    Announcement(String),
    ClearMemory,
    Forget,
    HideCard,
    /// Pause their introductions, or with `false` resume them.
    Pause(bool),
    Handle(String),
    Block {
        other: MemberId,
        is_blocked: bool,
    },
    Report {
        about: MemberId,
        reason: String,
    },
}

/// A tap on one of a proposal's two buttons.
#[derive(Deserialize, Serialize)]
pub struct Answer {
    pub token: String,
    pub is_yes: bool,
}

impl Action for Answer {
    const KIND: &str = "proposal";
}

pub enum Decision {
    Yes(Proposal),
    No(Proposal),
    AlreadyAnswered,
    /// It has expired or been replaced.
    NotOpen,
}

impl Proposal {
    fn kind(&self) -> &'static str {
        match self {
            Self::Card(_) => "card",
            Self::Relay { .. } => "relay",
            Self::Announcement(_) => "announcement",
            Self::ClearMemory => "clear",
            Self::Forget => "forget",
            Self::HideCard | Self::Pause(_) | Self::Handle(_) | Self::Block { .. } | Self::Report { .. } => {
                "command"
            }
        }
    }

    pub(super) fn open_for(&self) -> Millis {
        if matches!(self, Self::ClearMemory | Self::Forget) { ERASING_OPEN_FOR } else { OPEN_FOR }
    }
}

/// Returns its token.
pub(super) fn add(tx: &Tx<'_>, member: MemberId, proposal: &Proposal) -> Result<String> {
    if matches!(proposal, Proposal::Card(_)) {
        withdraw_cards(tx, member)?;
    }
    let (token, kind) = (text::random_token(), proposal.kind());
    tx.run(
        "INSERT INTO proposals (token, member_id, kind, subject, created_at) VALUES (?, ?, ?, ?, ?)",
        (&token, member, kind, Json(proposal), clock::now()),
    )?;
    tx.run(
        "DELETE FROM proposals WHERE rowid IN
             (SELECT rowid FROM proposals WHERE member_id = ? AND kind = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
        (member, kind, KEPT_PER_KIND),
    )?;
    Ok(token)
}

/// Takes `member`'s answer. Only the first one counts.
pub fn decide(tx: &Tx<'_>, member: MemberId, Answer { token, is_yes }: &Answer) -> Result<Decision> {
    Ok(match find(tx, member, token)? {
        Some(Decision::Yes(proposal)) => {
            tx.run("UPDATE proposals SET subject = NULL WHERE token = ?", [token])?;
            if *is_yes { Decision::Yes(proposal) } else { Decision::No(proposal) }
        }
        other => other.unwrap_or(Decision::NotOpen),
    })
}

/// Whether `answer` is to the member's own `/forget`.
pub fn is_about_forgetting(db: &Db, member: MemberId, answer: &Answer) -> Result<bool> {
    Ok(matches!(find(db, member, &answer.token)?, Some(Decision::Yes(Proposal::Forget))))
}

/// What a yes would come to.
fn find(db: &Db, member: MemberId, token: &str) -> Result<Option<Decision>> {
    db.one(
        "SELECT subject, created_at FROM proposals WHERE token = ? AND member_id = ?",
        (token, member),
        |row| {
            let (proposal, at): (Option<Json<Proposal>>, Millis) = row.try_into()?;
            Ok(match proposal {
                None => Decision::AlreadyAnswered,
                Some(Json(proposal)) if at + proposal.open_for() > clock::now() => Decision::Yes(proposal),
                Some(_) => Decision::NotOpen,
            })
        },
    )
}

/// A member's proposals that can still be answered, with their tokens, oldest first.
pub(super) fn open(db: &Db, member: MemberId) -> Result<Vec<(String, Proposal)>> {
    let tokens: Vec<String> =
        db.all("SELECT token FROM proposals WHERE member_id = ? ORDER BY rowid", [member], |row| row.get(0))?;
    let mut open = Vec::new();
    for token in tokens {
        if let Some(Decision::Yes(proposal)) = find(db, member, &token)? {
            open.push((token, proposal));
        }
    }
    Ok(open)
}

pub fn open_relays(db: &Db, member: MemberId) -> Result<u32> {
    Ok(db
        .value("SELECT count(subject) FROM proposals WHERE member_id = ? AND kind = 'relay'", [member])?
        .unwrap_or(0))
}

/// So that an old button cannot put old text over a newer card.
pub(super) fn withdraw_cards(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    let withdrawing =
        "DELETE FROM proposals WHERE member_id = ? AND kind = 'card' AND subject IS NOT NULL RETURNING token";
    for token in tx.all(withdrawing, [member], |row| row.get(0))? {
        buttons::withdraw(tx, member, &Answer { token, is_yes: true })?;
    }
    Ok(())
}

/// Deletes `holder`'s proposals to write to, block or report an erased member.
pub(super) fn forget(tx: &Tx<'_>, holder: MemberId, erased: MemberId) -> Result<()> {
    tx.run(
        "DELETE FROM proposals WHERE member_id = ?
             AND ? IN (subject ->> '$.relay.to', subject ->> '$.block.other', subject ->> '$.report.about')",
        (holder, erased),
    )
    .map(drop)
}

pub(super) fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM proposals WHERE created_at <= ?", [clock::now() - OPEN_FOR]).map(drop)
}
