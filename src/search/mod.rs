//! One index over any kind of document, by words and by meaning. `docs/search.md` tells how it ranks.
//!
//! A document is a [`Kind`], an id and some named text fields. Search knows nothing else about it, and nothing in
//! the database ties the two together: the module that owns a document calls [`put`] and [`remove`] in the
//! transaction that changes it. Background work asks that module for the text again, through its [`Source`].

mod backlog;
mod best;
mod document;
mod embedder;
mod endpoint;
mod index;
pub mod keywords;
pub mod meanings;
mod model;
mod parts;
mod ranking;
mod reindex;
mod searcher;
pub mod sketches;
pub mod terms;
pub mod vector;
pub mod vocabulary;
mod words;

pub use backlog::EMBED;
pub use best::best;
pub use document::{Document, DocumentId, Facet, Field, Kind, Source};
pub use index::{compact, put, put_words, remove};
pub use model::{EmbedError, Model};
pub use parts::PARTS;
pub use ranking::{Hits, Query, Scope, rank};
pub use reindex::REINDEX;
pub use searcher::Searcher;
pub use words::document_count;
