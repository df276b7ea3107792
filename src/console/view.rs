//! What the console's pages share: lists in pages, times in the community's zone, and saying that something is done.

use axum::response::{IntoResponse, Redirect};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::web::Web;
use crate::web::error::Answer;

/// The rows on one page of a list.
pub const PAGE: usize = 50;

/// Where a list stands. Pages go by id, so that a late one is as quick as the first.
#[derive(Deserialize)]
pub struct Paging {
    pub before: Option<i64>,
}

impl Paging {
    /// The parameters of a query that ends in `id < ? ORDER BY id DESC LIMIT ?`.
    pub(super) fn bounds(&self) -> [i64; 2] {
        [self.before.unwrap_or(i64::MAX), PAGE as i64 + 1]
    }

    pub(super) fn page(&self, mut rows: Vec<Map<String, Value>>) -> Value {
        let next = rows.get(PAGE).and(rows.get(PAGE - 1)).map(|last| last["id"].clone());
        rows.truncate(PAGE);
        json!({ "rows": rows, "next": next, "is_later": self.before.is_some() })
    }
}

/// Goes to `path`, which says that something is `done`.
pub fn done(path: &str, done: &str) -> Answer {
    Ok(Redirect::to(&format!("{path}?done={done}")).into_response())
}

impl Web {
    /// A page of the console. Each time in `values`, which is a field whose name ends in `_at`, is put in the community's zone.
    pub(super) fn console(&self, name: &str, mut values: Value) -> Answer {
        let settings = self.config.get();
        let mut pending = vec![&mut values];
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| match value.as_i64() {
                    Some(at) if name.ends_with("_at") => {
                        *value = settings.community.time_zone.show(at).into()
                    }
                    _ => pending.push(value),
                }),
                _ => {}
            }
        }
        self.page(name, values)
    }
}
