//! What search is told about the things that it indexes.

use std::sync::Arc;

use anyhow::{Context, Result};

use crate::store::{Db, Tx};

/// A document's id within its kind, from 0 to 2^48. Ids should be handed out in order, as SQLite's row ids are:
/// a tie in ranking goes to the higher one, and sketches are stored in pages of neighbouring ids.
pub type DocumentId = i64;

/// A sort of document. Each kind is searched apart, so a word that is common in one can be rare in another.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    /// Stored with every document, so it never changes and no other kind may have it.
    pub number: u8,
    /// The fields whose words are indexed, in the order in which they are stored. A kind with none is found by
    /// meaning alone. A change here needs a new `reindex::RULES_VERSION`.
    pub fields: &'static [Field],
    /// How many [`Facet`]s each document has.
    pub facet_count: u8,
}

/// A named part of a document's text. A search gives each field a weight of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: &'static str,
    /// Whether it holds a proper name, which is neither translated nor found by related words: someone called
    /// Baker has nothing to do with bread.
    pub is_proper_name: bool,
}

/// One meaning that each document of a kind has, with a vector of its own. Most kinds have just one.
#[derive(Clone, Copy, Debug)]
pub struct Facet {
    pub(super) kind: u8,
    pub(super) number: u8,
}

pub struct Document {
    pub kind: Kind,
    pub id: DocumentId,
    /// A field of the kind that is left out is empty.
    pub fields: Vec<(Field, String)>,
}

/// The owner of a kind's documents, as background work sees it. Search keeps no copy of their text.
pub trait Source: Send + Sync {
    fn kind(&self) -> Kind;

    /// What to embed for one facet of a document: the whole text, and then its parts if it has several.
    /// It is empty if that facet has no text, or the document is gone.
    fn texts_to_embed(&self, db: &Db, id: DocumentId, facet: u8) -> Result<Vec<String>>;

    /// The ids of the next `limit` documents above `after`, in ascending order.
    fn ids_after(&self, db: &Db, after: DocumentId, limit: u32) -> Result<Vec<DocumentId>>;

    /// Makes again whatever was derived from this document by the word lists, usually with `put_words`.
    fn reindex(&self, tx: &Tx<'_>, id: DocumentId) -> Result<()>;
}

impl Kind {
    /// Facets are numbered from 0, and their numbers are stored.
    pub const fn facet(self, number: u8) -> Facet {
        assert!(number < self.facet_count, "the kind has no such facet");
        Facet { kind: self.number, number }
    }

    pub(super) fn facets(self) -> impl Iterator<Item = Facet> {
        (0..self.facet_count).map(move |number| self.facet(number))
    }
}

impl Field {
    pub const fn text(name: &'static str) -> Self {
        Self { name, is_proper_name: false }
    }

    pub const fn proper_name(name: &'static str) -> Self {
        Self { name, is_proper_name: true }
    }
}

/// The source of every kind, in the order of the kinds' numbers.
#[derive(Clone)]
pub struct Sources(Arc<[Box<dyn Source>]>);

impl Sources {
    pub fn new(mut sources: Vec<Box<dyn Source>>) -> Self {
        sources.sort_by_key(|source| source.kind().number);
        let are_distinct = sources.is_sorted_by(|a, b| a.kind().number < b.kind().number);
        assert!(are_distinct, "two kinds of document have the same number");
        Self(sources.into())
    }

    pub fn iter(&self) -> impl Iterator<Item = &dyn Source> {
        self.0.iter().map(Box::as_ref)
    }

    pub fn of(&self, kind: u8) -> Result<&dyn Source> {
        let found = self.iter().find(|source| source.kind().number == kind);
        found.with_context(|| format!("documents of kind {kind} have no source"))
    }
}
