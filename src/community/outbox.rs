//! Messages on their way out. Each is a job in its chat's line, which that chat's channel works off.

use anyhow::Result;
use rusqlite::ToSql;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use serde::{Deserialize, Serialize};

use crate::jobs;
use crate::store::Tx;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    Telegram,
}

/// One chat on one channel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Route {
    pub channel: Channel,
    pub address: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<i64>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Choice {
    pub label: String,
    /// Comes back as the tap. At most 64 bytes.
    pub value: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Outgoing {
    pub to: Route,
    pub markdown: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Choice>,
    /// The inbox entry that counts as delivered once this message is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carries: Option<i64>,
    /// What a reply to it answers, if not the Connector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_target: Option<serde_json::Value>,
}

/// The quick answer to a tap, which does not wait in the chat's line.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Acknowledgement {
    pub to: Route,
    /// The channel's own note of which tap this answers.
    pub receipt: serde_json::Value,
    pub text: Option<String>,
    /// Whether the tapped buttons are of no more use.
    pub settled: bool,
}

impl Route {
    pub fn message(&self, markdown: String) -> Outgoing {
        Outgoing { to: self.clone(), markdown, choices: Vec::new(), carries: None, reply_target: None }
    }
}

impl Outgoing {
    pub fn send(&self, tx: &Tx<'_>) -> Result<()> {
        jobs::enqueue(tx, self.to.channel.delivery_job(), &self.to.address, self)
    }
}

impl Acknowledgement {
    pub fn send(&self, tx: &Tx<'_>) -> Result<()> {
        jobs::enqueue(tx, self.to.channel.acknowledgement_job(), &self.to.address, self)
    }
}

impl Channel {
    pub const fn delivery_job(self) -> &'static str {
        match self {
            Self::Telegram => "telegram.send",
        }
    }

    pub const fn acknowledgement_job(self) -> &'static str {
        match self {
            Self::Telegram => "telegram.acknowledge",
        }
    }
}

impl ToSql for Channel {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(match self {
            Self::Telegram => "telegram".into(),
        })
    }
}

impl FromSql for Channel {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        match value.as_str()? {
            "telegram" => Ok(Self::Telegram),
            _ => Err(FromSqlError::InvalidType),
        }
    }
}
