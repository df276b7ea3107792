//! Whom a record is about, besides its owner.
//!
//! A value that describes a member carries their id in the field [`FIELD`]. Whatever is made from such
//! values, a message or a tool's result, collects those ids into its [`About`], so no caller has to list them.

use std::collections::BTreeSet;

use anyhow::Result;
use rusqlite::ToSql;
use rusqlite::types::{FromSql, FromSqlResult, Null, ToSqlOutput, ValueRef};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ids::MemberId;
use crate::store::{Db, Json, Tx};

/// It holds an id, a list of them, or null. No model, agent or member is shown it.
pub const FIELD: &str = "about_id";

/// The members whom a record is about. As a column it is a JSON list, or NULL for none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct About(pub BTreeSet<MemberId>);

impl About {
    /// Removes [`FIELD`] from `value` at every depth, and returns the ids that it held.
    pub fn take_from(value: &mut Value) -> Self {
        let (mut about, mut pending) = (Self::default(), vec![value]);
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => {
                    let held = fields.remove(FIELD).unwrap_or_default();
                    let ids = held.as_array().map_or(std::slice::from_ref(&held), Vec::as_slice);
                    about.0.extend(ids.iter().filter_map(|id| MemberId::deserialize(id).ok()));
                    pending.extend(fields.values_mut());
                }
                _ => {}
            }
        }
        about
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those of them who have been erased.
    pub fn erased(&self, db: &Db) -> Result<Vec<MemberId>> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        let query = "SELECT value FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM members WHERE members.id = value)";
        db.all(query, [self], |row| row.get(0))
    }
}

impl ToSql for About {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(if self.is_empty() { Null.into() } else { serde_json::json!(self).to_string().into() })
    }
}

impl FromSql for About {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(Option::<Json<Self>>::column_result(value)?.map(|json| json.0).unwrap_or_default())
    }
}

/// Notes that `holder` has a record about these members, so that erasing one of them looks there.
pub fn note(tx: &Tx<'_>, holder: MemberId, about: &About) -> Result<()> {
    if about.is_empty() {
        return Ok(());
    }
    tx.run(
        "INSERT OR IGNORE INTO mentions (about_id, member_id) SELECT value, ? FROM json_each(?)",
        (holder, about),
    )
    .map(drop)
}

/// Some of the members who have records about `member`.
pub(super) fn holders(db: &Db, member: MemberId, limit: u32) -> Result<Vec<MemberId>> {
    db.all("SELECT member_id FROM mentions WHERE about_id = ? LIMIT ?", (member, limit), |row| row.get(0))
}

pub(super) fn remove(tx: &Tx<'_>, holder: MemberId, about: MemberId) -> Result<()> {
    tx.run("DELETE FROM mentions WHERE about_id = ? AND member_id = ?", (about, holder)).map(drop)
}

/// Deletes the note of whom an erased member's records were about.
pub fn erase(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.run("DELETE FROM mentions WHERE member_id = ?", [member]).map(drop)
}
