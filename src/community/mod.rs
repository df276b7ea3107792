//! Members and what belongs to each: a handle, a public card, private memory, and an outbox.

pub mod admission;
pub mod alerts;
pub mod announcements;
pub mod blocks;
pub mod cards;
pub mod consent;
pub mod departed;
pub mod directory;
pub mod handles;
pub mod identities;
pub mod index;
pub mod invites;
pub mod keys;
pub mod made_up;
pub mod members;
pub mod memory;
pub mod offers;
pub mod organisers;
pub mod outbox;
pub mod participation;
mod profile;
pub mod reports;
pub mod terms;
pub mod tokens;
pub mod transcript;

pub use profile::Profile;

/// A member's identity. It never changes and is never reused.
pub type MemberId = i64;
