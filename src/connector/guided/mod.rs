//! A guided turn, for models that do not call tools when they should. The model picks an action from
//! a list and fills in its details, each under a schema. The Connector makes the call, and asks for
//! words only where records cannot give them.

mod actions;
mod examples;
mod people;
mod quotes;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use super::grounding::ledger::Entry;
use super::live::Listing;
use super::prompt::Briefing;
use super::turn::shown;
use super::{Connector, community_facts};
use crate::community::MemberId;
use crate::community::directory::Person;
use crate::engine::tools::Tool;
use crate::engine::{Function, Guide, ModelError, Prompter, window};
use crate::{assets, text};
use actions::{ACTIONS, Action};
use examples::{Candidate, Situation};
use people::InPlay;

const OUTSIDE_ABOUT_CHARS: usize = 200;
/// "Him" can mean someone who was shown this many turns ago.
const REMEMBERED_TURNS: usize = 3;
const NO_ONE: &str = "none";
const RESULT_CHARS: usize = 3000;

pub struct Guidance<'a> {
    connector: &'a Connector,
    member: MemberId,
    asked: Arc<str>,
    /// The latest reply that has a handle in it.
    last_reply: String,
    /// Whether the last turn looked at cards, and whether it put someone forward as a fit.
    has_searched: bool,
    has_found: bool,
    /// The member's record, and what they are still to be asked. Only small talk gets these: a small
    /// model would search for the member's own trade.
    about_member: Value,
    outside: &'a [Tool],
    listing: &'a Listing<'a>,
}

#[async_trait]
impl Guide for Guidance<'_> {
    async fn choose(&self, model: &mut dyn Prompter) -> Result<Option<Function>, ModelError> {
        let (member, asked, last_reply) = (self.member, self.asked.clone(), self.last_reply.clone());
        let people =
            self.connector.store.read(move |db| InPlay::read(db, member, &asked, &last_reply)).await?;
        let mut actions = self.possible_actions(&people);
        loop {
            let choice = self.pick(model, &actions, &people).await?;
            if let Some(tool) = self.outside.iter().find(|tool| choice == tool.name) {
                return self.outside_call(model, tool, &people).await.map(Some);
            }
            let action = actions.iter().find(|action| choice == action.name);
            let action =
                action.ok_or_else(|| ModelError::Garbled("it chose no action from the list".into()))?;
            let Some(tool) = action.tool() else { return Ok(None) };
            match self.arguments(model, action, &people).await? {
                Some(arguments) => {
                    return Ok(Some(Function {
                        name: tool.into(),
                        arguments: Value::from(arguments).to_string(),
                    }));
                }
                // On a closer look it needs no one.
                None if tool == "search_users" => return Ok(None),
                // The message is about no one, so it asks for something else.
                None => actions.retain(|action| action.person.is_none()),
            }
        }
    }

    async fn conclude(
        &self,
        model: &mut dyn Prompter,
        call: Option<&Function>,
    ) -> Result<String, ModelError> {
        let last = self.listing.evidence().ledger.0.last().cloned();
        let (step, values) = match last {
            None => ("chat", self.about_member.clone()),
            Some(entry) if entry.tool == "search_users" => {
                let best = self.best_fit(model, &entry, call.map_or("", |call| &call.arguments)).await?;
                if let Some(entry) = self.listing.evidence().ledger.0.last_mut() {
                    entry.result["best"] = best;
                }
                return Ok(String::new());
            }
            Some(entry) if needs_reading(&entry) => {
                ("result", json!({ "result": text::clip(&entry.result.to_string(), RESULT_CHARS) }))
            }
            Some(_) => return Ok(String::new()),
        };
        let words = model.write(&self.question(step, &InPlay::default(), values)?).await?;
        // Small models put a whole reply in quotation marks, and add a note on it.
        let words = words.split("(Note").next().unwrap_or_default().trim();
        let unquoted = words
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
            .filter(|rest| !rest.contains('"'));
        let words = unquoted.unwrap_or(words);
        Ok(if step == "chat" { self.listing.evidence().without_hearsay(words) } else { words.into() })
    }
}

impl<'a> Guidance<'a> {
    pub fn new(
        connector: &'a Connector,
        briefing: &Briefing,
        asked: &Arc<str>,
        outside: &'a [Tool],
        listing: &'a Listing<'a>,
    ) -> Self {
        let last = briefing.thread.exchanges.last();
        let replies = briefing.thread.exchanges.iter().rev().map(|exchange| &exchange.answer);
        let mut calls = last.iter().flat_map(|last| &last.work).flat_map(|message| &message.tool_calls);
        let has_searched =
            calls.any(|call| ["search_users", "get_user_profile"].contains(&call.function.name.as_str()));
        Self {
            connector,
            member: briefing.member.id,
            asked: asked.clone(),
            last_reply: replies
                .take(REMEMBERED_TURNS)
                .find(|reply| reply.contains('`'))
                .cloned()
                .unwrap_or_default(),
            has_searched,
            // Without a fit, the reply's first line has no name.
            has_found: last
                .and_then(|last| last.answer.lines().next())
                .is_some_and(|line| line.contains("**")),
            about_member: briefing.about_member(),
            outside,
            listing,
        }
    }

    /// Each action's name and description, for the system prompt.
    pub fn menu(&self) -> Vec<(String, String)> {
        let own = ACTIONS.iter().map(|action| (action.name.clone(), action.about.clone()));
        let outside = self
            .outside
            .iter()
            .map(|tool| (tool.name.clone(), text::one_line(&tool.description, OUTSIDE_ABOUT_CHARS)));
        own.chain(outside).collect()
    }

    /// The actions that whom the message names, and how, leaves open.
    fn possible_actions(&self, people: &InPlay) -> Vec<&'static Action> {
        let seeks = self.listing.evidence().asks_for_person() && people.named.is_empty();
        let is_possible = |action: &&'static Action| match action.tool() {
            None | Some(community_facts::TOOL) => !(seeks || people.is_relay),
            Some("search_users") => seeks || !(people.is_about_someone() || people.asks_to_relay()),
            // "Go on then" can mean either of these, about whoever was shown.
            Some("request_introduction" | "get_user_profile") => {
                !people.is_relay && (people.refers_to_someone || !people.shown.is_empty())
            }
            _ => action.person.is_none() || people.refers_to_someone || !people.shown.is_empty(),
        };
        ACTIONS.iter().filter(is_possible).collect()
    }

    /// The name of the action or outside tool that the message asks for. The model is asked unless the examples leave only one.
    async fn pick(
        &self,
        model: &mut dyn Prompter,
        actions: &[&'static Action],
        people: &InPlay,
    ) -> Result<String, ModelError> {
        let situation = match (self.has_searched, self.has_found) {
            (false, _) => Situation::Any,
            (true, true) => Situation::AfterAMatch,
            (true, false) => Situation::AfterNoMatch,
        };
        let candidates = examples::shortlist(&people.unnamed, situation, actions).unwrap_or_else(|| {
            actions.iter().map(|action| Candidate { action, examples: Vec::new() }).collect()
        });
        let own = candidates.iter().map(|candidate| &candidate.action.name);
        let names = Vec::from_iter(own.chain(self.outside.iter().map(|tool| &tool.name)));
        if let [only] = names[..] {
            return Ok(only.clone());
        }
        let examples = candidates.iter().flat_map(|Candidate { action, examples }| {
            examples.iter().map(|text| (text.replace(examples::NAME, "Ana"), &action.name))
        });
        let question = self.question("choose", people, json!({ "examples": Vec::from_iter(examples) }))?;
        let schema = object([("action", json!({ "type": "string", "enum": names }))]);
        Ok(model.ask(&question, &schema).await?["action"].as_str().unwrap_or_default().into())
    }

    /// The arguments of an action's call. `None` if it needs a person or search words, and there are none.
    async fn arguments(
        &self,
        model: &mut dyn Prompter,
        action: &Action,
        people: &InPlay,
    ) -> Result<Option<Map<String, Value>>, ModelError> {
        let mut arguments = Map::new();
        arguments.extend(action.command.iter().map(|command| ("command".into(), json!(command))));
        if action.command.is_some() && window::is_question(&self.asked) {
            arguments.insert("is_question".into(), true.into());
        }
        arguments.extend(action.message.iter().map(|argument| (argument.clone(), json!(self.asked))));
        let person = action.person.as_ref().map(|_| ("person", "the other member's name, in Latin letters"));
        let text = action.text.as_ref().map(|text| (text.field.as_str(), text.about.as_str()));
        let fields = Vec::from_iter(person.into_iter().chain(text));
        if fields.is_empty() {
            return Ok(Some(arguments));
        }
        let schema = object(fields.iter().map(|(name, _)| (*name, json!({ "type": "string" }))));
        let question = match action.text.as_ref().filter(|text| !text.examples.is_empty()) {
            Some(text) => {
                self.question("reword", people, json!({ "about": text.about, "examples": text.examples, "takes_person": action.person.is_some() }))?
            }
            None => self.question("details", people, json!({ "action": action.name, "fields": fields }))?,
        };
        let details = model.ask(&question, &schema).await?;
        let detail = |name: &str| details[name].as_str().unwrap_or_default();

        if let Some(argument) = &action.person {
            let Some(person) = people.resolve(detail("person"), &self.asked) else { return Ok(None) };
            arguments.insert(argument.clone(), person.into());
        }
        if let Some(text) = &action.text {
            let mut written = detail(&text.field);
            if action.tool() == Some("search_users") {
                // The member's own words find what the model's miss.
                let query = format!("{written}\n{}", self.asked);
                let is_wanted = !written.trim().is_empty() || self.listing.evidence().asks_for_person();
                return Ok(is_wanted.then(|| Map::from_iter([(text.argument.clone(), query.into())])));
            }
            if text.is_quote && !quotes::is_faithful(written, &self.asked) {
                written = quotes::after_request(&self.asked, detail("person"));
            }
            arguments.insert(text.argument.clone(), written.into());
        }
        Ok(Some(arguments))
    }

    /// Has the model pick the card that fits best, and gives the words on it that say why. Left to say
    /// that itself, a small model gives people skills that they lack. It is null if none fits.
    async fn best_fit(
        &self,
        model: &mut dyn Prompter,
        search: &Entry,
        arguments: &str,
    ) -> Result<Value, ModelError> {
        let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
        let query = arguments["query"].as_str().unwrap_or_default();
        // One or two of the member's own words on a card are chance, as "water" is for a leak.
        let reason =
            |card| quotes::reason(card, query.lines().next()?, 1).or_else(|| quotes::reason(card, query, 3));
        let found = shown::cards_in(search).into_iter().take(shown::UNNAMED_CARDS);
        let fits = Vec::from_iter(found.filter_map(|card| Some((card, reason(card)?))));
        let best = if fits.len() > 1 {
            let cards = Vec::from_iter(fits.iter().map(|(card, _)| card));
            // Strict providers refuse a quotation mark in a list of choices.
            let name = |card: &Value| card["name"].as_str().unwrap_or_default().replace('"', "'");
            let names = BTreeSet::from_iter(cards.iter().map(|card| name(card)).chain([NO_ONE.into()]));
            let schema = object([("member", json!({ "type": "string", "enum": names }))]);
            let question =
                self.question("cards", &InPlay::default(), json!({ "cards": cards, "no_one": NO_ONE }))?;
            let picked = model.ask(&question, &schema).await?;
            fits.iter().find(|(card, _)| picked["member"] == name(card))
        } else {
            fits.first()
        };
        Ok(json!(best.map(
            |(card, reason)| json!({ "name": card["name"], "handle": card["handle"], "reason": reason })
        )))
    }

    async fn outside_call(
        &self,
        model: &mut dyn Prompter,
        tool: &Tool,
        people: &InPlay,
    ) -> Result<Function, ModelError> {
        let schema = Value::from(tool.parameters.clone());
        let values = json!({ "action": tool.name, "fields": [("schema", schema.to_string())] });
        let arguments = model.ask(&self.question("details", people, values)?, &schema).await?;
        Ok(Function { name: tool.name.clone(), arguments: arguments.to_string() })
    }

    fn question(&self, step: &str, people: &InPlay, mut values: Value) -> anyhow::Result<String> {
        let name = |person: &Person| person.name.clone();
        values["step"] = step.into();
        values["asked"] = json!(self.asked);
        values["named"] = people.named.iter().map(name).collect();
        values["shown"] = json!(people.shown.first().map(name));
        values["has_searched"] = self.has_searched.into();
        values["has_found"] = self.has_found.into();
        assets::prompt("guided", values)
    }
}

/// Whether only a model can turn a result into an answer.
fn needs_reading(entry: &Entry) -> bool {
    entry.tool.starts_with("mcp_") || (entry.tool == community_facts::TOOL && entry.status() == "found")
}

/// The schema of an object with just these properties, in the form that strict providers insist on.
fn object<'n>(properties: impl IntoIterator<Item = (&'n str, Value)>) -> Value {
    let properties = Map::from_iter(properties.into_iter().map(|(name, schema)| (name.to_owned(), schema)));
    let required = Vec::from_iter(properties.keys().cloned());
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}
