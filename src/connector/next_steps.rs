//! The buttons under other members' cards: to be introduced, and to write.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::community::directory::{self, Person};
use crate::community::{MemberId, members};
use crate::delivery::buttons::Step;
use crate::delivery::{Action, Choice, Message, Route, Text};
use crate::matching::introductions::{self, Requested};
use crate::messaging::replies::Target;
use crate::store::Tx;
use crate::text;
use crate::wording::Key;

/// Two labels of this length fit on a row of a phone.
const LABEL_NAME_CHARS: usize = 12;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tap {
    /// With the [`Person::card_mark`] of what was shown.
    Meet(MemberId, String),
    Write(MemberId),
}

impl Action for Tap {
    const KIND: &str = "card";
}

/// Two buttons for each of `people`.
pub fn choices(people: &[Person]) -> Vec<Choice> {
    let mut choices = Vec::new();
    for person in people {
        let has_namesake =
            people.iter().any(|other| other.id != person.id && first_name(other) == first_name(person));
        let name = if has_namesake {
            person.handle.clone()
        } else {
            text::clip(first_name(person), LABEL_NAME_CHARS)
        };
        let label =
            |key| Text::Wording { key, values: json!({ "name": name, "is_only": people.len() == 1 }) };
        choices.push(Choice::new(label(Key::ButtonMeet), &Tap::Meet(person.id, person.card_mark())));
        choices.push(Choice::new(label(Key::ButtonWrite), &Tap::Write(person.id)));
    }
    choices
}

pub fn tap(tx: &Tx<'_>, member: MemberId, route: &Route, tap: Tap) -> Result<Step> {
    let (Tap::Meet(other, _) | Tap::Write(other)) = tap;
    if !members::is_in(tx, other)? {
        return Step::notice(Key::TapGone);
    }
    let person = directory::person(tx, other)?;
    match tap {
        // It is the member's yes only if the card is still the one they saw.
        Tap::Meet(_, mark) => {
            introduce(tx, member, route, &format!("agent:{}", person.handle), person.card_mark() == mark)?
        }
        Tap::Write(_) => route.send(
            tx,
            Message::new(Key::WritePrompt, json!({ "person": person })).answered_to(&Target::Member(other)),
        )?,
    }
    Ok(Step::Repeatable)
}

/// Asks for an introduction, and says why if there will be none.
pub fn introduce(tx: &Tx<'_>, member: MemberId, route: &Route, name: &str, is_typed: bool) -> Result<()> {
    match introductions::request(tx, member, route, name, is_typed)? {
        Requested::Asked | Requested::NotAskedUntilTheMemberTapsYes => Ok(()),
        refusal => route.send_text(tx, Key::IntroResult, refusal),
    }
}

pub fn first_name(person: &Person) -> &str {
    person.name.split_whitespace().next().unwrap_or(&person.handle)
}
