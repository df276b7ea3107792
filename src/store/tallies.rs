//! Daily counts for charts and metrics, kept as things happen so that reading them costs the same at any size.

use anyhow::Result;

use super::{Db, Tx};
use crate::clock::{self, DAY, Millis};

pub const JOINED: &str = "joined";
pub const PROPOSED: &str = "intro_proposed";
pub const ACCEPTED: &str = "intro_accepted";
pub const MADE: &str = "intro_made";
pub const MET: &str = "intro_met";
/// The introductions' funnel, in order. Each introduction counts once at each step.
pub const FUNNEL: [&str; 4] = [PROPOSED, ACCEPTED, MADE, MET];
/// A turn is counted as `turn_<n>`, by the first of these that its milliseconds do not exceed, or else as `turn_more`.
pub const TURN_BOUNDS: [Millis; 12] =
    [100, 250, 500, 1000, 1500, 2000, 3000, 5000, 10_000, 20_000, 60_000, 300_000];

pub struct Tally {
    /// Days since the Unix epoch.
    pub day: i64,
    pub name: String,
    pub count: i64,
    pub total: i64,
}

pub fn count(tx: &Tx<'_>, name: &str) -> Result<()> {
    add(tx, clock::now(), name, 0)
}

/// Counts a turn that was answered at `at`, `took` after its message came in.
pub fn count_turn(tx: &Tx<'_>, at: Millis, took: Millis) -> Result<()> {
    add(tx, at, &turn_name(TURN_BOUNDS.into_iter().find(|bound| took <= *bound)), took.max(0))
}

pub fn turn_name(bound: Option<Millis>) -> String {
    bound.map_or_else(|| "turn_more".into(), |bound| format!("turn_{bound}"))
}

pub fn add(tx: &Tx<'_>, at: Millis, name: &str, size: i64) -> Result<()> {
    let upsert = "INSERT INTO tallies (day, name, count, total) VALUES (?1, ?2, 1, ?3) ON CONFLICT DO UPDATE SET count = count + 1, total = total + ?3";
    tx.run(upsert, (at / DAY, name, size)).map(drop)
}

pub fn since(db: &Db, day: i64) -> Result<Vec<Tally>> {
    db.all("SELECT day, name, count, total FROM tallies WHERE day >= ?", [day], |row| {
        Ok(Tally { day: row.get(0)?, name: row.get(1)?, count: row.get(2)?, total: row.get(3)? })
    })
}
