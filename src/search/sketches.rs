//! A quick way to find the vectors that are probably nearest.
//!
//! A sketch is a vector's signs, as bits. They are stored many to a row, so that a search can go through all of
//! them in a few milliseconds. A row is a page of slots, one for each id in a range; an empty slot is all zeros.

use anyhow::Result;

use super::best::Best;
use super::document::{DocumentId, Facet};
use super::vector::{self, Point, Vector};
use crate::store::{Db, Tx};

/// Stored pages have this size, so it cannot change.
const SLOTS_PER_PAGE: i64 = 256;

/// The documents whose `facet` is likely to be nearest to `point`, nearest first.
pub fn nearest(db: &Db, facet: Facet, point: &Point, limit: usize) -> Result<Vec<DocumentId>> {
    let (sketch, mut near) = (point.sketch(), Best::new(limit));
    db.all(
        "SELECT page, slots FROM sketches WHERE kind = ? AND facet = ?",
        [facet.kind, facet.number],
        |row| {
            let ids = row.get::<_, i64>(0)? * SLOTS_PER_PAGE..;
            for (id, slot) in ids.zip(row.get_ref(1)?.as_blob()?.chunks_exact(sketch.len())) {
                if !is_empty(slot) {
                    near.add(id, vector::agreement(&sketch, slot));
                }
            }
            Ok(())
        },
    )?;
    Ok(near.in_order())
}

pub(super) fn put(tx: &Tx<'_>, facet: Facet, id: DocumentId, vector: &Vector) -> Result<()> {
    let sketch = vector.sketch();
    let mut page =
        read_page(tx, facet, id)?.unwrap_or_else(|| vec![0; sketch.len() * SLOTS_PER_PAGE as usize]);
    slot(&mut page, id).copy_from_slice(&sketch);
    write_page(tx, facet, id, &page)
}

pub(super) fn remove(tx: &Tx<'_>, facet: Facet, id: DocumentId) -> Result<()> {
    let Some(mut page) = read_page(tx, facet, id)? else { return Ok(()) };
    slot(&mut page, id).fill(0);
    write_page(tx, facet, id, &page)
}

/// The page that has the slot for `id`.
fn read_page(db: &Db, facet: Facet, id: DocumentId) -> Result<Option<Vec<u8>>> {
    let key = (facet.kind, facet.number, id / SLOTS_PER_PAGE);
    db.value("SELECT slots FROM sketches WHERE kind = ? AND facet = ? AND page = ?", key)
}

/// Stores the page that has the slot for `id`, or deletes it if all its slots are empty.
fn write_page(tx: &Tx<'_>, facet: Facet, id: DocumentId, slots: &[u8]) -> Result<()> {
    let (kind, facet, page) = (facet.kind, facet.number, id / SLOTS_PER_PAGE);
    if is_empty(slots) {
        tx.run("DELETE FROM sketches WHERE kind = ? AND facet = ? AND page = ?", (kind, facet, page))?;
    } else {
        tx.run(
            "INSERT INTO sketches VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET slots = ?4",
            (kind, facet, page, slots),
        )?;
    }
    Ok(())
}

fn slot(page: &mut [u8], id: DocumentId) -> &mut [u8] {
    let size = page.len() / SLOTS_PER_PAGE as usize;
    &mut page[(id % SLOTS_PER_PAGE) as usize * size..][..size]
}

fn is_empty(slots: &[u8]) -> bool {
    slots.iter().all(|byte| *byte == 0)
}
