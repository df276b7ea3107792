//! The declaration of one table or kind of job.

use std::ops::RangeInclusive;

use anyhow::Result;

use crate::clock::Millis;
use crate::ids::MemberId;
use crate::store::Tx;

type OfMember = fn(&Tx<'_>, MemberId) -> Result<()>;
/// Takes an erased member, the last argument, out of the records of another.
type Forget = fn(&Tx<'_>, MemberId, MemberId) -> Result<()>;

/// What one table or kind of job holds about members, and what becomes of that.
#[derive(Clone, Copy)]
pub struct Part {
    pub storage: Storage,
    pub erasure: Erasure,
    pub export: Option<Export>,
    pub(super) forget: Option<Forget>,
    pub(super) clear: Option<OfMember>,
    pub(super) retention: Option<Retention>,
    pub(super) prune: Option<fn(&Tx<'_>) -> Result<()>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Table(&'static str),
    /// A kind that each channel has, such as `*.send`, starts with a star.
    Job(&'static str),
}

/// What erasing a member does to it.
#[derive(Clone, Copy)]
pub enum Erasure {
    /// It holds nothing about any member.
    Impersonal,
    /// A foreign key deletes the member's rows with the member.
    Cascades,
    /// A job's key is the member, and their line is cancelled.
    CancelsLine,
    By(OfMember),
    /// It stays, for this reason.
    Stays(&'static str),
}

/// Whether a member's own copy of their data has it.
#[derive(Clone, Copy)]
pub enum Export {
    /// A section's name, and the query for its rows, given the member. Columns named `at` or `…_at` are times.
    Section(&'static str, &'static str),
    /// It is in no section of its own, for this reason.
    Omitted(&'static str),
}

/// How `community.retention_days` ages it out: by stretches of a key, so that no commit is long.
#[derive(Clone, Copy)]
pub struct Retention {
    /// The query for the highest key.
    pub last_key: &'static str,
    pub keys_a_step: i64,
    /// Deletes what has these keys and is from before the time.
    pub age: fn(&Tx<'_>, RangeInclusive<i64>, Millis) -> Result<()>,
}

impl Part {
    pub const fn table(name: &'static str, erasure: Erasure) -> Self {
        Self::new(Storage::Table(name), erasure)
    }

    pub const fn job(kind: &'static str, erasure: Erasure) -> Self {
        Self::new(Storage::Job(kind), erasure)
    }

    const fn new(storage: Storage, erasure: Erasure) -> Self {
        Self { storage, erasure, export: None, forget: None, clear: None, retention: None, prune: None }
    }

    pub const fn exported(self, section: &'static str, query: &'static str) -> Self {
        Self { export: Some(Export::Section(section, query)), ..self }
    }

    pub const fn not_exported(self, reason: &'static str) -> Self {
        Self { export: Some(Export::Omitted(reason)), ..self }
    }

    /// One member's rows can be about another, as [`super::mentions`] notes.
    pub const fn mentioning(self, forget: Forget) -> Self {
        Self { forget: Some(forget), ..self }
    }

    pub fn mentions_others(&self) -> bool {
        self.forget.is_some()
    }

    /// `/memory clear` does this to it.
    pub const fn cleared(self, clear: OfMember) -> Self {
        Self { clear: Some(clear), ..self }
    }

    pub const fn retained(self, retention: Retention) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// Hourly housekeeping does this to it.
    pub const fn pruned(self, prune: fn(&Tx<'_>) -> Result<()>) -> Self {
        Self { prune: Some(prune), ..self }
    }
}
