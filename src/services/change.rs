//! What bringing a service up or down came to.

use serde::Serialize;

#[derive(Serialize)]
pub struct Change {
    pub name: String,
    /// `started`, `recreated`, `unchanged`, `taken_down`, `purged` or `already_down`.
    pub result: &'static str,
    pub reason: Option<String>,
    pub address: Option<String>,
}
