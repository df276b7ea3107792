//! Which updates have been taken in. They can come in any order, and their ids do not rise for ever.

use anyhow::Result;

use crate::clock::{self, DAY};
use crate::lifecycle::{Erasure, Part};
use crate::store::Tx;

pub const PARTS: &[Part] = &[Part::table("telegram_seen", Erasure::Impersonal).pruned(prune)];

/// Notes `id`, and returns whether it is new in its series.
pub fn note(tx: &Tx<'_>, series: &str, id: i64) -> Result<bool> {
    let before: Option<(i64, i64)> = tx.one(
        "SELECT first, last FROM telegram_seen WHERE series = ? AND first <= ? ORDER BY first DESC LIMIT 1",
        (series, id),
        |row| row.try_into(),
    )?;
    let first = match before {
        Some((_, last)) if last >= id => return Ok(false),
        Some((first, last)) if last + 1 == id => first,
        _ => id,
    };
    let after = "DELETE FROM telegram_seen WHERE series = ? AND first = ? RETURNING last";
    let last = tx.value(after, (series, id.checked_add(1)))?.unwrap_or(id);
    tx.run("INSERT OR REPLACE INTO telegram_seen VALUES (?, ?, ?, ?)", (series, first, last, clock::now()))?;
    Ok(true)
}

/// Telegram stops repeating an update after a day, and starts its ids anew only after a quiet week.
fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM telegram_seen WHERE seen_at < ?", [clock::now() - 2 * DAY]).map(drop)
}
