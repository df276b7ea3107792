//! The buttons under other members' cards: to be introduced, and to write.

use anyhow::Result;
use serde_json::json;

use crate::community::directory::{self, Person};
use crate::community::outbox::{Choice, Outgoing, Route, Step};
use crate::community::{MemberId, admission, identities};
use crate::matching::introductions::{self, Requested};
use crate::messaging::replies::Target;
use crate::store::{Db, Tx};
use crate::text;

pub const MEET: &str = "meet:";
pub const WRITE: &str = "write:";
/// Two labels of this length fit on a row of a phone.
const LABEL_NAME_CHARS: usize = 12;

/// Two buttons for each of `people`. They name a person by the random id that no one else will ever have.
pub fn choices(db: &Db, route: &Route, people: &[Person]) -> Result<Vec<Choice>> {
    let mut choices = Vec::new();
    for person in people {
        let uid = identities::get(db, person.id)?.uid;
        let has_namesake =
            people.iter().any(|other| other.id != person.id && first_name(other) == first_name(person));
        let name = if has_namesake {
            person.handle.clone()
        } else {
            text::clip(first_name(person), LABEL_NAME_CHARS)
        };
        let values = json!({ "name": name, "is_only": people.len() == 1 });
        choices.push(Choice {
            label: route.say("button_meet", &values)?,
            value: format!("{MEET}{uid}:{}", card_mark(person)),
        });
        choices.push(Choice { label: route.say("button_write", &values)?, value: format!("{WRITE}{uid}") });
    }
    Ok(choices)
}

/// Takes a tap, of which `choice` is the part after [`MEET`]. It is the member's yes only if the card is still the one they saw.
pub fn meet(tx: &Tx<'_>, member: MemberId, route: &Route, choice: &str) -> Result<Step> {
    let (uid, mark) = choice.split_once(':').unwrap_or_default();
    let Some(person) = present(tx, uid)? else { return route.remark("tap_gone") };
    let is_as_shown = card_mark(&person) == mark;
    introduce(tx, member, route, &format!("agent:{}", person.handle), is_as_shown).map(|()| Step::Repeatable)
}

/// Takes a tap, of which `uid` is the part after [`WRITE`].
pub fn write(tx: &Tx<'_>, route: &Route, uid: &str) -> Result<Step> {
    let Some(person) = present(tx, uid)? else { return route.remark("tap_gone") };
    let prompt = route.message(route.say("write_prompt", json!({ "person": person }))?);
    Outgoing { reply_target: Some(json!(Target::Member(person.id))), ..prompt }
        .send(tx)
        .map(|()| Step::Repeatable)
}

/// Asks for an introduction, and says why if there will be none.
pub fn introduce(tx: &Tx<'_>, member: MemberId, route: &Route, name: &str, is_typed: bool) -> Result<()> {
    match introductions::request(tx, member, route, name, is_typed)? {
        Requested::Asked | Requested::NotAskedUntilTheMemberTapsYes => Ok(()),
        refusal => route.tell(tx, "intro_result", refusal),
    }
}

pub fn first_name(person: &Person) -> &str {
    person.name.split_whitespace().next().unwrap_or(&person.handle)
}

fn present(db: &Db, uid: &str) -> Result<Option<Person>> {
    match identities::by_uid(db, uid)? {
        Some(found) if admission::is_in(db, found.id)? => directory::person(db, found.id).map(Some),
        _ => Ok(None),
    }
}

/// Tells one version of a card from another.
fn card_mark(person: &Person) -> String {
    text::hex(&text::hash(json!([person.name, person.card]).to_string())[..4])
}
