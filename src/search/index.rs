//! The calls by which a document's owner keeps the index in step, each within the owner's transaction.

use anyhow::Result;

use super::document::{Document, DocumentId, Kind};
use super::{backlog, words};
use crate::store::Tx;

/// Adds a document, or replaces one whose text has changed.
///
/// Its words can be found as soon as the transaction commits. Any old vectors are deleted, and a job makes new ones.
pub fn put(tx: &Tx<'_>, document: &Document) -> Result<()> {
    words::put(tx, document)?;
    backlog::remove(tx, document.kind, document.id)?;
    backlog::add(tx, document.kind, document.id)
}

/// Replaces a document's words and keeps its vectors. It is for a change that leaves the embedded text as it was.
pub fn put_words(tx: &Tx<'_>, document: &Document) -> Result<()> {
    words::put(tx, document)
}

/// Removes all that search keeps of a document: its words, vectors and sketches. It need not be in the index.
pub fn remove(tx: &Tx<'_>, kind: Kind, id: DocumentId) -> Result<()> {
    words::remove(tx, kind, id)?;
    backlog::remove(tx, kind, id)
}

/// Clears the last traces of removed documents out of the index. Call it after an erasure, before the file is
/// rewritten. It reads the words of every document.
///
/// Even with `secure-delete`, FTS5 keeps the start of a page's first word as that page's key, until this.
pub fn compact(tx: &Tx<'_>) -> Result<()> {
    tx.run("INSERT INTO search_index (search_index) VALUES ('rebuild')", []).map(drop)
}
