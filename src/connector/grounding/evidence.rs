//! What a turn has seen, and what its member asked for.

use std::sync::Arc;

use anyhow::Result;
use unicode_segmentation::UnicodeSegmentation;

use super::ledger::{self, Deed, Entry, Ledger};
use super::phrases::{Cue, Sentence};
use crate::community::MemberId;
use crate::config::Settings;
use crate::connector::community_facts;
use crate::engine::{history, window};
use crate::store::Db;

/// A longer message that has "thanks" in it may ask for something too.
const MAX_THANKS_WORDS: usize = 5;

/// All that a reply may draw on.
#[derive(Clone, Default)]
pub struct Evidence {
    pub ledger: Ledger,
    /// The member's message.
    pub(super) asked: Arc<str>,
    pub(super) system: Arc<str>,
    /// They hold what the organisers have written.
    pub(super) settings: Option<Arc<Settings>>,
    pub(super) history: Vec<String>,
    pub(super) on_record: Vec<Deed>,
    pub(super) asks_for_person: bool,
    pub(super) asks_about_community: bool,
    /// The model is too small to be trusted with any figure that it was not given, once it speaks of records.
    pub(super) is_strict: bool,
}

impl Evidence {
    pub fn new(
        settings: Arc<Settings>,
        system: Arc<str>,
        asked: Arc<str>,
        ledger: Ledger,
        is_strict: bool,
    ) -> Self {
        let message = Sentence::new(&asked);
        let asks_for_person = message.has(Cue::AsksForPerson);
        let is_about_community = |text: &str| {
            let sentence = Sentence::new(text);
            sentence.has(Cue::AsksAboutCommunity)
                && (window::is_question(text) || sentence.has(Cue::Asks))
                && !sentence.has(Cue::AboutOwn)
        };
        let asks_about_community = !asks_for_person
            && message.has(Cue::AsksAboutCommunity)
            && asked.unicode_sentences().any(is_about_community);
        let settings = Some(settings);
        Self {
            ledger,
            asked,
            system,
            settings,
            asks_for_person,
            asks_about_community,
            is_strict,
            ..Self::default()
        }
    }

    /// Adds the member's earlier conversation, and what the store says has been done for them.
    pub fn add_records(&mut self, db: &Db, member: MemberId) -> Result<()> {
        let thread = history::thread(db, member)?;
        self.history.extend(thread.digest);
        for exchange in thread.exchanges {
            let results = exchange.work.into_iter().filter(|message| message.tool_call_id.is_some());
            self.history.extend(results.filter_map(|result| result.content));
            self.history.extend([exchange.asked, exchange.answer]);
        }
        let message = Sentence::new(&self.asked);
        let is_thanks = message.words.len() <= MAX_THANKS_WORDS && message.has(Cue::Thanks);
        self.on_record = ledger::on_record(db, member, is_thanks || message.has(Cue::AsksAboutPast))?;
        Ok(())
    }

    /// Whether the member asked for a fact about the community that neither a look-up nor `reply` has from the organisers.
    pub fn leaves_unanswered(&self, reply: &str) -> bool {
        self.has_open_question() && !community_facts::bears_out(&self.written(), &self.asked, reply)
    }

    /// Whether there is a question about the community, and no tool has answered it or shown it to be about something else.
    pub(super) fn has_open_question(&self) -> bool {
        // No card says what the door code is.
        let is_beside_it = |entry: &&Entry| {
            entry.tool == "save_insight" || (self.asks_about_community && entry.is_about_members())
        };
        let entries = || self.ledger.0.iter().filter(|entry| !is_beside_it(entry));
        (self.asks_about_community || entries().next().is_some())
            && entries().all(|entry| entry.status() == community_facts::NOT_ON_RECORD)
    }

    /// Whether the member plainly asks for someone, as in "is there anyone who…".
    pub fn asks_for_person(&self) -> bool {
        self.asks_for_person
    }

    /// Whether the member asked for someone, and no card has been looked at.
    pub(super) fn lacks_search(&self) -> bool {
        self.asks_for_person && !self.ledger.has_done(Deed::FoundNoOne)
    }

    pub(super) fn written(&self) -> String {
        self.settings.as_deref().map(community_facts::written).unwrap_or_default()
    }
}

/// Whether `words` speak of a person, by their handle or their first name.
pub fn mentions(words: &str, name: &str, handle: &str) -> bool {
    let fold = |text: &str| deunicode::deunicode(text).to_lowercase();
    let (words, first_name) = (fold(words), fold(name.split_whitespace().next().unwrap_or(handle)));
    // The handle of a namesake starts with that name too.
    let is_name = |(at, _): (usize, &str)| {
        !words[..at].ends_with(char::is_alphanumeric)
            && !words[at + first_name.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '-')
    };
    has_word(&words, handle) || (!first_name.is_empty() && words.match_indices(&first_name).any(is_name))
}

/// Whether `text` has `word` as a whole word. Both are in lower case.
pub fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}
