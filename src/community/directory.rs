//! Turns what someone typed for a person into that person. It reveals only public things.

use anyhow::Result;
use serde::Serialize;

use super::identities::{self, Identity};
use super::{MemberId, cards};
use crate::store::Db;
use crate::text;

/// An id that is no one's, for asking on behalf of a whole group.
pub const NO_ONE: MemberId = 0;
const MOST_CHOICES: u32 = 10;

/// A member or an agent, as any member may see them.
#[derive(Clone, Debug, Serialize)]
pub struct Person {
    #[serde(skip)]
    pub id: MemberId,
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
    /// Whether `typed` is their handle or their whole name, and so more than a guess. An `@name` is
    /// a guess: it is most likely someone's Telegram username, which names no one here.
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
            (key, MOST_CHOICES, by_handle.map(|found| found.id)),
            |row| row.get::<_, i64>(0),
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
    let name = db.value("SELECT name FROM members WHERE id = ?", [id])?.unwrap_or_else(|| handle.clone());
    Ok(Person { id, name, handle, is_agent, card: cards::get(db, id)?.map(|card| card.profile) })
}

pub fn people(db: &Db, ids: impl IntoIterator<Item = MemberId>) -> Result<Vec<Person>> {
    ids.into_iter().map(|id| person(db, id)).collect()
}

pub fn totals(db: &Db) -> Result<Option<Totals>> {
    db.one("SELECT members, cards, posts FROM totals", [], |row| {
        Ok(Totals { members: row.get(0)?, published_cards: row.get(1)?, messages_carried: row.get(2)? })
    })
}

/// A name and its first word, in the form that names are compared in.
pub(super) fn name_keys(name: &str) -> (String, String) {
    let fold = |text: &str| text::one_line(&deunicode::deunicode(text).to_lowercase(), 200);
    (fold(name), fold(name.split_whitespace().next().unwrap_or_default()))
}

pub fn typed_key(typed: &str) -> String {
    let (key, _) = name_keys(typed.trim().trim_end_matches([',', ':']));
    key.trim_start_matches("agent:").trim_start_matches('@').into()
}
