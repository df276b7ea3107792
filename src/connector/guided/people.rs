//! Whom a member's message may be about. The store knows that better than a small model does.

use anyhow::Result;

use super::quotes;
use crate::community::directory::{self, Lookup, Person};
use crate::community::{MemberId, identities, terms};
use crate::connector::grounding::{has_word, mentions};
use crate::store::Db;

/// Only so many of a message's words are tried as names.
const MAX_WORDS: usize = 80;
const MAX_PEOPLE: usize = 3;

#[derive(Default)]
pub struct InPlay {
    /// Members whose name or handle is in the message.
    pub named: Vec<Person>,
    /// Those in the Connector's last reply, in its order.
    pub shown: Vec<Person>,
    /// The message is for one of those, whoever else it names.
    pub means_shown: bool,
}

impl InPlay {
    pub fn read(db: &Db, member: MemberId, asked: &str, last_reply: &str) -> Result<Self> {
        let mut found = Self::default();
        let words =
            asked.split(|c: char| !c.is_alphanumeric() && c != '-').filter(|word| word.chars().count() > 1);
        // `Will` starts many a sentence.
        for word in
            words.take(MAX_WORDS).filter(|word| !terms::words(word).iter().all(terms::Word::is_filler))
        {
            match directory::look_up(db, word)? {
                Lookup::Found(person) => add(&mut found.named, person, member),
                Lookup::Ambiguous(people) => {
                    people.into_iter().for_each(|person| add(&mut found.named, person, member))
                }
                Lookup::Unknown => {}
            }
        }
        for handle in last_reply.split('`').skip(1).step_by(2).take(MAX_WORDS) {
            if let Some(identity) = identities::by_handle(db, handle)? {
                add(&mut found.shown, directory::person(db, identity.id)?, member);
            }
        }
        // In "tell him that Mara sent me", Mara is only talked about.
        if !found.shown.is_empty() && quotes::starts_with_pronoun(asked) {
            (found.named, found.means_shown) = (Vec::new(), true);
        }
        Ok(found)
    }

    /// What to look up for the person that the model called `given`. `None` if the member spoke of no such person.
    pub fn resolve(&self, given: &str, asked: &str) -> Option<String> {
        let given = given.trim().trim_matches(['`', '@']);
        let by_handle = |person: &Person| Some(format!("agent:{}", person.handle));
        let is_typed = |name: &str| {
            !terms::words(name).iter().all(terms::Word::is_filler)
                && has_word(&asked.to_lowercase(), &name.to_lowercase())
        };
        let first_name = given.split_whitespace().next().unwrap_or_default();
        // A first name means whoever was just shown, not their namesake.
        let is_other_whole_name =
            |person: &Person| given != first_name && is_typed(given) && !person.is_named_exactly(given);
        let shown = self
            .shown
            .iter()
            .filter(|person| mentions(given, &person.name, &person.handle) && !is_other_whole_name(person));
        if let Some(person) = shown.min_by_key(|person| !person.is_named_exactly(given)) {
            return by_handle(person);
        }
        if self.means_shown {
            return self.shown.first().and_then(by_handle);
        }
        // A surname that the member did not type is the model's guess.
        if let Some(typed) = [given, first_name].into_iter().find(|name| is_typed(name)) {
            return Some(typed.into());
        }
        // It has put a name from another script into Latin letters.
        let has_other_script = asked.chars().any(|c| c.is_alphabetic() && !crate::text::is_latin(c));
        if has_other_script && self.named.is_empty() && given.starts_with(|c: char| c.is_ascii_uppercase()) {
            return Some(given.into());
        }
        match (&self.named[..], &self.shown[..]) {
            ([only], _) | ([], [only, ..]) => by_handle(only),
            _ => None,
        }
    }
}

fn add(people: &mut Vec<Person>, person: Person, speaker: MemberId) {
    if person.id != speaker && people.len() < MAX_PEOPLE && people.iter().all(|known| known.id != person.id) {
        people.push(person);
    }
}
