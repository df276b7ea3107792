//! What becomes of stored data: when it is erased, exported, cleared, aged out and pruned.
//!
//! Each module declares its tables and kinds of job in a list of [`Part`]s. The procedures here work
//! through those lists, so none of them names a table, and a test fails for a table that is in no list.

pub mod mentions;
mod part;
mod procedures;

pub use part::{Erasure, Export, Part, Retention, Storage};
pub use procedures::Place;
pub use procedures::Registry;

use Erasure::{By, Impersonal, Stays};

/// The parts of this module and of those below it.
pub const PARTS: &[Part] = &[
    Part::table("mentions", By(mentions::erase)).not_exported("it is derived from the rest"),
    Part::table("jobs", Stays("each kind is declared apart"))
        .not_exported("it is work under way")
        .pruned(crate::jobs::prune_failed),
    Part::table("instance", Impersonal),
    Part::table("tallies", Impersonal),
    Part::table("refinery_schema_history", Impersonal),
];
