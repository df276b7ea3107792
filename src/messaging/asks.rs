//! A collective's question, and one member's part in it.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::form::Form;
use crate::clock::{self, Millis};
use crate::ids::{CollectiveId, ConversationId, IdentityId, MemberId};
use crate::store::{Db, Json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    Multicast,
    Gather,
    AllGather,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub id: String,
    pub op: Op,
    pub to: String,
    pub question: String,
    pub requested_schema: Value,
    pub deadline_at: Millis,
}

/// One member's part in a collective.
pub struct Ask {
    pub collective: CollectiveId,
    pub requester: IdentityId,
    pub conversation: ConversationId,
    pub question: Question,
    pub is_answered: bool,
    pub is_over: bool,
}

/// `None` declines.
pub type Answer = Option<Map<String, Value>>;

pub fn ask(db: &Db, collective: CollectiveId, member: MemberId) -> Result<Option<Ask>> {
    db.one(
        "SELECT requester_id, conversation_id, question, outcome IS NOT NULL, is_closed OR deadline_at <= ?3
         FROM asks JOIN collectives ON id = collective_id WHERE id = ?1 AND member_id = ?2 AND conversation_id IS NOT NULL",
        (collective, member, clock::now()),
        |row| Ok(Ask { collective, requester: row.get(0)?, conversation: row.get(1)?, question: row.get::<_, Json<_>>(2)?.0, is_answered: row.get(3)?, is_over: row.get(4)? }),
    )
}

impl Ask {
    pub fn is_open(&self) -> bool {
        !self.is_answered && !self.is_over
    }

    pub(super) fn form(&self) -> Result<Form> {
        Form::parse(&self.question.requested_schema).ok().context("a stored schema is unreadable")
    }
}
