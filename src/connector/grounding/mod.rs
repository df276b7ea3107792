//! Checks a model's words against the records before a member sees them.
//!
//! A turn's [`Evidence`] starts with only what is in memory, which settles nearly every reply. A reply
//! that it does not bear out is checked again after [`Evidence::add_records`], before it counts as false.

pub mod ledger;
mod phrases;

use std::cell::LazyCell;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use unicode_segmentation::UnicodeSegmentation;

use crate::community::{MemberId, handles};
use crate::engine::{self, history, window};
use crate::store::Db;
use ledger::{Deed, Ledger};
use phrases::{Cue, Sentence, Word};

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
            Self::UnknownFact => "stated a fact that is in no record",
        }
    }
}

/// All that a reply may draw on.
#[derive(Clone, Default)]
pub struct Evidence {
    pub ledger: Ledger,
    /// The member's message.
    asked: Arc<str>,
    /// The system prompt, and any other text that the model was given.
    texts: Vec<Arc<str>>,
    on_record: Vec<Deed>,
    /// The model is too small to be trusted with any figure that it was not given, once it speaks of records.
    is_strict: bool,
}

impl Evidence {
    pub fn new(asked: Arc<str>, system: Arc<str>, ledger: Ledger, is_strict: bool) -> Self {
        Self { ledger, asked, texts: vec![system], on_record: Vec::new(), is_strict }
    }

    /// Adds the member's earlier conversation, and what the store says has been done for them.
    pub fn add_records(&mut self, db: &Db, member: MemberId) -> Result<()> {
        let thread = history::thread(db, member)?;
        self.texts.extend(thread.digest.map(Into::into));
        for exchange in thread.exchanges {
            let results = exchange.work.iter().filter(|message| message.tool_call_id.is_some());
            self.texts.extend(results.map(|result| result.text().into()));
            self.texts.extend([exchange.asked.into(), exchange.answer.into()]);
        }
        self.on_record = ledger::on_record(db, member, self.member_asks(Cue::AsksAboutPast))?;
        Ok(())
    }

    /// The first reason why `reply` may not be shown.
    pub fn flaw_in(&self, reply: &str) -> Option<Flaw> {
        if engine::call_start(reply).is_some() {
            return Some(Flaw::WrittenCall);
        }
        let check = Check::new(self);
        reply.unicode_sentences().find_map(|sentence| check.flaw_in(sentence)).or_else(|| {
            // An answer can be made up without a single figure: "Yes, the venue has parking."
            let is_backed = || {
                let sentence = Sentence::new(reply);
                sentence.has(Cue::AdmitsIgnorance)
                    || sentence.words.iter().any(|word| is_figure(&sentence, word))
            };
            (self.is_community_question_open() && !is_backed()).then_some(Flaw::UnknownFact)
        })
    }

    /// The start of a reply that is still being written, as far as its sentences are whole and sound.
    pub fn sound_start<'d>(&self, draft: &'d str) -> &'d str {
        if draft.is_empty() || self.is_community_question_open() {
            return "";
        }
        // A call cannot be told from other markup until it is complete.
        let draft = &draft[..draft
            .find(['<', '{'])
            .into_iter()
            .chain(engine::call_start(draft))
            .min()
            .unwrap_or(draft.len())];
        let (check, mut end) = (Check::new(self), 0);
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

    /// Whether the member asks for a fact about the community, and no tool has been asked for anything.
    pub fn is_community_question_open(&self) -> bool {
        self.ledger.0.is_empty()
            && window::is_question(&self.asked)
            && self.member_asks(Cue::AsksAboutCommunity)
    }

    fn member_asks(&self, cue: Cue) -> bool {
        Sentence::new(&self.asked).has(cue)
    }

    /// Every source in lower case.
    fn sources(&self) -> String {
        let results = self.ledger.0.iter().map(|entry| crate::text::json_as_lines(&entry.result));
        let texts = self.texts.iter().chain([&self.asked]).map(|text| text.replace("\\n", " "));
        Vec::from_iter(texts.chain(results)).join("\n").to_lowercase().replace('’', "'")
    }
}

/// Whether `reply` says that the model does not know.
pub fn admits_ignorance(reply: &str) -> bool {
    Sentence::new(reply).has(Cue::AdmitsIgnorance)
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

/// One pass over a reply. It puts the sources together only if a word has to be looked up.
struct Check<'e> {
    evidence: &'e Evidence,
    sources: LazyCell<String, Box<dyn FnOnce() -> String + 'e>>,
    asks_for_person: bool,
}

impl<'e> Check<'e> {
    fn new(evidence: &'e Evidence) -> Self {
        let asks_for_person = evidence.ledger.0.is_empty() && evidence.member_asks(Cue::AsksForPerson);
        Self { evidence, sources: LazyCell::new(Box::new(|| evidence.sources())), asks_for_person }
    }

    fn flaw_in(&self, text: &str) -> Option<Flaw> {
        let sentence = Sentence::new(text);
        if let Some(word) = self.unknown_person(&sentence) {
            return Some(Flaw::UnknownPerson(word.written.into()));
        }
        if window::is_question(text) {
            return None;
        }
        self.false_claim(&sentence)
            .or_else(|| self.has_unknown_figure(&sentence).then_some(Flaw::UnknownFact))
    }

    fn unknown_person<'s, 't>(&self, sentence: &'s Sentence<'t>) -> Option<&'s Word<'t>> {
        let handles = sentence.words.iter().filter(|word| is_handle(sentence, word));
        let offered = sentence.find(Cue::NamesMember).filter_map(|found| found.name);
        // With no search behind it, any new name in the answer to "is there anyone…" is made up.
        let unsought = sentence.words.iter().skip(1).filter(|word| {
            self.asks_for_person
                && word.is_capitalised()
                && word.written.chars().nth(1).is_some_and(char::is_lowercase)
        });
        let names = offered.chain(unsought).filter(|word| !sentence.is(word, Cue::NotAName));
        handles.chain(names).find(|word| !self.knows_name(sentence.plain(word)))
    }

    fn knows_name(&self, name: &str) -> bool {
        let name = name.trim_end_matches("'s");
        if name.chars().any(|c| c < '\u{370}' && c.is_alphabetic()) {
            return has_word(&self.sources, name);
        }
        // In another script a name is declined, or is the model's spelling of one that it has just looked up.
        let stem: String = name.chars().take(name.chars().count().saturating_sub(2).max(3)).collect();
        self.sources.contains(&stem) || !self.evidence.ledger.0.is_empty()
    }

    fn false_claim(&self, sentence: &Sentence<'_>) -> Option<Flaw> {
        let Evidence { ledger, on_record, asked, .. } = self.evidence;
        let (deed, _) = sentence.deeds().find(|(deed, span)| {
            let is_promise = matches!(deed, Deed::WillSend | Deed::OfferedIntroduction);
            let is_offer = sentence.find(Cue::Condition).any(|condition| condition.span.start < span.start)
                || (is_promise && sentence.has(Cue::Proviso));
            // The member's own news can be said back to them.
            let is_echo = || {
                let news = asked.unicode_sentences().filter(|text| !window::is_question(text));
                news.map(Sentence::new).any(|own| own.deeds().any(|(said, _)| said == *deed))
            };
            let is_at_stake = *deed != Deed::FoundNoOne || self.asks_for_person;
            is_at_stake && !is_offer && !ledger.has_done(*deed) && !on_record.contains(deed) && !is_echo()
        })?;
        Some(if deed == Deed::FoundNoOne { Flaw::NoSearch } else { Flaw::FalseClaim })
    }

    fn has_unknown_figure(&self, sentence: &Sentence<'_>) -> bool {
        let evidence = self.evidence;
        let speaks_of_records = (evidence.is_strict && !evidence.ledger.0.is_empty())
            || evidence.ledger.has_called(super::community_facts::TOOL)
            || sentence.has(Cue::CommunityTopic)
            || evidence.is_community_question_open();
        let is_unknown =
            |word: &Word<'_>| is_figure(sentence, word) && !has_word(&self.sources, sentence.plain(word));
        speaks_of_records && sentence.words.iter().any(is_unknown)
    }
}

/// Whether a word is marked as a handle, or has the shape of one that we gave out, as `ana-27` has.
fn is_handle(sentence: &Sentence<'_>, word: &Word<'_>) -> bool {
    let plain = sentence.plain(word).trim_end_matches("'s");
    let is_numbered = plain.rsplit_once('-').is_some_and(|(name, number)| {
        name.len() > 1
            && name.bytes().all(|byte| byte.is_ascii_lowercase())
            && number.len() > 1
            && number.bytes().all(|byte| byte.is_ascii_digit())
    });
    // Names such as `ISO-9001` are in capitals.
    let is_acronym = word.written.chars().filter(char::is_ascii_uppercase).count() > 1;
    (word.is_marked_as_handle && handles::is_well_formed(plain))
        || (is_numbered && !is_acronym && !sentence.is(word, Cue::NotAHandle))
}

/// Whether a word is the kind that an invented fact is made of: a number, a day, or something quoted.
fn is_figure(sentence: &Sentence<'_>, word: &Word<'_>) -> bool {
    word.is_quoted || word.written.contains(|c: char| c.is_ascii_digit()) || sentence.is(word, Cue::Calendar)
}
