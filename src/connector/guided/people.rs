//! Whom a member's message may be about. The store knows that better than a small model does.

use anyhow::Result;
use unicode_segmentation::UnicodeSegmentation;

use super::examples::NAME;
use super::quotes;
use crate::community::directory::{self, Lookup, Person};
use crate::community::names::typed_key;
use crate::community::{MemberId, identities};
use crate::connector::grounding::{has_word, mentions};
use crate::connector::next_steps::first_name;
use crate::search::terms;
use crate::store::Db;
use crate::text;

/// Only so many of a message's words are tried as names.
const MAX_WORDS: usize = 80;
/// A request to pass words on starts within this many, as in "can you please let him know".
const MAX_LEAD_WORDS: usize = 5;
const MAX_PEOPLE: usize = 3;
/// The letters of a declined name that may differ from the name, and those that may not.
const MAX_ENDING: usize = 2;
const MIN_STEM: usize = 4;
/// How a request to pass words on starts, in English, Russian and Spanish. The Spanish verbs have the "him" in them.
const RELAY_VERBS: [&str; 8] = ["tell", "ask", "let", "message", "передай", "скажи", "напиши", "спроси"];
const VERBS_WITH_PRONOUN: [&str; 4] = ["dile", "escríbele", "pregúntale", "avísale"];

#[derive(Default)]
pub struct InPlay {
    /// Members whose name or handle is in the message.
    pub named: Vec<Person>,
    /// Those in the Connector's last reply, in its order.
    pub shown: Vec<Person>,
    /// The message with [`NAME`] for each of those names.
    pub unnamed: String,
    /// The message is for one of those, whoever else it names.
    means_shown: bool,
    /// It has a member's name, with a capital.
    names_plainly: bool,
    /// It starts with "tell him" or the like.
    pub is_relay: bool,
    /// It starts with such a verb, whoever that is for.
    pub has_relay_verb: bool,
    /// What follows that verb is a name, a member's or not.
    has_relay_to_name: bool,
    /// It has a word that could stand for a particular person, member or not.
    pub refers_to_someone: bool,
}

impl InPlay {
    pub fn read(db: &Db, member: MemberId, asked: &str, last_reply: &str) -> Result<Self> {
        let mut found = Self::default();
        let mut names = Vec::new();
        let words =
            asked.split(|c: char| !c.is_alphanumeric() && c != '-').filter(|word| word.chars().count() > 1);
        let words = Vec::from_iter(words.take(MAX_WORDS));
        // `Will` starts many a sentence.
        let mut names_recipient = asked.split_whitespace().take(3).any(|word| word == "a");
        for (at, word) in words
            .iter()
            .enumerate()
            .filter(|(_, word)| !terms::words(word).iter().all(terms::Word::is_filler))
        {
            for person in called(db, word)?.into_iter().filter(|person| person.id != member) {
                // Any first word has a capital, and "Rose bushes" are no one.
                found.names_plainly |= at > 0 && word.starts_with(char::is_uppercase);
                // As in "ask her brother Tom".
                names_recipient |= at == 3 && !quotes::LINKS.contains(&words[2]);
                names.push(word.to_lowercase());
                names.extend(person.name.split_whitespace().map(str::to_lowercase));
                add(&mut found.named, person);
            }
        }
        let unnamed = |word| if names.contains(&str::to_lowercase(word)) { NAME } else { word };
        found.unnamed = asked.split_word_bounds().map(unnamed).collect();
        for handle in last_reply.split('`').skip(1).step_by(2).take(MAX_WORDS) {
            if let Some(identity) =
                identities::by_handle(db, handle)?.filter(|identity| identity.id != member)
            {
                add(&mut found.shown, directory::person(db, identity.id)?);
            }
        }

        let is = |word: &str, list: &[&str]| list.contains(&word.to_lowercase().as_str());
        let has = |list: &[&str], within: usize| words.iter().take(within).any(|word| is(word, list));
        let lead = &words[..words.len().min(MAX_LEAD_WORDS)];
        found.is_relay = has(&VERBS_WITH_PRONOUN, MAX_LEAD_WORDS)
            || lead.windows(2).any(|pair| is(pair[0], &RELAY_VERBS) && is(pair[1], &quotes::PRONOUNS));
        // In "tell him that Mara sent me", Mara is only talked about. In "dile a Mara" she is not.
        if !found.shown.is_empty() && !names_recipient && (found.is_relay || has(&quotes::PRONOUNS, 2)) {
            (found.named, found.means_shown) = (Vec::new(), true);
        }
        // As in "for Ana: the parcel has come".
        let heading = found.unnamed.split_once(": ").map(|(heading, _)| heading);
        found.is_relay |=
            heading.is_some_and(|heading| heading.ends_with(NAME) && heading.split(' ').count() <= 3);
        found.has_relay_verb = found.is_relay
            || lead.windows(2).any(|pair| is(pair[0], &RELAY_VERBS) && !is(pair[1], &["me", "мне"]));
        let is_name =
            |word: &str| word.starts_with(char::is_uppercase) || names.contains(&word.to_lowercase());
        found.has_relay_to_name = lead.windows(2).any(|pair| is(pair[0], &RELAY_VERBS) && is_name(pair[1]));
        found.refers_to_someone = !found.named.is_empty()
            || found.has_relay_verb
            || has(&quotes::PRONOUNS, MAX_WORDS)
            || words.iter().skip(1).any(|word| word.starts_with(char::is_uppercase))
            || asked.contains('@');
        Ok(found)
    }

    /// Whether the message starts with a request to pass words to a member.
    pub fn asks_to_relay(&self) -> bool {
        self.is_relay || self.has_relay_to_name
    }

    /// Whether the message is plainly about a member who needs no finding.
    pub fn is_about_someone(&self) -> bool {
        self.means_shown || self.names_plainly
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
        // As it was typed, in another script, the directory would not know it.
        if let [only] = &self.named[..]
            && !given.chars().any(text::is_latin)
        {
            return by_handle(only);
        }
        // A surname that the member did not type is the model's guess.
        if let Some(typed) = [given, first_name].into_iter().find(|name| is_typed(name)) {
            return Some(typed.into());
        }
        // It has put a name from another script into Latin letters, and the store has no better guess.
        let has_other_script = asked.chars().any(|c| c.is_alphabetic() && !text::is_latin(c));
        if has_other_script && self.named.is_empty() && given.starts_with(|c: char| c.is_ascii_uppercase()) {
            return Some(given.into());
        }
        match (&self.named[..], &self.shown[..]) {
            ([only], _) | ([], [only, ..]) => by_handle(only),
            _ => None,
        }
    }
}

/// The members whom `word` is a name of. A name in another script may be declined, as `Мартой` is for Marta.
fn called(db: &Db, word: &str) -> Result<Vec<Person>> {
    Ok(match directory::look_up(db, word)? {
        Lookup::Found(person) => vec![person],
        Lookup::Ambiguous(people) => people,
        Lookup::Unknown if word.starts_with(|c: char| c.is_uppercase() && !text::is_latin(c)) => {
            // Letter for letter, `Хелен` is Khelen and `Джон` is Dzhon.
            let key = typed_key(word).replace("kh", "h").replace("dzh", "j");
            let stem = key.get(..key.len().saturating_sub(MAX_ENDING).max(MIN_STEM)).unwrap_or_default();
            let mut people = directory::people(db, directory::starting_with(db, stem, MAX_PEOPLE as u32)?)?;
            // `Беатрис` is Beatrice.
            let is_it = |name: &str| {
                name.chars().count() <= stem.len() + MAX_ENDING
                    || strsim::jaro_winkler(&typed_key(name), &key) > 0.9
            };
            people.retain(|person| is_it(first_name(person)));
            people
        }
        Lookup::Unknown => Vec::new(),
    })
}

fn add(people: &mut Vec<Person>, person: Person) {
    if people.len() < MAX_PEOPLE && people.iter().all(|known| known.id != person.id) {
        people.push(person);
    }
}
