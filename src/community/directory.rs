//! Members as others may see them: looked up by what someone typed, listed and counted.

use anyhow::Result;
use serde::Serialize;

use super::identities::{self, Identity};
use super::names::{name_keys, typed_key};
use super::{MemberId, cards};
use crate::clock::{self, Millis};
use crate::lifecycle::mentions::About;
use crate::store::Db;
use crate::text;

const MAX_CHOICES: u32 = 10;

/// A member or an agent, as any member may see them.
#[derive(Clone, Debug, Serialize)]
pub struct Person {
    #[serde(skip)]
    pub id: MemberId,
    /// The same id, for a member who has not been erased. Whatever is made from this value is then about them.
    #[serde(rename = "about_id", skip_serializing_if = "Option::is_none")]
    pub about: Option<MemberId>,
    pub name: String,
    pub handle: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_agent: bool,
    #[serde(flatten)]
    pub card: Option<super::Profile>,
}

pub enum Lookup {
    Found(Person),
    Ambiguous(Vec<Person>),
    Unknown,
}

#[derive(Serialize)]
pub struct Totals {
    pub members: i64,
    pub published_cards: i64,
    pub messages_carried: i64,
}

impl Person {
    /// Tells one version of a card from another.
    pub fn card_mark(&self) -> String {
        text::hex(&text::hash(serde_json::json!([self.name, self.card]).to_string())[..4])
    }

    /// Whether `typed` is their handle or their whole name, and so more than a guess. An `@name` is
    /// a guess: it is most likely someone's username on a platform, which names no one here.
    pub fn is_named_exactly(&self, typed: &str) -> bool {
        let key = typed_key(typed);
        key == self.handle || (!typed.trim().starts_with('@') && key == name_keys(&self.name).0)
    }
}

/// Looks for a handle, then for a whole or first name, ignoring case and accents.
pub fn look_up(db: &Db, typed: &str) -> Result<Lookup> {
    let key = &typed_key(typed);
    let by_handle = identities::by_handle(db, key)?;
    let mut ids: Vec<MemberId> = by_handle.iter().map(|found| found.id).collect();
    // A handle that an agent or a member chose can be a plain name, which must not take messages meant for a namesake.
    let is_plain = |found: &Identity| found.is_agent || !key.contains(|c: char| c.is_ascii_digit());
    if by_handle.as_ref().is_none_or(is_plain) && !typed.trim().starts_with("agent:") {
        ids.extend(db.all(
            "SELECT id FROM members WHERE (name_key = ?1 OR first_name_key = ?1) AND id IS NOT ?3 LIMIT ?2",
            (key, MAX_CHOICES, by_handle.map(|found| found.id)),
            |row| row.get::<_, MemberId>(0),
        )?);
    }
    let mut people = people(db, ids)?;
    Ok(match people.len() {
        0 => Lookup::Unknown,
        1 => Lookup::Found(people.remove(0)),
        _ => Lookup::Ambiguous(people),
    })
}

/// Whoever `typed` names beyond doubt: by a handle that they hold or held, or by a whole name, if it
/// fits no one else. An agent's name is the operator's choice, so typed as it is, it means the agent.
pub fn exactly(db: &Db, typed: &str) -> Result<Option<Person>> {
    let is_handle = identities::by_handle(db, &typed_key(typed))?.is_some();
    Ok(match look_up(db, typed)? {
        Lookup::Found(person) if is_handle || person.is_named_exactly(typed) => Some(person),
        Lookup::Ambiguous(people) => {
            people.into_iter().find(|person| person.is_agent && person.handle == typed)
        }
        _ => None,
    })
}

/// Members whose handle or name starts with what was typed, whether or not they have a card.
pub fn starting_with(db: &Db, typed: &str, limit: u32) -> Result<Vec<MemberId>> {
    let key = typed_key(typed);
    db.all(
        "SELECT * FROM (SELECT id FROM handles JOIN members ON id = identity_id WHERE handle BETWEEN ?1 AND ?2 LIMIT ?3)
         UNION SELECT * FROM (SELECT id FROM members WHERE name_key BETWEEN ?1 AND ?2 LIMIT ?3) LIMIT ?3",
        (&key, format!("{key}{}", char::MAX), if key.is_empty() { 0 } else { limit }),
        |row| row.get(0),
    )
}

pub fn person(db: &Db, id: MemberId) -> Result<Person> {
    let Identity { handle, is_agent, .. } = identities::get(db, id)?;
    let name: Option<String> = db.value("SELECT name FROM members WHERE id = ?", [id])?;
    let (about, name) = (name.is_some().then_some(id), name.unwrap_or_else(|| handle.clone()));
    Ok(Person { id, about, name, handle, is_agent, card: cards::get(db, id)?.map(|card| card.profile) })
}

pub fn people(db: &Db, ids: impl IntoIterator<Item = MemberId>) -> Result<Vec<Person>> {
    ids.into_iter().map(|id| person(db, id)).collect()
}

/// The first name, without case and accents, and the handle of each of `members` who has not been erased.
pub fn first_names(db: &Db, members: &About) -> Result<Vec<(MemberId, String, String)>> {
    if members.is_empty() {
        return Ok(Vec::new());
    }
    db.all(
        "SELECT members.id, coalesce(first_name_key, ''), handle FROM json_each(?) AS listed
         CROSS JOIN members ON members.id = listed.value CROSS JOIN identities ON identities.id = members.id",
        [members],
        |row| row.try_into(),
    )
}

pub fn totals(db: &Db) -> Result<Option<Totals>> {
    db.one("SELECT members, cards, posts FROM totals", [], |row| {
        Ok(Totals { members: row.get(0)?, published_cards: row.get(1)?, messages_carried: row.get(2)? })
    })
}

/// Something that happened in public.
#[derive(Serialize)]
pub struct Event {
    pub on: String,
    pub event: &'static str,
    #[serde(flatten)]
    pub person: Person,
}

/// The activity feed. It is read from the cards, so it cannot show or outlive anything private.
pub fn feed(db: &Db, limit: u32) -> Result<Vec<Event>> {
    let recent: Vec<(MemberId, Millis, bool)> = db.all(
        "SELECT member_id, published_at, published_at = created_at FROM cards ORDER BY published_at DESC LIMIT ?",
        [limit],
        |row| row.try_into(),
    )?;
    recent
        .into_iter()
        .map(|(member, at, is_first)| {
            let event = if is_first { "published a card" } else { "updated their card" };
            Ok(Event { on: clock::date(at), event, person: person(db, member)? })
        })
        .collect()
}
