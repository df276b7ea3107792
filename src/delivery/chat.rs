//! Where a message comes from and goes to.

use std::borrow::Cow;

use rusqlite::ToSql;
use rusqlite::types::{FromSql, FromSqlResult, ToSqlOutput, ValueRef};
use serde::{Deserialize, Serialize};

/// A service on which people have accounts. A person's address there is the same whichever bot they talk to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Platform(Cow<'static, str>);

/// One bot on a platform. Message ids, and who can be written to, hold only for one of these.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct ChannelId(pub String);

/// One conversation on a platform.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Chat {
    #[serde(rename = "channel")]
    pub platform: Platform,
    pub address: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<i64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_group: bool,
}

impl Platform {
    pub const fn new(name: &'static str) -> Self {
        Self(Cow::Borrowed(name))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// Its own kind of a job that every platform has, such as `*.send`, so that none waits for another.
    pub fn job(&self, kind: &str) -> String {
        kind.replacen('*', &self.0, 1)
    }

    /// The private chat with whoever has `address`.
    pub fn chat(&self, address: impl Into<String>) -> Chat {
        Chat { platform: self.clone(), address: address.into(), topic: None, is_group: false }
    }
}

impl ToSql for Platform {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        self.0.to_sql()
    }
}

impl FromSql for Platform {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        String::column_result(value).map(|name| Self(name.into()))
    }
}

impl ToSql for ChannelId {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        self.0.to_sql()
    }
}
