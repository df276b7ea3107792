//! Members and what belongs to each: a handle, a public card, private memory, and their say over both.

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
pub mod made_up;
pub mod members;
pub mod memory;
pub mod names;
pub mod offers;
pub mod organisers;
pub mod participation;
mod parts;
mod profile;
pub mod proposals;
pub mod reports;

pub use parts::{LAST_PARTS, PARTS};
pub use profile::{Author, Card, Profile};

pub use crate::ids::MemberId;
