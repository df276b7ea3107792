//! What the Connector knows of a member in private. Only that member's own turns may read it.

use std::ops::RangeInclusive;

use anyhow::{Context, Result};

use super::{Author, Card, MemberId, Profile, proposals};
use crate::clock::{self, Millis};
use crate::lifecycle::mentions::{self, About};
use crate::store::{Db, Json, Tx};

pub const INSIGHT_CHARS: usize = 300;
pub const INSIGHTS_KEPT: u32 = 100;

pub struct Memory {
    pub profile: Option<Profile>,
    pub turns: u32,
    /// How many of `turns` the summarizer has read.
    pub summarized_turns: u32,
    /// The profile last offered as a card, and when.
    pub offered: Option<Profile>,
    pub offered_at: Millis,
    /// The member took their card down.
    pub hidden: bool,
    pub times_hidden: u32,
    /// Their card, while it is down.
    pub hidden_card: Option<Card>,
}

pub fn get(db: &Db, member: MemberId) -> Result<Memory> {
    db.one("SELECT profile, turns, summarized_turns, offered, offered_at, hidden, hidden_card, times_hidden, hidden_card_is_typed FROM memories WHERE member_id = ?", [member], |row| {
        let profile = |column: usize| row.get::<_, Option<Json<Profile>>>(column).map(|stored| stored.map(|json| json.0));
        let author = if row.get(8)? { Author::Member } else { Author::Model };
        Ok(Memory {
            profile: profile(0)?,
            turns: row.get(1)?,
            summarized_turns: row.get(2)?,
            offered: profile(3)?,
            offered_at: row.get(4)?,
            hidden: row.get(5)?, hidden_card: profile(6)?.map(|profile| Card { profile, author }), times_hidden: row.get(7)?,
        })
    })?
    .with_context(|| format!("there is no member {member}"))
}

/// Counts a finished turn, and returns how many the summarizer has not read.
pub fn count_turn(tx: &Tx<'_>, member: MemberId) -> Result<u32> {
    tx.run("UPDATE memories SET turns = turns + 1 WHERE member_id = ?", [member])?;
    Ok(tx.value("SELECT turns - summarized_turns FROM memories WHERE member_id = ?", [member])?.unwrap_or(0))
}

/// Records that the first `turns` were read. Without a `profile` the old one stays.
pub fn save_summary(tx: &Tx<'_>, member: MemberId, turns: u32, profile: Option<&Profile>) -> Result<()> {
    tx.run(
        "UPDATE memories SET summarized_turns = ?, profile = coalesce(?, profile) WHERE member_id = ?",
        (turns, profile.map(Json), member),
    )?;
    Ok(())
}

pub fn note_offer(tx: &Tx<'_>, member: MemberId, profile: &Profile) -> Result<()> {
    tx.run(
        "UPDATE memories SET offered = ?, offered_at = ? WHERE member_id = ?",
        (Json(profile), clock::now(), member),
    )?;
    Ok(())
}

pub(super) fn count_hiding(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.run("UPDATE memories SET times_hidden = times_hidden + 1 WHERE member_id = ?", [member])?;
    Ok(())
}

pub(super) fn set_hidden(tx: &Tx<'_>, member: MemberId, hidden: bool, card: Option<&Card>) -> Result<()> {
    tx.run(
        "UPDATE memories SET hidden = ?1, hidden_card = ?2, hidden_card_is_typed = ?3 WHERE member_id = ?4",
        (
            hidden,
            card.map(|card| Json(&card.profile)),
            card.is_none_or(|card| card.author == Author::Member),
            member,
        ),
    )?;
    Ok(())
}

/// Keeps an insight once, and returns whether it is new.
pub fn add_insight(tx: &Tx<'_>, member: MemberId, insight: &str, at: Millis) -> Result<bool> {
    Ok(tx.run(
        "INSERT OR IGNORE INTO insights (member_id, insight, created_at) VALUES (?, ?, ?)",
        (member, insight, at),
    )? > 0)
}

/// Adds an insight now. Past [`INSIGHTS_KEPT`], an old one gives way.
pub fn save_insight(tx: &Tx<'_>, member: MemberId, insight: &str) -> Result<()> {
    if !add_insight(tx, member, insight, clock::now())? {
        return Ok(());
    }
    tx.run(
        "DELETE FROM insights WHERE id IN (SELECT id FROM insights WHERE member_id = ? ORDER BY id DESC LIMIT 1 OFFSET ?)",
        (member, INSIGHTS_KEPT),
    )?;
    Ok(())
}

/// The newest `limit` insights, oldest first.
pub fn insights(db: &Db, member: MemberId, limit: u32) -> Result<Vec<String>> {
    Ok(numbered_insights(db, member, limit)?.into_iter().map(|(_, insight)| insight).collect())
}

/// The same with their ids.
pub fn numbered_insights(db: &Db, member: MemberId, limit: u32) -> Result<Vec<(i64, String)>> {
    let query = "SELECT * FROM (SELECT id, insight FROM insights WHERE member_id = ? ORDER BY id DESC LIMIT ?) ORDER BY id";
    db.all(query, (member, limit), |row| row.try_into())
}

/// Returns what it said.
pub fn drop_insight(tx: &Tx<'_>, member: MemberId, id: i64) -> Result<Option<String>> {
    tx.value("DELETE FROM insights WHERE id = ? AND member_id = ? RETURNING insight", (id, member))
}

/// Drops the summary and any offer that was made from it, and returns what it said.
pub fn drop_summary(tx: &Tx<'_>, member: MemberId) -> Result<Option<String>> {
    let summary = get(tx, member)?.profile.map(|profile| profile.summary);
    tx.run(
        "UPDATE memories SET profile = NULL, offered = NULL, summarized_turns = turns WHERE member_id = ?",
        [member],
    )?;
    proposals::withdraw_cards(tx, member).map(|()| summary)
}

/// The other members whom a member's insights name.
pub fn insights_about(db: &Db, member: MemberId) -> Result<About> {
    let lists: Vec<About> =
        db.all("SELECT about FROM insights WHERE member_id = ? AND about IS NOT NULL", [member], |row| {
            row.get(0)
        })?;
    Ok(About(lists.into_iter().flat_map(|about| about.0).collect()))
}

/// Records which other members an insight names.
pub fn tag_insight(tx: &Tx<'_>, member: MemberId, insight: &str, about: &About) -> Result<()> {
    if about.is_empty() {
        return Ok(());
    }
    tx.run("UPDATE insights SET about = ? WHERE member_id = ? AND insight = ?", (about, member, insight))?;
    mentions::note(tx, member, about)
}

/// Deletes the model's notes for `holder` that name an erased member.
pub(super) fn forget_insights(tx: &Tx<'_>, holder: MemberId, erased: MemberId) -> Result<()> {
    tx.run(
        "DELETE FROM insights WHERE member_id = ? AND ? IN (SELECT value FROM json_each(about))",
        (holder, erased),
    )
    .map(drop)
}

pub(super) fn clear_insights(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.run("DELETE FROM insights WHERE member_id = ?", [member]).map(drop)
}

pub(super) fn clear_activity(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.run("DELETE FROM activity WHERE member_id = ?", [member]).map(drop)
}

pub(super) fn age_activity(tx: &Tx<'_>, rows: RangeInclusive<i64>, before: Millis) -> Result<()> {
    tx.run(
        "DELETE FROM activity WHERE rowid BETWEEN ? AND ? AND created_at < ?",
        (*rows.start(), *rows.end(), before),
    )
    .map(drop)
}

pub fn add_activity(tx: &Tx<'_>, member: MemberId, kind: &str, content: &str, at: Millis) -> Result<()> {
    tx.run(
        "INSERT INTO activity (member_id, kind, content, created_at) VALUES (?, ?, ?, ?)",
        (member, kind, content, at),
    )?;
    Ok(())
}

/// Whether they chatted with the system that they were imported from.
pub fn has_activity(db: &Db, member: MemberId) -> Result<bool> {
    db.exists("SELECT 1 FROM activity WHERE member_id = ?", [member])
}
