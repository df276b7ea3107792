//! The social tools. Who is calling comes from the [`Caller`], never from an argument.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::commands::{self, in_words};
use super::grounding::ledger::Entry;
use super::limits::{self, Pace};
use super::named::Cast;
use super::prompt;
use super::sharing::{self, Shared};
use super::turn::batch;
use super::{Caller, Connector, community_facts, effects, outside, screening};
use crate::community::directory::{self, Lookup, Person};
use crate::community::{MemberId, memory};
use crate::config::{Settings, WebUrl};
use crate::engine::tools::{self, Tool};
use crate::lifecycle::mentions;
use crate::matching::{introductions, wishes};
use crate::messaging::inbox;
use crate::messaging::relay::{self, Relay};
use crate::safety::events::Screened;
use crate::safety::{Outage, Verdict};
use crate::store::{Db, Tx};
use crate::wording::Key;
use crate::{auth, clock, text};

/// harnessd gives a call 30 seconds. A slower verdict is waited for in the queue.
const SCREENING_TIME: Duration = Duration::from_secs(10);
const UNREACHABLE: &str = "not sent: the member has blocked the bot, and must unblock it first";
const DEFAULT_RESULTS: u32 = 5;
const FEED_EVENTS: u32 = 10;
const EARLIER_MESSAGES: u32 = 5;

pub static SOCIAL: LazyLock<Vec<Tool>> = LazyLock::new(|| tools::load("prompts/social-tools.json"));

/// Those that only the Connector has, and not a member's own MCP host.
pub static IN_TURN: LazyLock<Vec<Tool>> = LazyLock::new(|| tools::load("prompts/turn-tools.json"));

enum Call {
    Search(Search),
    Read(Read),
    Change(Change),
}

enum Read {
    Profile(Named),
    Updates,
    OwnProfile,
    Stats,
    Community(Question),
}

/// Its JSON tells one call from another within a turn.
#[derive(Serialize)]
enum Change {
    SaveInsight(Insight),
    Send(Letter),
    CollectMessages,
    Introduce(Named),
    Wish(Wish),
    Command(in_words::Request),
}

#[derive(Deserialize)]
struct Question {
    question: String,
}

#[derive(Deserialize)]
struct Search {
    query: String,
    #[serde(default, deserialize_with = "tools::count")]
    limit: Option<u32>,
}

#[derive(Deserialize, Serialize)]
struct Wish {
    wish: String,
}

#[derive(Deserialize, Serialize)]
struct Named {
    name: String,
}

#[derive(Deserialize, Serialize)]
struct Insight {
    insight: String,
}

#[derive(Deserialize, Serialize)]
struct Letter {
    recipient: String,
    message: String,
}

pub fn is_social(name: &str) -> bool {
    SOCIAL.iter().any(|tool| tool.name == name)
}

/// Runs a tool. A wrong call gets `{"error": …}`.
pub async fn call(connector: &Connector, caller: Caller, name: &str, arguments: &str) -> Result<Entry> {
    run(connector, caller, name, arguments).await.map(|result| Entry::new(name, result))
}

async fn run(connector: &Connector, caller: Caller, name: &str, arguments: &str) -> Result<Value> {
    tracing::debug!(tool = name, "tool call");
    let mut own = SOCIAL.iter().chain(IN_TURN.iter().filter(|_| caller.turn.is_some()));
    let Some(tool) = own.find(|tool| tool.name == name) else {
        return outside::call(connector, &caller, name, arguments).await;
    };
    let settings = connector.config.get();
    let call = match parse(tool, arguments) {
        Err(fault) => return Ok(json!({ "error": fault })),
        Ok(Call::Search(call)) => return search(connector, caller.member, call).await,
        Ok(Call::Read(call)) => {
            return connector.store.read(move |db| read(db, &settings, caller.member, call)).await;
        }
        Ok(Call::Change(call)) => call,
    };
    let to_screen = match &call {
        Change::Command(request) => request.card_text(),
        Change::Send(Letter { message, .. }) => {
            Some(message.as_str()).filter(|message| relay::fault_in(message).is_none())
        }
        // In a turn it comes from words that were screened already.
        Change::SaveInsight(Insight { insight }) => Some(insight.as_str())
            .filter(|insight| caller.turn.is_none() && insight.len() <= 4 * memory::INSIGHT_CHARS),
        Change::CollectMessages | Change::Introduce(_) | Change::Wish(_) => None,
    };
    let mut verdict = Some(Verdict::Allowed);
    if let Some(text) = to_screen {
        // A turn was counted when it came in.
        let (member, allowed) = (caller.member, settings.limits.clone());
        if caller.turn.is_none()
            && connector
                .store
                .write(move |tx| limits::count_message(tx, &allowed, member, clock::now()))
                .await?
                != Pace::Within
        {
            return Ok(json!({ "error": "not done: too many messages in one minute" }));
        }
        verdict = match tokio::time::timeout(SCREENING_TIME, connector.screen(&settings, member, text)).await
        {
            Ok(Err(error)) if !error.is::<Outage>() => return Err(error),
            judged => judged.ok().and_then(Result::ok),
        };
    }
    let mcp_url = connector.public_mcp_url(&settings);
    connector
        .store
        .write(move |tx| {
            let act = || change(tx, &settings, &mcp_url, &caller, &call, verdict);
            match caller.turn {
                Some(turn) => effects::once(tx, turn, &call, act),
                None => act(),
            }
        })
        .await
}

/// [`call`], for a caller who came over MCP. A harnessd run's result is kept, since its turn does not see it.
pub async fn call_remotely(
    connector: &Connector,
    caller: Caller,
    name: &str,
    arguments: String,
) -> Result<Value> {
    let turn = caller.turn;
    let entry = call(connector, caller, name, &arguments).await?;
    let Some(turn) = turn else { return Ok(entry.result) };
    connector.store.write(move |tx| effects::note(tx, turn, &entry, &arguments).map(|()| entry.result)).await
}

fn parse(tool: &Tool, arguments: &str) -> Result<Call, String> {
    Ok(match tool.name.as_str() {
        community_facts::TOOL => Call::Read(Read::Community(tool.arguments(arguments)?)),
        "run_command" => Call::Change(Change::Command(tool.arguments(arguments)?)),
        "search_users" => Call::Search(tool.arguments(arguments)?),
        "get_user_profile" => Call::Read(Read::Profile(tool.arguments(arguments)?)),
        "get_updates" => Call::Read(Read::Updates),
        "get_my_profile" => Call::Read(Read::OwnProfile),
        "get_community_stats" => Call::Read(Read::Stats),
        "save_insight" => Call::Change(Change::SaveInsight(tool.arguments(arguments)?)),
        "send_message_to_user" => Call::Change(Change::Send(tool.arguments(arguments)?)),
        "get_my_messages" => Call::Change(Change::CollectMessages),
        "request_introduction" => Call::Change(Change::Introduce(tool.arguments(arguments)?)),
        "save_wish" => Call::Change(Change::Wish(tool.arguments(arguments)?)),
        _ => return Err("there is no such tool".into()),
    })
}

async fn search(connector: &Connector, member: MemberId, Search { query, limit }: Search) -> Result<Value> {
    if query.trim().is_empty() {
        return Ok(json!({ "error": "query is empty; get_updates lists recent cards" }));
    }
    let limit = limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_RESULTS);
    let found = connector.finder.search(Some(member), &query, limit).await?;
    let mut result = json!({ "members": found.people });
    if !found.is_exact && !found.people.is_empty() {
        result["note"] = "no card has the query's words; these only come closest".into();
    }
    Ok(result)
}

fn read(db: &Db, settings: &Settings, member: MemberId, call: Read) -> Result<Value> {
    Ok(match call {
        Read::Profile(Named { name }) => match directory::look_up(db, &name)? {
            Lookup::Found(person) => json!({ "has_card": person.card.is_some(), "member": person }),
            Lookup::Ambiguous(choices) => json!({ "status": "ambiguous_name", "choices": choices }),
            Lookup::Unknown => json!({ "error": "no member has that handle or name; try search_users" }),
        },
        Read::Updates => json!({ "updates": directory::feed(db, FEED_EVENTS)? }),
        Read::OwnProfile => {
            let person = directory::person(db, member)?;
            json!({
                            "name": person.name,
                            "handle": person.handle,
                            "public_card": person.card,
                            "private_summary": memory::get(db, member)?.profile,
                            "insights": memory::insights(db, member, memory::INSIGHTS_KEPT)?,
            mentions::FIELD: memory::insights_about(db, member)?,
                            "wishes": Vec::from_iter(wishes::of(db, member)?.into_iter().map(|(_, wish)| wish)),
                        })
        }
        Read::Community(Question { question }) => community_facts::look_up(db, settings, &question)?,
        Read::Stats => json!(directory::totals(db)?),
    })
}

/// Saves a model's note, as about each member whom it names of those that the model has read of.
fn save_insight(tx: &Tx<'_>, settings: &Settings, caller: &Caller, insight: &str) -> Result<Value> {
    let mut known = prompt::briefing(tx, settings, caller.member)?.about;
    if let Some(turn) = caller.turn {
        known.add(&batch::read_of(tx, turn)?);
    }
    let Some(cast) = Cast::read(tx, &known)? else {
        return Ok(json!({ "error": "not saved: someone in this conversation has left the community" }));
    };
    memory::save_insight(tx, caller.member, insight)?;
    memory::tag_insight(tx, caller.member, insight, &cast.named_in(insight))?;
    Ok(json!({ "status": "saved" }))
}

/// `verdict` is `None` while the screener is down.
fn change(
    tx: &Tx<'_>,
    settings: &Settings,
    mcp_url: &WebUrl,
    caller: &Caller,
    call: &Change,
    verdict: Option<Verdict>,
) -> Result<Value> {
    let member = caller.member;
    Ok(match call {
        Change::SaveInsight(Insight { insight }) => {
            let insight = text::one_line(insight, usize::MAX);
            if insight.is_empty() || insight.chars().count() > memory::INSIGHT_CHARS {
                return Ok(
                    json!({ "error": format!("not saved: an insight is 1 to {} characters", memory::INSIGHT_CHARS) }),
                );
            }
            match verdict {
                Some(Verdict::Allowed) => save_insight(tx, settings, caller, &insight)?,
                Some(Verdict::Blocked(categories)) => {
                    json!({ "error": screening::refusal(tx, member, Screened::Message, &categories)?.render(None)? })
                }
                None => json!({ "error": "not saved: the safety check is down; try again later" }),
            }
        }
        Change::Introduce(Named { name }) => match &caller.route {
            Some(route) => json!(introductions::request(tx, member, route, name, false)?),
            None => json!({ "error": UNREACHABLE }),
        },
        Change::Command(request) => match (&caller.route, verdict) {
            (None, _) => json!({ "error": UNREACHABLE }),
            (Some(route), Some(Verdict::Allowed)) => in_words::run(
                &commands::Call { tx, settings, mcp_url, member, route, arguments: "" },
                request,
            )?,
            (Some(route), Some(Verdict::Blocked(categories))) => {
                screening::refuse(tx, member, route, Screened::Card, &categories)?;
                json!({ "status": "not_done_refused_by_the_safety_check" })
            }
            (Some(route), None) => {
                route.send_text(tx, Key::Unscreened, json!({ "subject": Screened::Card.name() }))?;
                json!({ "status": "not_done_the_safety_check_is_down" })
            }
        },
        Change::Wish(Wish { wish }) => json!(wishes::add(tx, member, wish)?),
        Change::Send(letter) => send(tx, settings, caller, letter, verdict)?,
        Change::CollectMessages => {
            let mut earlier = inbox::delivered(tx, member, EARLIER_MESSAGES)?;
            // The Connector may paraphrase a message or drop it. So in a turn, new ones also go to
            // the chat as they were written, and count as delivered only once they get there.
            let mut new = if caller.turn.is_some() {
                inbox::push_pending(tx, member).and_then(|()| inbox::pending(tx, member))?
            } else {
                inbox::take_pending(tx, member)?
            };
            // Members pass invites on to each other.
            for entry in new.iter_mut().chain(&mut earlier) {
                entry.text = auth::scrub(tx, &entry.text)?;
            }
            json!({ "new": new, "earlier": earlier })
        }
    })
}

fn send(
    tx: &Tx<'_>,
    settings: &Settings,
    caller: &Caller,
    Letter { recipient, message }: &Letter,
    verdict: Option<Verdict>,
) -> Result<Value> {
    let member = caller.member;
    let Some(route) = &caller.route else {
        return Ok(json!({ "error": UNREACHABLE }));
    };
    let to = match directory::look_up(tx, recipient)? {
        Lookup::Found(person) => Some(Person { card: None, ..person }),
        _ => None,
    };
    if let (Some(turn), Some(to)) = (caller.turn, &to)
        && let Some(result) = effects::inherited_relay(tx, turn, &to.handle)?
    {
        return Ok(result);
    }

    let relay = Relay {
        recipient: recipient.clone(),
        text: message.clone(),
        is_typed: false,
        needs_tap: caller.is_guided,
    };
    Ok(match verdict {
        Some(Verdict::Allowed) => json!(relay::send(tx, settings, member, route, &relay)?),
        Some(Verdict::Blocked(categories)) => {
            screening::refuse(tx, member, route, Screened::Relay, &categories)?;
            json!({ "status": "not_sent_refused_by_the_safety_check" })
        }
        None => {
            sharing::share(tx, settings, member, route, &Shared::Relay(relay))?;
            json!({ "status": "not_sent_yet_waiting_for_the_safety_check", "to": to })
        }
    })
}
