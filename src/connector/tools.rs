//! The eight social tools. Who is calling comes from the [`Caller`], never from an argument.

use std::sync::LazyLock;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Connector;
use crate::community::directory::{self, Lookup};
use crate::community::outbox::Route;
use crate::community::{MemberId, cards, memory};
use crate::config::{Consent, Settings};
use crate::engine::tools::{self, Tool};
use crate::jobs::JobId;
use crate::messaging::inbox;
use crate::messaging::relay::{self, Approval};
use crate::store::{Db, Json, Tx};
use crate::{matching, text};

const DEFAULT_RESULTS: u32 = 5;
const FEED_EVENTS: u32 = 10;
const EARLIER_MESSAGES: u32 = 5;

pub static SOCIAL: LazyLock<Vec<Tool>> = LazyLock::new(|| tools::load("prompts/social-tools.json"));

pub struct Caller {
    pub member: MemberId,
    /// Where to ask for their consent.
    pub route: Route,
    pub turn: JobId,
}

enum Call {
    Read(Read),
    Change(Change),
}

enum Read {
    Search(Search),
    Profile(Named),
    Updates,
    OwnProfile,
    Stats,
}

/// Its JSON tells one call from another within a turn.
#[derive(Serialize)]
enum Change {
    SaveInsight(Insight),
    Send(Relay),
    CollectMessages,
}

#[derive(Deserialize)]
struct Search {
    query: String,
    #[serde(default, deserialize_with = "tools::count")]
    limit: Option<u32>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize, Serialize)]
struct Insight {
    insight: String,
}

#[derive(Deserialize, Serialize)]
struct Relay {
    recipient: String,
    message: String,
}

/// Runs a tool and returns its result as JSON. A wrong call gets `{"error": …}`.
pub async fn call(
    connector: &Connector,
    settings: &Settings,
    caller: Caller,
    name: &str,
    arguments: &str,
) -> Result<String> {
    let consent = settings.community.consent;
    tracing::debug!(tool = name, "tool call");
    match parse(name, arguments) {
        Err(fault) => Ok(tools::error(fault)),
        Ok(Call::Read(call)) => {
            connector.store.read(move |db| Ok(read(db, caller.member, call)?.to_string())).await
        }
        Ok(Call::Change(call)) => {
            connector.store.write(move |tx| change_once(tx, &caller, consent, &call)).await
        }
    }
}

fn parse(name: &str, arguments: &str) -> Result<Call, String> {
    let unknown = || "there is no such tool".to_owned();
    let tool = SOCIAL.iter().find(|tool| tool.name == name).ok_or_else(unknown)?;
    Ok(match name {
        "search_users" => Call::Read(Read::Search(tool.arguments(arguments)?)),
        "get_user_profile" => Call::Read(Read::Profile(tool.arguments(arguments)?)),
        "get_updates" => Call::Read(Read::Updates),
        "get_my_profile" => Call::Read(Read::OwnProfile),
        "get_community_stats" => Call::Read(Read::Stats),
        "save_insight" => Call::Change(Change::SaveInsight(tool.arguments(arguments)?)),
        "send_message_to_user" => Call::Change(Change::Send(tool.arguments(arguments)?)),
        "get_my_messages" => Call::Change(Change::CollectMessages),
        _ => return Err(unknown()),
    })
}

fn read(db: &Db, member: MemberId, call: Read) -> Result<Value> {
    Ok(match call {
        Read::Search(Search { query, .. }) if query.trim().is_empty() => {
            json!({ "error": "query is empty; get_updates lists recent cards" })
        }
        Read::Search(Search { query, limit }) => {
            json!({ "members": matching::search(db, member, &query, limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_RESULTS))? })
        }
        Read::Profile(Named { name }) => match directory::look_up(db, &name)? {
            Lookup::Found(person) => json!({ "has_card": person.card.is_some(), "member": person }),
            Lookup::Ambiguous(choices) => json!({ "status": "ambiguous_name", "choices": choices }),
            Lookup::Unknown => json!({ "error": "no member has that handle or name; try search_users" }),
        },
        Read::Updates => json!({ "updates": cards::feed(db, FEED_EVENTS)? }),
        Read::OwnProfile => {
            let person = directory::person(db, member)?;
            json!({
                "name": person.name,
                "handle": person.handle,
                "public_card": person.card,
                "private_summary": memory::get(db, member)?.profile,
                "insights": memory::insights(db, member, memory::INSIGHTS_KEPT)?,
            })
        }
        Read::Stats => json!(directory::totals(db)?),
    })
}

/// An effect commits together with its result, and a repeat of the call only gets that result.
fn change_once(tx: &Tx<'_>, caller: &Caller, consent: Consent, call: &Change) -> Result<String> {
    if let Some(recorded) =
        tx.value("SELECT result FROM tool_results WHERE job_id = ? AND call = ?", (caller.turn, Json(call)))?
    {
        return Ok(recorded);
    }
    let result = change(tx, caller, consent, call)?.to_string();
    tx.run(
        "INSERT INTO tool_results (job_id, call, result) VALUES (?, ?, ?)",
        (caller.turn, Json(call), &result),
    )?;
    Ok(result)
}

fn change(tx: &Tx<'_>, caller: &Caller, consent: Consent, call: &Change) -> Result<Value> {
    let member = caller.member;
    Ok(match call {
        Change::SaveInsight(Insight { insight }) => {
            let insight = text::one_line(insight, usize::MAX);
            if insight.is_empty() || insight.chars().count() > memory::INSIGHT_CHARS {
                return Ok(
                    json!({ "error": format!("not saved: an insight is 1 to {} characters", memory::INSIGHT_CHARS) }),
                );
            }
            memory::save_insight(tx, member, &insight)?;
            json!({ "status": "saved" })
        }
        Change::Send(Relay { recipient, message }) => {
            let approval =
                if consent == Consent::Auto { Approval::Given } else { Approval::AskAt(&caller.route) };
            json!(relay::send(tx, member, recipient, message, approval)?)
        }
        // A model may paraphrase a message or drop it. So new ones also go to the chat as they
        // were written, and count as delivered only once they get there.
        Change::CollectMessages => {
            json!({ "new": inbox::push_pending(tx, member)?, "earlier": inbox::delivered(tx, member, EARLIER_MESSAGES)? })
        }
    })
}
