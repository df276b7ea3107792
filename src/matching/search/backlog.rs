//! The texts that have no vector yet, and the saving of those that come back.

use anyhow::{Context, Result};

use super::vector::Vector;
use super::{meanings, sketches};
use crate::clock::{self, HOUR, Millis, SECOND};
use crate::community::index::{self, EMBED};
use crate::community::terms::{self, Side, Sides, related};
use crate::community::{MemberId, cards};
use crate::jobs;
use crate::store::{Db, Tx};

/// The most texts in one request: the default limit of the strictest common server.
const BATCH: usize = 32;
const MOST_PARTS: usize = 15;
const MOST_TRANSLATED: usize = 10;
const MOST_NEEDS: usize = 2;
/// The model's name while the vectors of an old one are being dropped. None are read or saved meanwhile.
const RETIRED: &str = "";
/// A write keeps what it overwrites in memory, and makes all others wait.
const DROPPED_AT_ONCE: u32 = 1000;

/// Its id, its card and whether it is the seeking side, or else its wish, and its failures.
type Due = (i64, Option<MemberId>, Option<bool>, Option<i64>, u32);

/// One side of a card, or a wish.
pub struct Item {
    pub id: i64,
    /// The whole, and then its parts if it has several. Empty if there is nothing to embed.
    pub texts: Vec<String>,
    /// It keeps failing, and so goes alone, in case the fault is its own.
    pub is_suspect: bool,
}

/// Makes `model` the one that vectors come from, once those of any other are dropped.
///
/// Until then it drops some, and returns the `after` with which to call it again. Start with 0.
pub fn adopt(tx: &Tx<'_>, model: Option<&str>, mut after: i64) -> Result<Option<i64>> {
    let stored = meanings::model(tx)?.map(|(name, _)| name);
    if stored.as_deref() != model {
        if stored.as_deref() != Some(RETIRED) {
            retire(tx)?;
            after = 0;
        }
        let dropped: Vec<i64> = tx.all(
            "UPDATE vectors SET due_at = 0, vector = NULL, parts = NULL
             WHERE id IN (SELECT id FROM vectors WHERE id > ? AND vector IS NOT NULL ORDER BY id LIMIT ?) RETURNING id",
            (after, DROPPED_AT_ONCE),
            |row| row.get(0),
        )?;
        if let Some(last) = dropped.into_iter().max() {
            return Ok(Some(last));
        }
        tx.run("DELETE FROM embedding_model", [])?;
        tx.run("INSERT INTO embedding_model (name) SELECT ?1 WHERE ?1 IS NOT NULL", [model])?;
    }
    // New settings may be the cure for what was put off.
    tx.run("UPDATE vectors SET due_at = 0 WHERE due_at > 0", [])?;
    schedule(tx).map(|()| None)
}

/// Notes the size of `model`'s vectors. A new size means another model behind the same name.
/// Returns false if vectors no longer come from `model`.
pub fn confirm(tx: &Tx<'_>, model: &str, dimensions: u32) -> Result<bool> {
    let Some((_, known)) = meanings::model(tx)?.filter(|(name, _)| name == model) else { return Ok(false) };
    match known {
        None => _ = tx.run("UPDATE embedding_model SET dimensions = ?", [dimensions])?,
        // The job adopts it anew.
        Some(known) if known != dimensions => {
            return retire(tx).and_then(|()| index::embed_soon(tx)).map(|()| false);
        }
        Some(_) => {}
    }
    Ok(true)
}

fn retire(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM sketches", [])?;
    tx.run("UPDATE embedding_model SET name = ?, dimensions = NULL", [RETIRED]).map(drop)
}

/// Makes the job due when the next text is.
pub fn schedule(tx: &Tx<'_>) -> Result<()> {
    let next: Option<Millis> = tx.value(
        "SELECT due_at FROM vectors, embedding_model WHERE due_at IS NOT NULL ORDER BY due_at LIMIT 1",
        [],
    )?;
    next.map_or(Ok(()), |at| jobs::schedule(tx, EMBED, "", at.max(clock::now())))
}

/// The next batch, of everyone's texts or of one member's.
pub fn due(db: &Db, member: Option<MemberId>) -> Result<Vec<Item>> {
    let read = |row: &rusqlite::Row<'_>| row.try_into();
    let rows: Vec<Due> = match member {
        None => db.all(
            "SELECT id, card_id, side, wish_id, failures FROM vectors WHERE due_at <= ? ORDER BY due_at LIMIT ?",
            (clock::now(), BATCH as u32),
            read,
        )?,
        Some(member) => db.all(
            "SELECT id, card_id, side, wish_id, failures FROM vectors
             WHERE +due_at <= ?1 AND (card_id = ?2 OR wish_id IN (SELECT id FROM wishes WHERE member_id = ?2))",
            (clock::now(), member),
            read,
        )?,
    };
    let (mut batch, mut size) = (Vec::new(), 0);
    for (id, card, is_seeks, wish, failures) in rows {
        let texts = match card {
            Some(member) => {
                card_texts(db, member, if is_seeks == Some(true) { Side::Seeks } else { Side::Offers })?
            }
            None => Vec::from_iter(db.value("SELECT wish FROM wishes WHERE id = ?", [wish])?),
        };
        let is_suspect = failures > 1 && !texts.is_empty();
        size += if is_suspect { BATCH } else { texts.len() };
        if size > BATCH && !batch.is_empty() {
            break;
        }
        batch.push(Item { id, texts, is_suspect });
    }
    Ok(batch)
}

fn card_texts(db: &Db, member: MemberId, side: Side) -> Result<Vec<String>> {
    let card = cards::get(db, member)?.context("a vector has outlived its card")?.profile;
    let sides = Sides::of(&card);
    let mut parts: Vec<&str> = match side {
        Side::Offers => {
            card.interests.iter().map(String::as_str).chain(terms::sentences(&sides.about)).collect()
        }
        Side::Seeks => terms::sentences(&sides.seeks).collect(),
    };
    parts.retain(|part| !terms::words(part).is_empty());
    parts.truncate(MOST_PARTS);
    // An English model makes nothing of other languages, and a small one little of what a trade is good for.
    let (whole, english) = terms::with_english(&sides.text(side));
    parts.extend(english.into_iter().take(MOST_TRANSLATED));
    parts.extend(related::needs_met_by(&whole).into_iter().take(MOST_NEEDS));
    let whole = (parts.len() > 1).then_some(whole);
    Ok(whole.into_iter().chain(parts.into_iter().map(|part| part.trim().into())).collect())
}

/// Keeps a vector for each of the batch's texts. An item that has changed or gone meanwhile has no row.
pub fn save(tx: &Tx<'_>, model: &str, batch: &[Item], mut vectors: &[Vector]) -> Result<()> {
    if let Some(first) = vectors.first()
        && !confirm(tx, model, first.bytes().len() as u32)?
    {
        return Ok(());
    }
    for item in batch {
        let own = vectors.split_off(..item.texts.len()).context("a text has no vector")?;
        let parts: Vec<u8> = own.iter().skip(1).flat_map(Vector::bytes).copied().collect();
        tx.run(
            "UPDATE vectors SET due_at = NULL, failures = 0, vector = ?, parts = ? WHERE id = ?",
            (own.first().map(Vector::bytes), parts, item.id),
        )?;
        own.first().map_or(Ok(()), |whole| sketches::put(tx, item.id, whole))?;
    }
    Ok(())
}

/// Sends a batch that failed to the back. A refusal makes its items suspects, and a suspect wait, longer each time.
pub fn put_off(tx: &Tx<'_>, batch: &[Item], is_refused: bool) -> Result<()> {
    for item in batch {
        tx.run(
            "UPDATE vectors SET failures = failures + 1 + ?1, due_at = ?2 + ?3 * min(?4 << min(failures, 12), ?5)
             WHERE id = ?6 AND due_at IS NOT NULL",
            (is_refused, clock::now(), is_refused && item.is_suspect, SECOND, HOUR, item.id),
        )?;
    }
    Ok(())
}
