//! The vectors' sketches, many to a row, so that a search can go through all of them in a few milliseconds.

use anyhow::Result;

use super::best::Best;
use super::vector::{self, Point, Vector};
use crate::community::MemberId;
use crate::community::terms::Side;
use crate::store::{Db, Tx};

/// To a page. The trigger that clears a slot has the same number.
const SLOTS: i64 = 256;
/// The kind for wishes. The sides of a card are the other two.
const WISH: u8 = 2;

/// Puts the sketch of `vector` in the slot for the row of `vectors` with this `id`, if that still exists.
pub fn put(tx: &Tx<'_>, id: i64, vector: &Vector) -> Result<()> {
    let place = "SELECT coalesce(side, ?), coalesce(card_id, wish_id) FROM vectors WHERE id = ?";
    let Some((kind, owner)) = tx.one(place, (WISH, id), |row| <(u8, i64)>::try_from(row))? else {
        return Ok(());
    };
    let (page, sketch) = (owner / SLOTS, vector.sketch());
    let stored = tx.value("SELECT slots FROM sketches WHERE kind = ? AND page = ?", (kind, page))?;
    let mut slots = stored.unwrap_or_else(|| vec![0; sketch.len() * SLOTS as usize]);
    slots[(owner % SLOTS) as usize * sketch.len()..][..sketch.len()].copy_from_slice(&sketch);
    tx.run(
        "INSERT INTO sketches VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET slots = ?3",
        (kind, page, slots),
    )?;
    Ok(())
}

/// The cards whose `side` is likely to be nearest to `point`.
pub fn cards_near(db: &Db, point: &Point, side: Side, limit: usize) -> Result<Vec<MemberId>> {
    nearest(db, side as u8, point, limit)
}

pub fn wishes_near(db: &Db, point: &Point, limit: usize) -> Result<Vec<i64>> {
    nearest(db, WISH, point, limit)
}

fn nearest(db: &Db, kind: u8, point: &Point, limit: usize) -> Result<Vec<i64>> {
    let (sketch, mut near) = (point.sketch(), Best::new(limit));
    db.all("SELECT page, slots FROM sketches WHERE kind = ?", [kind], |row| {
        let owners = row.get::<_, i64>(0)? * SLOTS..;
        for (owner, slot) in owners.zip(row.get_ref(1)?.as_blob()?.chunks_exact(sketch.len())) {
            if slot.iter().any(|byte| *byte != 0) {
                near.add(owner, vector::agreement(&sketch, slot));
            }
        }
        Ok(())
    })?;
    Ok(near.in_order())
}
