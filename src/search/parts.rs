//! What search stores. All of it is made from documents, and goes when their owners remove them.

use super::{backlog, reindex};
use crate::lifecycle::Erasure::{Impersonal, Stays};
use crate::lifecycle::Part;

const fn derived(table: &'static str) -> Part {
    Part::table(table, Stays("a document's owner removes it"))
        .not_exported("it is derived from cards and wishes")
}

pub const PARTS: &[Part] = &[
    derived("search_words"),
    derived("search_index"),
    derived("vocabulary"),
    derived("vectors"),
    derived("sketches"),
    Part::table("search_totals", Impersonal),
    Part::table("embedding_model", Impersonal),
    Part::job(backlog::EMBED, Impersonal),
    Part::job(reindex::REINDEX, Impersonal),
];
