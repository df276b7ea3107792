//! What lets someone in: browsers' sessions and links, invites, and personal tokens. Only hashes are kept.

pub mod invites;
pub mod keys;
mod secrets;
pub mod tokens;

pub use secrets::scrub;

use crate::lifecycle::Erasure::Cascades;
use crate::lifecycle::Part;

pub const PARTS: &[Part] = &[
    Part::table("keys", Cascades).not_exported("it has only hashes").pruned(keys::prune),
    Part::table("invites", Cascades).not_exported("it has only hashes").pruned(invites::prune),
    Part::table("personal_tokens", Cascades).not_exported("it has only hashes"),
];
