//! The five procedures, each of which works through every declaration.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::mentions;
use super::part::{Erasure, Export, Part, Storage};
use crate::clock::{self, Millis};
use crate::ids::MemberId;
use crate::jobs;
use crate::store::{Db, Tx};

/// An erasure looks through this many other members' records in one commit.
const HOLDERS_A_STEP: u32 = 1000;
/// The exported columns that hold JSON.
const JSON_COLUMNS: &[&str] = &[
    "interests",
    "profile",
    "offered",
    "hidden_card",
    "tools",
    "subject",
    "outcome",
    "draft",
    "categories",
    "line",
];

/// Every module's declarations, from the top layer down, which is the order of erasure.
#[derive(Clone)]
pub struct Registry(Arc<[Part]>);

/// How far a sweep for retention has come.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Place {
    part: usize,
    after_key: i64,
}

impl Registry {
    pub fn new(parts: Vec<Part>) -> Self {
        Self(parts.into())
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.0.iter()
    }

    /// Whether a kind of job has been declared.
    pub fn knows_job(&self, kind: &str) -> bool {
        let is_it = |name: &str| name.strip_prefix('*').map_or(name == kind, |end| kind.ends_with(end));
        self.parts().any(|part| matches!(part.storage, Storage::Job(name) if is_it(name)))
    }

    /// Deletes what is the member's own.
    pub fn erase(&self, tx: &Tx<'_>, member: MemberId) -> Result<()> {
        self.parts().try_for_each(|part| match (part.erasure, part.storage) {
            (Erasure::By(erase), _) => erase(tx, member),
            (Erasure::CancelsLine, Storage::Job(kind)) => jobs::cancel_line(tx, kind, &member.to_string()),
            _ => Ok(()),
        })
    }

    /// Takes an erased member out of the records of some of those who have any about them. Returns whether that was all.
    pub fn forget_everywhere(&self, tx: &Tx<'_>, erased: MemberId) -> Result<bool> {
        let holders = mentions::holders(tx, erased, HOLDERS_A_STEP)?;
        holders.iter().try_for_each(|holder| self.forget(tx, *holder, erased))?;
        Ok(holders.len() < HOLDERS_A_STEP as usize)
    }

    /// Takes an erased member out of `holder`'s records.
    pub fn forget(&self, tx: &Tx<'_>, holder: MemberId, erased: MemberId) -> Result<()> {
        self.parts().filter_map(|part| part.forget).try_for_each(|forget| forget(tx, holder, erased))?;
        mentions::remove(tx, holder, erased)
    }

    /// Deletes a member's conversation, and what was made of it.
    pub fn clear(&self, tx: &Tx<'_>, member: MemberId) -> Result<()> {
        self.parts().filter_map(|part| part.clear).try_for_each(|clear| clear(tx, member))
    }

    /// Each section of a member's data, by name.
    pub fn export(&self, db: &Db, member: MemberId) -> Result<Map<String, Value>> {
        let mut sections = Map::new();
        for part in self.parts() {
            if let Some(Export::Section(name, query)) = part.export {
                sections
                    .insert(name.into(), db.objects(query, [member])?.into_iter().map(readable).collect());
            }
        }
        Ok(sections)
    }

    /// Ages out one stretch of what is from before `before`. Returns the next, unless that was the last.
    pub fn retain(
        &self,
        tx: &Tx<'_>,
        Place { part, after_key }: Place,
        before: Millis,
    ) -> Result<Option<Place>> {
        let Some(retention) = self.parts().filter_map(|part| part.retention).nth(part) else {
            return Ok(None);
        };
        let end = after_key + retention.keys_a_step;
        (retention.age)(tx, after_key + 1..=end, before)?;
        let last: Option<i64> = tx.value(retention.last_key, [])?.flatten();
        Ok(Some(if last > Some(end) {
            Place { part, after_key: end }
        } else {
            Place { part: part + 1, after_key: 0 }
        }))
    }

    /// Deletes what has expired.
    pub fn prune(&self, tx: &Tx<'_>) -> Result<()> {
        self.parts().filter_map(|part| part.prune).try_for_each(|prune| prune(tx))
    }
}

fn readable(mut row: Map<String, Value>) -> Value {
    for (name, value) in &mut row {
        if let Some(at) = value.as_i64().filter(|_| name == "at" || name.ends_with("_at")) {
            *value = clock::iso(at).into();
        } else if let Some(Ok(nested)) =
            value.as_str().filter(|_| JSON_COLUMNS.contains(&name.as_str())).map(serde_json::from_str)
        {
            *value = nested;
        }
    }
    row.into()
}
