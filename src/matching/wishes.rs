//! Standing wishes, such as "tell me when a designer joins". Each is private, and is met once.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde::Serialize;
use serde_json::json;

use super::introductions::{self, Origin};
use super::search::{self, Finder};
use crate::clock::{self, HOUR, Millis};
use crate::community::{MemberId, blocks, cards, directory, members, participation};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::store::{Db, Tx};
use crate::text;
use crate::wording::Key;

/// It is keyed by the member who wished.
pub const KIND: &str = "wish";
const MAX_KEPT: usize = 10;
const MAX_CHARS: usize = 200;
/// The least time between two pieces of news for one member.
const GAP: Millis = HOUR;

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Wished {
    Saved,
    NotSavedEmpty,
    NotSavedTooLong { most_characters: usize },
    NotSavedTooMany { most: usize },
}

pub fn add(tx: &Tx<'_>, member: MemberId, wish: &str) -> Result<Wished> {
    let (wish, known) = (text::one_line(wish, usize::MAX), of(tx, member)?);
    Ok(match wish.chars().count() {
        0 => Wished::NotSavedEmpty,
        length if length > MAX_CHARS => Wished::NotSavedTooLong { most_characters: MAX_CHARS },
        _ if known.iter().any(|(_, known)| known.to_lowercase() == wish.to_lowercase()) => Wished::Saved,
        _ if known.len() >= MAX_KEPT => Wished::NotSavedTooMany { most: MAX_KEPT },
        _ => insert(tx, member, &wish).and_then(|_| wake(tx, member)).map(|()| Wished::Saved)?,
    })
}

/// Stores a wish that is within the limits, and returns its id.
pub fn insert(tx: &Tx<'_>, member: MemberId, wish: &str) -> Result<i64> {
    let row = (member, wish, search::topic_of(tx, wish)?, clock::now());
    let id = tx.insert("INSERT INTO wishes (member_id, wish, topic, created_at) VALUES (?, ?, ?, ?)", row)?;
    search::put_wish(tx, id).map(|()| id)
}

/// With their ids, oldest first.
pub fn of(db: &Db, member: MemberId) -> Result<Vec<(i64, String)>> {
    db.all("SELECT id, wish FROM wishes WHERE member_id = ? ORDER BY id", [member], |row| row.try_into())
}

/// Returns what it said.
pub fn remove(tx: &Tx<'_>, member: MemberId, id: i64) -> Result<Option<String>> {
    let wish = tx.value("DELETE FROM wishes WHERE id = ? AND member_id = ? RETURNING wish", (id, member))?;
    wish.map(|wish| search::remove_wish(tx, id).map(|()| wish)).transpose()
}

pub fn clear(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    of(tx, member)?.into_iter().try_for_each(|(id, _)| remove(tx, member, id).map(drop))
}

/// Has the member's wishes looked at again, since one is new or met, or they are back from a pause.
pub fn wake(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    jobs::schedule(tx, KIND, &member.to_string(), clock::now())
}

/// Notes that `newcomer`'s card meets these wishes.
pub(super) fn note_met(tx: &Tx<'_>, newcomer: MemberId, ids: &[i64]) -> Result<()> {
    for id in ids {
        let Some(member) =
            tx.value("SELECT member_id FROM wishes WHERE id = ? AND matched_id IS NULL", [id])?
        else {
            continue;
        };
        // One card that meets two wishes is still one piece of news.
        let is_told =
            tx.exists("SELECT 1 FROM wishes WHERE member_id = ? AND matched_id = ?", (member, newcomer))?;
        if !is_told && is_news(tx, member, newcomer)? {
            tx.run("UPDATE wishes SET matched_id = ? WHERE id = ?", (newcomer, *id))?;
            wake(tx, member)?;
        }
    }
    Ok(())
}

fn is_news(db: &Db, member: MemberId, other: MemberId) -> Result<bool> {
    Ok(cards::get(db, other)?.is_some()
        && !blocks::stands_between(db, member, other)?
        && !introductions::has_seen(db, member, other)?)
}

fn next_met(db: &Db, member: MemberId) -> Result<Option<(i64, String, MemberId)>> {
    let query =
        "SELECT id, wish, matched_id FROM wishes WHERE member_id = ? AND matched_id IS NOT NULL ORDER BY id";
    db.one(query, [member], |row| row.try_into())
}

/// Tells a member of one met wish, if they may be told now. The rest wait their turn.
fn tell(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    while let Some((id, wish, other)) = next_met(tx, member)? {
        let theirs = participation::get(tx, member)?;
        if theirs.is_paused {
            break;
        }
        if theirs.wish_told_at + GAP > clock::now() {
            return jobs::schedule(tx, KIND, &member.to_string(), theirs.wish_told_at + GAP);
        }
        if !is_news(tx, member, other)? || members::home(tx, member)?.is_none() {
            tx.run("UPDATE wishes SET matched_id = NULL WHERE id = ?", [id])?;
            continue;
        }
        remove(tx, member, id)?;
        participation::update(tx, member, |theirs| theirs.wish_told_at = clock::now())?;
        if introductions::may_suggest(tx, member, other)? {
            introductions::suggest(tx, member, other, Origin::Wish, Some(&wish))?;
        } else {
            members::send_text(
                tx,
                member,
                Key::WishMet,
                json!({ "wish": wish, "person": directory::person(tx, other)? }),
            )?;
        }
    }
    Ok(())
}

pub(super) struct Teller {
    pub finder: Arc<Finder>,
}

#[async_trait]
impl Handler for Teller {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 2, attempts: 10, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let member = job.key.parse()?;
        self.finder.learn(member).await?;
        Ok(Next::Done.with(move |tx| tell(tx, member)))
    }
}
