//! Rows as JSON, for exports and reports that need no type of their own.

use anyhow::Result;
use rusqlite::types::ValueRef;
use rusqlite::{Params, Row};
use serde_json::{Map, Value};

use super::Db;

impl Db {
    /// Each row as an object, keyed by its columns' names.
    pub fn objects(&self, sql: &str, params: impl Params) -> Result<Vec<Map<String, Value>>> {
        self.all(sql, params, object)
    }
}

fn object(row: &Row<'_>) -> rusqlite::Result<Map<String, Value>> {
    let field = |(column, name): (usize, &str)| {
        let value = match row.get_ref(column)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
            ValueRef::Blob(bytes) => crate::text::hex(bytes).into(),
        };
        Ok((name.to_owned(), value))
    };
    row.as_ref().column_names().enumerate().map(field).collect()
}
