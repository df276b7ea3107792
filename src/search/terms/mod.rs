//! Turns documents and queries alike into the words that they are compared by.
//!
//! What this makes of a text is stored in the index. After a change to it, raise `reindex::RULES_VERSION`.

mod glossary;
mod lists;
pub mod related;
mod spelling;
mod stances;
mod table;
mod tokens;

pub use glossary::{in_english, with_english};
pub use lists::lists_hash;
pub use spelling::is_unspaced;
pub use stances::{Request, Stance, Stances, join_sentences, sentences};
pub use tokens::{Word, is_vague, stem, words};
