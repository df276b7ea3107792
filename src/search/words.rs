//! The words index: each document's words, and FTS5 over them to tell which documents have a word.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use unicode_segmentation::UnicodeSegmentation;

use super::document::{Document, DocumentId, Field, Kind};
use super::{terms, vocabulary};
use crate::store::{Db, Tx};

/// FTS5 knows a row by one integer. The kind goes above these bits, so that each kind is one range of rows.
const ID_BITS: u32 = 48;
const MAX_ID: DocumentId = (1 << ID_BITS) - 1;
/// No word contains it, and FTS5 takes it for a gap.
const FIELD_SEPARATOR: &str = "|";

/// A document's words as they are stored: field after field, in its kind's order.
#[derive(PartialEq, Eq)]
pub struct StoredWords(String);

impl StoredWords {
    pub fn read(db: &Db, kind: Kind, id: DocumentId) -> Result<Option<Self>> {
        Ok(db.value("SELECT words FROM search_words WHERE id = ?", [row_id(kind, id)?])?.map(Self))
    }

    /// Each field's words, with spaces between them.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.0.split(FIELD_SEPARATOR)
    }

    fn of(document: &Document) -> Self {
        let words_in = |field: &Field| match document.fields.iter().find(|(given, _)| given == field) {
            Some((_, text)) if field.is_proper_name => words_to_index(text),
            Some((_, text)) => words_to_index(&terms::with_english(text).0),
            None => String::new(),
        };
        Self(Vec::from_iter(document.kind.fields.iter().map(words_in)).join(FIELD_SEPARATOR))
    }

    fn distinct(&self) -> BTreeSet<&str> {
        self.fields().flat_map(str::split_ascii_whitespace).collect()
    }
}

/// Stores a document's words in place of any that it had.
pub fn put(tx: &Tx<'_>, document: &Document) -> Result<()> {
    let Document { kind, id, .. } = *document;
    if kind.fields.is_empty() {
        return Ok(());
    }
    let words = StoredWords::of(document);
    // Deleting from FTS5 is slow, and a rebuild finds most documents' words unchanged.
    if StoredWords::read(tx, kind, id)?.as_ref() == Some(&words) {
        return vocabulary::restem(tx, kind, &words.distinct());
    }
    remove(tx, kind, id)?;
    let row = (row_id(kind, id)?, &words.0);
    tx.run("INSERT INTO search_words (id, words) VALUES (?, ?)", row)?;
    tx.run("INSERT INTO search_index (rowid, words) VALUES (?, ?)", row)?;
    tx.run(
        "INSERT INTO search_totals (kind, documents) VALUES (?, 1) ON CONFLICT DO UPDATE SET documents = documents + 1",
        [kind.number],
    )?;
    vocabulary::add(tx, kind, &words.distinct())
}

pub fn remove(tx: &Tx<'_>, kind: Kind, id: DocumentId) -> Result<()> {
    let Some(words) = StoredWords::read(tx, kind, id)? else { return Ok(()) };
    let row = row_id(kind, id)?;
    // FTS5 has no copy of the text, so it must be told exactly which words it was given.
    tx.run("INSERT INTO search_index (search_index, rowid, words) VALUES ('delete', ?, ?)", (row, &words.0))?;
    tx.run("DELETE FROM search_words WHERE id = ?", [row])?;
    tx.run("UPDATE search_totals SET documents = documents - 1 WHERE kind = ?", [kind.number])?;
    vocabulary::remove(tx, kind, &words.distinct())
}

/// Up to `limit` documents that have any of `words`, highest id first.
pub fn documents_with(db: &Db, kind: Kind, words: &[String], limit: u32) -> Result<Vec<DocumentId>> {
    // A word holds no quotation mark, so nothing typed is syntax.
    let any_word = format!("\"{}\"", words.join("\" OR \""));
    db.all(
        "SELECT rowid FROM search_index WHERE search_index MATCH ? AND rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?",
        (any_word, row_id(kind, 0)?, row_id(kind, MAX_ID)?, limit),
        |row| Ok(row.get::<_, i64>(0)? & MAX_ID),
    )
}

/// How many documents of a kind are in the words index.
pub fn document_count(db: &Db, kind: Kind) -> Result<u32> {
    Ok(db.value("SELECT documents FROM search_totals WHERE kind = ?", [kind.number])?.unwrap_or(0))
}

fn row_id(kind: Kind, id: DocumentId) -> Result<i64> {
    ensure!((0..=MAX_ID).contains(&id), "{id} cannot be a document's id");
    Ok(i64::from(kind.number) << ID_BITS | id)
}

/// The words of `text`, with spaces between them. In a script without spaces one character can be a word, so the
/// single characters of such text come too, at the end.
fn words_to_index(text: &str) -> String {
    let mut words: Vec<String> = terms::words(text).into_iter().map(|word| word.text).collect();
    let unspaced = words.iter().filter(|word| word.starts_with(terms::is_unspaced));
    let mut characters: Vec<String> =
        unspaced.flat_map(|word| word.graphemes(true)).map(Into::into).collect();
    characters.dedup();
    words.append(&mut characters);
    words.join(" ")
}
