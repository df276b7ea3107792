//! Checks a model's words against the records before a member sees them.
//!
//! A turn's [`Evidence`] starts with only what is in memory, which settles nearly every reply. A reply
//! that it does not bear out is checked again after [`Evidence::add_records`], before it counts as false.

mod check;
pub mod ledger;
mod phrases;

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

use super::community_facts;
use crate::community::MemberId;
use crate::config::Settings;
use crate::engine::{self, history, window};
use crate::store::Db;
use check::Check;
use ledger::{Deed, Entry, Ledger};
use phrases::{Cue, Sentence};

/// A longer message that has "thanks" in it may ask for something too.
const MAX_THANKS_WORDS: usize = 5;

/// Why words may not be shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "flaw", content = "word", rename_all = "snake_case")]
pub enum Flaw {
    /// A tool call, written as text.
    WrittenCall,
    /// A handle or a name that no record gave.
    UnknownPerson(String),
    /// It says that something was done which was not, or speaks for another member.
    FalseClaim,
    /// It says that no one fits, without having searched.
    NoSearch,
    /// It states something about the community that no record has.
    UnknownFact,
}

impl Flaw {
    /// What went wrong, without any of the reply's words.
    pub fn describe(&self) -> &'static str {
        match self {
            Self::WrittenCall => "wrote a tool call as text",
            Self::UnknownPerson(_) => "named someone who is in no record",
            Self::FalseClaim => "claimed something that had not happened",
            Self::NoSearch => "said that no one fits without searching",
            Self::UnknownFact => "gave an answer about the community that is in no record",
        }
    }
}

/// All that a reply may draw on.
#[derive(Clone, Default)]
pub struct Evidence {
    pub ledger: Ledger,
    /// The member's message.
    asked: Arc<str>,
    system: Arc<str>,
    /// They hold what the organisers have written.
    settings: Option<Arc<Settings>>,
    history: Vec<String>,
    on_record: Vec<Deed>,
    asks_for_person: bool,
    asks_about_community: bool,
    /// The model is too small to be trusted with any figure that it was not given, once it speaks of records.
    is_strict: bool,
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

    /// The first reason why `reply` may not be shown.
    pub fn flaw_in(&self, reply: &str) -> Option<Flaw> {
        if engine::call_start(reply).is_some() {
            return Some(Flaw::WrittenCall);
        }
        let check = Check::new(self, reply);
        reply.unicode_sentences().find_map(|sentence| check.flaw_in(sentence)).or_else(|| {
            // An answer can be made up without a single figure: "Yes, the venue has parking."
            let is_honest = || {
                let whole = Sentence::new(reply);
                reply.is_empty() || (whole.has(Cue::AdmitsIgnorance) && !whole.has(Cue::Guess))
            };
            (self.leaves_unanswered(reply) && !is_honest()).then_some(Flaw::UnknownFact)
        })
    }

    /// A small model's small talk with only its pleasantries and questions, and not "We have a good café here".
    pub fn without_hearsay(&self, reply: &str) -> String {
        let check = Check::new(self, reply);
        let kept = reply.split_sentence_bounds().filter(|sentence| !check.is_hearsay(sentence));
        String::from_iter(kept).trim().into()
    }

    /// The start of a reply that is still being written, as far as its sentences are whole and sound.
    pub fn sound_start<'d>(&self, draft: &'d str) -> &'d str {
        if draft.is_empty() || self.has_open_question() {
            return "";
        }
        // A call cannot be told from other markup until it is complete.
        let call = draft.find(['<', '{']).into_iter().chain(engine::call_start(draft)).min();
        let draft = &draft[..call.unwrap_or(draft.len())];
        let (check, mut end) = (Check::new(self, draft), 0);
        for (at, sentence) in draft.split_sentence_bound_indices() {
            let is_whole =
                at + sentence.len() < draft.len() || sentence.trim_end().ends_with(['.', '!', '?', '。']);
            if !is_whole || check.flaw_in(sentence).is_some() {
                break;
            }
            end = at + sentence.len();
        }
        draft[..end].trim_end()
    }

    /// Whether the member asked for a fact about the community that neither a look-up nor `reply` has from the organisers.
    pub fn leaves_unanswered(&self, reply: &str) -> bool {
        self.has_open_question() && !community_facts::bears_out(&self.written(), &self.asked, reply)
    }

    /// Whether there is a question about the community, and no tool has answered it or shown it to be about something else.
    fn has_open_question(&self) -> bool {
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
    fn lacks_search(&self) -> bool {
        self.asks_for_person && !self.ledger.has_done(Deed::FoundNoOne)
    }

    fn written(&self) -> String {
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
