//! Messages on their way out. Each is a job in its chat's line, which that chat's channel works off.

use std::time::Duration;

use anyhow::Result;
use rusqlite::ToSql;
use rusqlite::types::{FromSql, FromSqlResult, ToSqlOutput, ValueRef};
use serde::{Deserialize, Serialize};

use super::MemberId;
use crate::clock::{self, MINUTE};
use crate::store::{Db, Store, Tx, Word};
use crate::{jobs, wording};

/// Under half a second of Telegram's budget.
pub const BULK_AHEAD: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    Telegram,
    Web,
    /// Made-up members, who answer by themselves.
    Demo,
}

/// One chat on one channel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Route {
    pub channel: Channel,
    pub address: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<i64>,
    /// What its reader reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    /// The same member's web chat, which gets a copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirror: Option<String>,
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
    /// The channel's receipt for the message that this one answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<String>,
    /// A file that goes with it. It is made as it is sent, so that the queue holds no copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub export: Option<Export>,
    /// It holds a token, so a channel that stores messages keeps it only briefly.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_secret: bool,
}

/// One file of a member's data: all of it but the messages up to `after_post`, which an earlier file had.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Export {
    pub member: MemberId,
    pub after_post: i64,
}

/// What to tell a person who has just tapped or typed.
pub enum Step {
    /// It is done with, and any answer is on its way.
    Taken,
    /// The same, but its buttons stay, since the others are still of use.
    Repeatable,
    /// The question is still open, or was never theirs to answer.
    Remark(String),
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
        Outgoing {
            to: self.clone(),
            markdown,
            choices: Vec::new(),
            carries: None,
            reply_target: None,
            answers: None,
            export: None,
            is_secret: false,
        }
    }

    /// An entry of the fixed wording, in this reader's language.
    pub fn say(&self, name: &str, values: impl Serialize) -> Result<String> {
        wording::say(self.language.as_deref(), name, values)
    }

    pub fn tell(&self, tx: &Tx<'_>, name: &str, values: impl Serialize) -> Result<()> {
        self.ask(tx, name, values, Vec::new())
    }

    pub fn confide(&self, tx: &Tx<'_>, name: &str, values: impl Serialize) -> Result<()> {
        Outgoing { is_secret: true, ..self.message(self.say(name, values)?) }.send(tx)
    }

    pub fn ask(&self, tx: &Tx<'_>, name: &str, values: impl Serialize, choices: Vec<Choice>) -> Result<()> {
        Outgoing { choices, ..self.message(self.say(name, values)?) }.send(tx)
    }

    /// A button that is labelled by the entry `button_<label>`.
    pub fn choice(&self, label: &str, value: String) -> Result<Choice> {
        Ok(Choice { label: self.say(&format!("button_{label}"), ())?, value })
    }

    pub fn remark(&self, name: &str) -> Result<Step> {
        self.say(name, ()).map(Step::Remark)
    }
}

/// Waits a little for the chats' lines to be nearly empty, and says whether they are. Whatever writes
/// to many members does so a few at a time, after this, so that no reply queues behind all of them.
pub async fn has_room(store: &Store) -> Result<bool> {
    for _ in 0..50 {
        // A line that backs off is due within the minute. One that Telegram holds for hours is not.
        let crowded =
            |db: &Db| jobs::has_due(db, Channel::Telegram.delivery_job(), BULK_AHEAD, clock::now() + MINUTE);
        if !store.read(crowded).await? {
            return Ok(true);
        }
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
    Ok(false)
}

impl Outgoing {
    pub fn send(&self, tx: &Tx<'_>) -> Result<()> {
        if let Some(address) = self.to.mirror.clone() {
            let to = Route { channel: Channel::Web, address, mirror: None, ..self.to.clone() };
            Self { to, ..self.clone() }.send(tx)?;
        }
        jobs::enqueue(tx, self.to.channel.delivery_job(), &self.to.address, self)
    }
}

impl Acknowledgement {
    pub fn send(&self, tx: &Tx<'_>) -> Result<()> {
        jobs::enqueue(tx, self.to.channel.acknowledgement_job(), &self.to.address, self)
    }
}

impl Channel {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Telegram => "telegram",
            Self::Web => "web",
            Self::Demo => "demo",
        }
    }

    /// Its kinds of job, which are all keyed by chat.
    pub const fn jobs(self) -> [&'static str; 3] {
        [self.preparation_job(), self.delivery_job(), self.acknowledgement_job()]
    }

    /// What came in, and waits for the channel to look something up.
    pub const fn preparation_job(self) -> &'static str {
        match self {
            Self::Telegram => "telegram.prepare",
            Self::Web => "web.prepare",
            Self::Demo => "demo.prepare",
        }
    }

    pub const fn delivery_job(self) -> &'static str {
        match self {
            Self::Telegram => "telegram.send",
            Self::Web => "web.send",
            Self::Demo => "demo.send",
        }
    }

    pub const fn acknowledgement_job(self) -> &'static str {
        match self {
            Self::Telegram => "telegram.acknowledge",
            Self::Web => "web.acknowledge",
            Self::Demo => "demo.acknowledge",
        }
    }
}

impl ToSql for Channel {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.name().into())
    }
}

impl FromSql for Channel {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Word::column_result(value).map(|word| word.0)
    }
}
