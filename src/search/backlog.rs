//! The texts that have no vector yet, and the saving of those that come back.
//!
//! Each facet of a document has a row in `vectors` from the moment that it is put, whether or not embeddings are
//! on. The rows with a `due_at` are the backlog.

use anyhow::{Context, Result};
use rusqlite::Row;

use super::document::{DocumentId, Facet, Kind, Sources};
use super::vector::Vector;
use super::{meanings, sketches};
use crate::clock::{self, HOUR, Millis, SECOND};
use crate::jobs;
use crate::store::{Db, Tx};

/// The kind of the job that embeds whatever has no vector yet.
pub const EMBED: &str = "embed";
/// The most texts in one request: the default limit of the strictest common server.
const MAX_BATCH_TEXTS: usize = 32;
/// The model's name while the vectors of an old one are being dropped. None are read or saved meanwhile.
const RETIRED: &str = "";
/// A write keeps what it overwrites in memory, and makes all others wait.
const MAX_DROPPED_PER_WRITE: u32 = 1000;

/// One facet of a document, with what to embed for it.
pub struct Item {
    row: DueRow,
    /// The whole, and then its parts if it has several. Empty if there is nothing to embed.
    pub texts: Vec<String>,
    /// It keeps failing, and so goes alone, in case the fault is its own.
    pub is_suspect: bool,
}

struct DueRow {
    /// The row's own id. A document that is put again gets new rows, so a late answer finds none.
    id: i64,
    facet: Facet,
    document: DocumentId,
    failures: u32,
}

impl DueRow {
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let (id, kind, number, document, failures) = row.try_into()?;
        Ok(Self { id, facet: Facet { kind, number }, document, failures })
    }
}

/// Queues each facet of a document that has no rows yet.
pub fn add(tx: &Tx<'_>, kind: Kind, id: DocumentId) -> Result<()> {
    for facet in kind.facets() {
        tx.run(
            "INSERT INTO vectors (kind, facet, document_id) VALUES (?, ?, ?)",
            (facet.kind, facet.number, id),
        )?;
    }
    embed_soon(tx)
}

/// Deletes a document's vectors and their sketches, and takes it off the backlog.
pub fn remove(tx: &Tx<'_>, kind: Kind, id: DocumentId) -> Result<()> {
    for facet in kind.facets() {
        let had_vector = tx.value(
            "DELETE FROM vectors WHERE kind = ? AND facet = ? AND document_id = ? RETURNING vector IS NOT NULL",
            (facet.kind, facet.number, id),
        )?;
        if had_vector == Some(true) {
            sketches::remove(tx, facet, id)?;
        }
    }
    Ok(())
}

/// Makes the job due, if embeddings are on. It waits a moment, to fill its batch.
pub fn embed_soon(tx: &Tx<'_>) -> Result<()> {
    if !tx.exists("SELECT 1 FROM embedding_model", [])? {
        return Ok(());
    }
    // By the clock's whole seconds, so that a stream of documents cannot keep putting it off.
    jobs::schedule(tx, EMBED, "", (clock::now() / SECOND + 1) * SECOND)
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
            (after, MAX_DROPPED_PER_WRITE),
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
            return retire(tx).and_then(|()| embed_soon(tx)).map(|()| false);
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

/// The next batch: from the whole backlog, or from `only` these documents.
pub fn due(db: &Db, sources: &Sources, only: Option<&[(Kind, DocumentId)]>) -> Result<Vec<Item>> {
    let mut rows = Vec::new();
    if let Some(documents) = only {
        for (kind, id) in documents {
            for facet in kind.facets() {
                rows.extend(db.one(
                    "SELECT id, kind, facet, document_id, failures FROM vectors
                     WHERE kind = ? AND facet = ? AND document_id = ? AND due_at <= ?",
                    (facet.kind, facet.number, id, clock::now()),
                    DueRow::read,
                )?);
            }
        }
    } else {
        rows = db.all(
            "SELECT id, kind, facet, document_id, failures FROM vectors WHERE due_at <= ? ORDER BY due_at LIMIT ?",
            (clock::now(), MAX_BATCH_TEXTS as u32),
            DueRow::read,
        )?;
    }
    let (mut batch, mut size) = (Vec::new(), 0);
    for row in rows {
        let texts = sources.of(row.facet.kind)?.texts_to_embed(db, row.document, row.facet.number)?;
        let is_suspect = row.failures > 1 && !texts.is_empty();
        size += if is_suspect { MAX_BATCH_TEXTS } else { texts.len() };
        if size > MAX_BATCH_TEXTS && !batch.is_empty() {
            break;
        }
        batch.push(Item { row, texts, is_suspect });
    }
    Ok(batch)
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
        let updated = tx.run(
            "UPDATE vectors SET due_at = NULL, failures = 0, vector = ?, parts = ? WHERE id = ?",
            (own.first().map(Vector::bytes), parts, item.row.id),
        )?;
        if let Some(whole) = own.first().filter(|_| updated > 0) {
            sketches::put(tx, item.row.facet, item.row.document, whole)?;
        }
    }
    Ok(())
}

/// Sends a batch that failed to the back of the backlog.
///
/// A refusal makes its items suspects, which are then sent one at a time. A suspect that is refused again waits,
/// longer each time and up to an hour.
pub fn put_off(tx: &Tx<'_>, batch: &[Item], is_refused: bool) -> Result<()> {
    for item in batch {
        tx.run(
            "UPDATE vectors SET failures = failures + 1 + ?1, due_at = ?2 + ?3 * min(?4 << min(failures, 12), ?5)
             WHERE id = ?6 AND due_at IS NOT NULL",
            (is_refused, clock::now(), is_refused && item.is_suspect, SECOND, HOUR, item.row.id),
        )?;
    }
    Ok(())
}
