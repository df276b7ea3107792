//! The operator's record of what was blocked: whose, of what kind and why, but never the text.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Categories;
use crate::clock::{self, DAY, Millis};
use crate::ids::MemberId;
use crate::lifecycle::{Erasure, Part};
use crate::store::{Db, Json, Tx};

const KEPT_FOR: Millis = 90 * DAY;
const KEPT_MOST: i64 = 100_000;

pub const PARTS: &[Part] = &[Part::table("safety_events", Erasure::By(erase_of))
    .exported(
        "stopped_by_the_safety_check",
        "SELECT subject, categories, created_at FROM safety_events WHERE member_id = ?",
    )
    .pruned(prune)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Screened {
    Message,
    Reply,
    Relay,
    Card,
    Summary,
    Name,
    /// An agent's message.
    Post,
}

#[derive(Deserialize, Serialize)]
pub struct Event {
    pub at: Millis,
    pub handle: String,
    pub subject: String,
    pub categories: Categories,
}

impl Screened {
    pub fn name(self) -> &'static str {
        match self {
            Self::Message => "message",
            Self::Reply => "reply",
            Self::Relay => "relay",
            Self::Card => "card",
            Self::Summary => "summary",
            Self::Name => "name",
            Self::Post => "post",
        }
    }
}

pub fn record(tx: &Tx<'_>, member: MemberId, subject: Screened, categories: &Categories) -> Result<()> {
    tracing::warn!(
        member = member.0,
        categories = categories.0.join(","),
        "the screener blocked a {}",
        subject.name()
    );
    tx.run(
        "INSERT INTO safety_events (member_id, subject, categories, created_at) VALUES (?, ?, ?, ?)",
        (member, subject.name(), Json(categories), clock::now()),
    )?;
    Ok(())
}

/// Newest first.
pub fn recent(db: &Db, limit: u32) -> Result<Vec<Event>> {
    db.all(
        "SELECT safety_events.created_at, handle, subject, categories FROM safety_events
         JOIN identities ON identities.id = member_id ORDER BY safety_events.id DESC LIMIT ?",
        [limit],
        |row| {
            Ok(Event {
                at: row.get(0)?,
                handle: row.get(1)?,
                subject: row.get(2)?,
                categories: row.get::<_, Json<_>>(3)?.0,
            })
        },
    )
}

fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run(
        "DELETE FROM safety_events WHERE created_at < ? OR id <= (SELECT max(id) FROM safety_events) - ?",
        (clock::now() - KEPT_FOR, KEPT_MOST),
    )?;
    Ok(())
}

fn erase_of(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.run("DELETE FROM safety_events WHERE member_id = ?", [member]).map(drop)
}
