//! The part of a reply that comes from records: cards, and what became of each thing that was tried.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::community::directory::{self, Person};
use crate::community::{MemberId, identities};
use crate::connector::grounding::ledger::{Entry, Ledger};
use crate::connector::grounding::mentions;
use crate::connector::{community_facts, next_steps};
use crate::delivery::{Message, Route, Text};
use crate::lifecycle::mentions::About;
use crate::store::Db;
use crate::wording::Key;

/// How many cards are shown that the model did not name.
pub const UNNAMED_CARDS: usize = 3;
const MAX_CARDS: usize = 10;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Shown {
    /// What follows the model's words, and whom that is about.
    notes: Vec<Text>,
    about: About,
    /// The values of the line above the cards, if the model's words do not lead up to them.
    heading: Option<Value>,
    /// The handles whose cards follow that. The cards are read as the reply is stored.
    cards: Vec<String>,
    /// What a tool has told the member in a message of its own, in brief for the model's history.
    told: Option<String>,
}

impl Shown {
    /// What goes with `words`, which are empty if the model has none or they were turned down.
    pub fn new(ledger: &Ledger, words: &str) -> Self {
        let told = ledger.0.iter().rfind(|entry| has_told_member(entry)).map(in_brief);
        let mut shown = Self { told, ..Self::default() };
        for (at, entry) in ledger.0.iter().enumerate() {
            // A failure that the model went on to mend is no news.
            let is_last_try = !ledger.0[at + 1..].iter().any(|later| later.tool == entry.tool);
            if let Some((wording, values)) = note(entry, words.is_empty())
                && (is_last_try || matches!(entry.status(), "on_its_way" | "waiting_in_their_inbox"))
            {
                shown.notes.push(Text::Wording { key: wording, values: values.clone() });
                shown.about.add(&entry.about);
            }
        }
        let named = ledger.0.iter().flat_map(cards_in).filter(|person| {
            mentions(
                words,
                person["name"].as_str().unwrap_or_default(),
                person["handle"].as_str().unwrap_or_default(),
            )
        });
        shown.add_cards(named, MAX_CARDS);
        // A model that looks someone up in order to act has no need to show them.
        let has_acted = ["send_message_to_user", "request_introduction", "run_command"]
            .iter()
            .any(|tool| ledger.has_called(tool));
        if shown.cards.is_empty()
            && !has_acted
            && let Some(entry) = ledger.0.iter().rfind(|entry| !cards_in(entry).is_empty())
        {
            shown.add_unnamed(entry, words.is_empty());
        }
        shown
    }

    /// Adds the first cards of a result of which the model named no one. A real match is shown whatever it said.
    fn add_unnamed(&mut self, entry: &Entry, is_silent: bool) {
        // A guided model picks the best, or finds that none fits.
        let best = entry.result.get("best");
        let is_close_only = best.map_or(entry.result.get("note").is_some(), Value::is_null);
        if is_close_only && !is_silent {
            return;
        }
        if entry.tool != "get_user_profile" {
            let values = json!({ "best": best, "is_close_only": is_close_only, "is_newest": entry.tool == "get_updates" });
            self.heading = Some(values);
        }
        self.add_cards(best.into_iter().chain(cards_in(entry)), UNNAMED_CARDS);
    }

    /// The message for the member, unless a tool has said it all, and the same in brief for the model's history.
    /// `named` are those whom `words` name.
    pub fn compose(
        &self,
        db: &Db,
        member: MemberId,
        route: &Route,
        words: &str,
        named: About,
    ) -> Result<(Option<Message>, String)> {
        let mut people = Vec::new();
        for handle in &self.cards {
            if let Some(found) = identities::by_handle(db, handle)?.filter(|found| found.id != member) {
                people.extend(Some(directory::person(db, found.id)?).filter(|person| person.card.is_some()));
            }
        }
        let heading = self.heading.clone().filter(|_| !people.is_empty()).map(|mut values| {
            // The card that it quotes may have changed or gone since the search.
            let best = &values["best"];
            let still_says = |person: &Person| {
                let card = json!(person.card).to_string();
                best["handle"] == person.handle && card.contains(best["reason"].to_string().trim_matches('"'))
            };
            if !people.iter().any(still_says) {
                values["best"] = Value::Null;
            }
            Text::Wording { key: Key::CardsHeading, values }
        });
        let mut message = Message::written(words.into(), named);
        message.about.add(&self.about);
        message.parts.extend(self.notes.iter().cloned().chain(heading));
        if message.parts.is_empty() && people.is_empty() {
            match &self.told {
                Some(told) => return Ok((None, told.clone())),
                None => message.parts.push(Key::NotSure.into()),
            }
        }
        let said = message.parts.iter().map(|part| part.render(route.language.as_deref()));
        let mut brief = said.collect::<Result<Vec<_>>>()?.join("\n");
        for person in &people {
            message = message.and(Key::Card, person);
            if !words.contains(&person.handle) {
                brief.push_str(&format!("\n**{}** (`{}`)", person.name, person.handle));
            }
        }
        Ok((Some(message.offering(next_steps::choices(&people))), brief.trim().into()))
    }

    fn add_cards<'v>(&mut self, people: impl Iterator<Item = &'v Value>, max: usize) {
        for handle in people.filter_map(|person| person["handle"].as_str()) {
            if self.cards.len() < max && !self.cards.iter().any(|known| known == handle) {
                self.cards.push(handle.into());
            }
        }
    }
}

/// Whether a tool has already written to the member itself.
fn has_told_member(entry: &Entry) -> bool {
    matches!(
        entry.status(),
        "not_sent_until_the_member_taps_send"
            | "not_sent_refused_by_the_safety_check"
            | "not_asked_until_the_member_taps_yes"
    ) || (entry.tool == "run_command" && entry.result.get("error").is_none())
}

/// A call and its status in a few words, such as "(pause: done)".
fn in_brief(entry: &Entry) -> String {
    let what = entry.result["command"].as_str().unwrap_or(&entry.tool).replace('_', " ");
    let to = entry.result["to"]["handle"].as_str().map(|handle| format!(" `{handle}`")).unwrap_or_default();
    format!("({what}{to}: {})", entry.status().replace('_', " "))
}

/// The people with a card in a result.
pub fn cards_in(entry: &Entry) -> Vec<&Value> {
    let listed = match entry.tool.as_str() {
        "search_users" => entry.result["members"].as_array().map(Vec::as_slice),
        "get_updates" => entry.result["updates"].as_array().map(Vec::as_slice),
        "get_user_profile" => Some(std::slice::from_ref(&entry.result["member"])),
        _ => None,
    };
    listed.into_iter().flatten().filter(|person| person["summary"].is_string()).collect()
}

/// The wording that states a result, with its values. Some need stating only where the model `is_silent`.
fn note(entry: &Entry, is_silent: bool) -> Option<(Key, &Value)> {
    let is_error = entry.result.get("error").is_some();
    let wording = match (entry.tool.as_str(), entry.status()) {
        _ if has_told_member(entry) => return None,
        ("get_user_profile", _) if is_silent && cards_in(entry).is_empty() => Key::ProfileMissing,
        _ if is_error => return is_silent.then_some((Key::NotDone, &Value::Null)),
        ("send_message_to_user", "not_sent_yet_waiting_for_the_safety_check") => Key::RelayWaiting,
        ("send_message_to_user", _) => Key::RelayResult,
        ("request_introduction", _) => Key::IntroResult,
        ("save_wish", _) => Key::WishResult,
        ("get_community_stats", _) => Key::CommunitySize,
        (_, community_facts::NOT_ON_RECORD) => Key::NotOnRecord,
        ("search_users" | "get_updates", _) if is_silent && cards_in(entry).is_empty() => Key::NoOneFound,
        (tool, _) if is_silent && tool.starts_with("mcp_") => Key::OutsideUnreported,
        ("save_insight", _) if is_silent => Key::MemorySaved,
        _ => return None,
    };
    Some((wording, &entry.result))
}
