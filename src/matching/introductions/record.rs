//! An introduction as it is stored: one row, and a side for each of its two members.

use std::collections::HashSet;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::clock::{self, Millis};
use crate::community::MemberId;
use crate::ids::IntroductionId;
use crate::jobs;
use crate::store::tallies::{self, PROPOSED};
use crate::store::{Db, Tx, Word};

/// The job that ends an introduction's stage.
pub const TIMER: &str = "introduction";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Request,
    Suggestion,
    Wish,
    Round,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// In a round that has yet to reach it.
    Planned,
    Open,
    Expired,
    Made,
    FollowedUp,
}

/// An introduction as one of its members stands in it.
#[derive(Clone)]
pub struct Side {
    pub id: IntroductionId,
    pub origin: Origin,
    pub stage: Stage,
    pub due_at: Millis,
    pub member: MemberId,
    pub other: MemberId,
    pub was_shown: bool,
    pub answer: Option<bool>,
    /// When they first said yes. It stays if they withdraw.
    pub agreed_at: Option<Millis>,
    pub shares_username: bool,
    pub has_met: Option<bool>,
}

/// An introduction as its member may know it.
#[derive(Serialize)]
pub struct Current {
    /// The other member's.
    pub handle: String,
    pub about_id: MemberId,
    pub stage: Standing,
}

#[derive(PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    AwaitingTheMembersTap,
    AwaitingTheOthersYes,
    Introduced,
}

/// Makes one that neither has seen yet, and returns `first`'s side.
pub fn create(
    tx: &Tx<'_>,
    origin: Origin,
    round: Option<i64>,
    first: MemberId,
    second: MemberId,
) -> Result<Side> {
    let id = tx.insert(
        "INSERT INTO introductions (origin, round_id, stage, created_at, due_at) VALUES (?1, ?2, ?3, ?4, ?4)",
        (Word(origin), round, Word(Stage::Planned), clock::now()),
    )?;
    tx.run(
        "INSERT INTO sides (introduction_id, member_id, other_id, is_first) VALUES (?1, ?2, ?3, 1), (?1, ?3, ?2, 0)",
        (id, first, second),
    )?;
    tallies::count(tx, PROPOSED)?;
    side(tx, id, first)?.context("a new introduction has no sides")
}

pub fn side(db: &Db, id: IntroductionId, member: MemberId) -> Result<Option<Side>> {
    db.one(
        "SELECT origin, stage, due_at, other_id, was_shown, answer, agreed_at, shares_username, has_met
         FROM sides JOIN introductions ON id = introduction_id WHERE id = ? AND member_id = ?",
        (id, member),
        |row| {
            Ok(Side {
                id,
                member,
                origin: row.get::<_, Word<_>>(0)?.0,
                stage: row.get::<_, Word<_>>(1)?.0,
                due_at: row.get(2)?,
                other: row.get(3)?,
                was_shown: row.get(4)?,
                answer: row.get(5)?,
                agreed_at: row.get(6)?,
                shares_username: row.get(7)?,
                has_met: row.get(8)?,
            })
        },
    )
}

/// Both sides, or none once a member has been erased.
pub fn sides(db: &Db, id: IntroductionId) -> Result<Vec<Side>> {
    let members: Vec<MemberId> =
        db.all("SELECT member_id FROM sides WHERE introduction_id = ?", [id], |row| row.get(0))?;
    members.into_iter().filter_map(|member| side(db, id, member).transpose()).collect()
}

/// `member`'s sides of all their introductions to `other`.
pub fn between(db: &Db, member: MemberId, other: MemberId) -> Result<Vec<Side>> {
    let ids: Vec<IntroductionId> = db.all(
        "SELECT introduction_id FROM sides WHERE member_id = ? AND other_id = ?",
        (member, other),
        |row| row.get(0),
    )?;
    ids.into_iter().filter_map(|id| side(db, id, member).transpose()).collect()
}

/// The sides that `member` has been shown, of introductions whose stage ends or ended after `since`.
pub fn shown_since(db: &Db, member: MemberId, since: Millis) -> Result<Vec<Side>> {
    let query = "SELECT id FROM sides JOIN introductions ON id = introduction_id WHERE member_id = ? AND was_shown AND due_at > ?";
    let ids: Vec<IntroductionId> = db.all(query, (member, since), |row| row.get(0))?;
    ids.into_iter().filter_map(|id| side(db, id, member).transpose()).collect()
}

/// The pairs among `members` that a round must not make, lower id first.
pub fn barred(db: &Db, members: &[MemberId]) -> Result<HashSet<(MemberId, MemberId)>> {
    let mut barred = HashSet::new();
    for &member in members {
        let others: Vec<MemberId> = db.all(
            "SELECT other_id FROM sides JOIN introductions ON id = introduction_id
             WHERE member_id = ?1 AND (round_id IS NOT NULL OR answer IS NOT NULL OR stage != 'expired')
             UNION ALL SELECT blocked_id FROM blocks WHERE member_id = ?1",
            [member],
            |row| row.get(0),
        )?;
        barred.extend(others.into_iter().map(|other| (member.min(other), member.max(other))));
    }
    Ok(barred)
}

pub fn requests_since(db: &Db, member: MemberId, since: Millis) -> Result<u32> {
    let query = "SELECT count(*) FROM sides JOIN introductions ON id = introduction_id
                 WHERE member_id = ? AND is_first AND origin = 'request' AND created_at > ?";
    Ok(db.value(query, (member, since))?.unwrap_or(0))
}

/// In how many rounds after `since` an offer to `member` has run out unanswered.
pub fn rounds_ignored(db: &Db, member: MemberId, since: Millis) -> Result<u32> {
    let query = "SELECT count(DISTINCT round_id) FROM sides JOIN introductions ON id = introduction_id
                 WHERE member_id = ? AND was_shown AND answer IS NULL AND stage = 'expired' AND created_at > ?";
    Ok(db.value(query, (member, since))?.unwrap_or(0))
}

/// The newest few introductions that `member` has seen and not turned down, and that are open or were made.
/// It reads only their own side, so that the other's no still looks like silence.
pub fn current(db: &Db, member: MemberId) -> Result<Vec<Current>> {
    db.all(
        "SELECT handle, stage = 'open', answer IS NULL, other_id FROM sides
         JOIN introductions ON introductions.id = introduction_id JOIN identities ON identities.id = other_id
         WHERE member_id = ? AND was_shown AND stage IN ('open', 'made') AND answer IS NOT 0
         ORDER BY introduction_id DESC LIMIT 5",
        [member],
        |row| {
            let stage = match (row.get(1)?, row.get(2)?) {
                (false, _) => Standing::Introduced,
                (true, true) => Standing::AwaitingTheMembersTap,
                (true, false) => Standing::AwaitingTheOthersYes,
            };
            Ok(Current { handle: row.get(0)?, about_id: row.get(3)?, stage })
        },
    )
}

pub fn erase_of(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.run(
        "DELETE FROM introductions WHERE id IN (SELECT introduction_id FROM sides WHERE member_id = ?)",
        [member],
    )
    .map(drop)
}

impl Side {
    pub fn opposite(&self, db: &Db) -> Result<Self> {
        side(db, self.id, self.other)?.context("an introduction has lost a side")
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.stage, Stage::Planned | Stage::Open)
    }

    pub fn is_made(&self) -> bool {
        matches!(self.stage, Stage::Made | Stage::FollowedUp)
    }

    /// Stores what is this member's own.
    pub fn save(&self, tx: &Tx<'_>) -> Result<()> {
        tx.run(
            "UPDATE sides SET was_shown = ?, answer = ?, agreed_at = ?, shares_username = ?, has_met = ?
             WHERE introduction_id = ? AND member_id = ?",
            (
                self.was_shown,
                self.answer,
                self.agreed_at,
                self.shares_username,
                self.has_met,
                self.id,
                self.member,
            ),
        )
        .map(drop)
    }

    /// Moves the whole introduction to `stage`, which ends after `lasting` if that is given.
    pub fn enter(&mut self, tx: &Tx<'_>, stage: Stage, lasting: Option<Millis>) -> Result<()> {
        (self.stage, self.due_at) = (stage, clock::now() + lasting.unwrap_or(0));
        tx.run(
            "UPDATE introductions SET stage = ?, due_at = ? WHERE id = ?",
            (Word(stage), self.due_at, self.id),
        )?;
        lasting.map_or(Ok(()), |_| jobs::schedule(tx, TIMER, &self.id.to_string(), self.due_at))
    }
}
