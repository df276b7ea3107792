//! Members and what belongs to each: a handle, a public card, private memory, and an outbox.

pub mod blocks;
pub mod cards;
pub mod consent;
pub mod directory;
pub mod handles;
pub mod identities;
pub mod index;
pub mod members;
pub mod memory;
pub mod offers;
pub mod outbox;
mod profile;
pub mod terms;
pub mod tokens;

pub use profile::Profile;

/// A member's identity. It never changes and is never reused.
pub type MemberId = i64;
