//! The rules that one reply is held to, sentence by sentence.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::ledger::Deed;
use super::phrases::{Cue, Found, Sentence, Word};
use super::{Evidence, Flaw, has_word};
use crate::community::handles;
use crate::connector::community_facts;
use crate::engine::window;

/// Each phrase costs a pass over its sentence, so only so many of a kind are judged in one.
const MAX_PHRASES: usize = 16;

/// As in "That sounds like a busy day!"
const MAX_PLEASANTRY_WORDS: usize = 7;

/// One pass over a reply. It puts the sources together only if a word has to be looked up.
pub struct Check<'e> {
    evidence: &'e Evidence,
    reply: &'e str,
    /// In lower case, without and with the system prompt. The prompt names people, but its dates are no event's.
    facts: OnceCell<String>,
    names: OnceCell<String>,
    news: OnceCell<Vec<Deed>>,
    asks_for_details: OnceCell<bool>,
}

impl<'e> Check<'e> {
    pub fn new(evidence: &'e Evidence, reply: &'e str) -> Self {
        Self {
            evidence,
            reply,
            facts: OnceCell::new(),
            names: OnceCell::new(),
            news: OnceCell::new(),
            asks_for_details: OnceCell::new(),
        }
    }

    /// Why `text`, a sentence of the reply, may not be shown.
    pub fn flaw_in(&self, text: &str) -> Option<Flaw> {
        let sentence = Sentence::new(text);
        if let Some(word) = self.unknown_person(&sentence) {
            return Some(Flaw::UnknownPerson(word.written.into()));
        }
        match sentence.deeds().take(MAX_PHRASES).find(|(deed, span)| self.is_false(&sentence, *deed, span)) {
            Some((Deed::FoundNoOne, _)) => Some(Flaw::NoSearch),
            Some(_) => Some(Flaw::FalseClaim),
            None => (self.has_unknown_fact(&sentence) || self.is_hearsay(text)).then_some(Flaw::UnknownFact),
        }
    }

    fn unknown_person<'s, 't>(&self, sentence: &'s Sentence<'t>) -> Option<&'s Word<'t>> {
        let handles = sentence.words.iter().filter(|word| is_handle(sentence, word));
        // With no search behind it, whoever is put forward in answer to "is there anyone…" is made up.
        let put_forward = self.evidence.lacks_search().then(|| sentence.find(Cue::PutsForward));
        let offers = sentence.find(Cue::NamesMember).chain(put_forward.into_iter().flatten());
        let names = offers
            .take(MAX_PHRASES)
            .filter_map(|found| found.name)
            .filter(|word| is_personal_name(sentence, word));
        handles.chain(names).find(|word| !self.knows_name(sentence.plain(word)))
    }

    fn knows_name(&self, name: &str) -> bool {
        let sources =
            self.names.get_or_init(|| format!("{}\n{}", self.facts(), self.evidence.system.to_lowercase()));
        let name = name.trim_end_matches("'s");
        if name.chars().any(crate::text::is_latin) {
            return has_word(sources, name);
        }
        // In another script a name is declined, or is the model's spelling of one that it has just looked up.
        let stem: String = name.chars().take(name.chars().count().saturating_sub(2).max(3)).collect();
        sources.contains(&stem) || self.evidence.ledger.has_people()
    }

    /// Whether the words at `span` state a deed that the records do not have.
    fn is_false(&self, sentence: &Sentence<'_>, deed: Deed, span: &Range<usize>) -> bool {
        let Evidence { ledger, on_record, .. } = self.evidence;
        if ledger.has_done(deed) || on_record.contains(&deed) {
            return false;
        }
        let before = |found: &Found<'_, '_>| found.span.start < span.start;
        // Spans include the space on each side, so neighbours share one.
        let is_denied = sentence.find(Cue::Negation).any(|found| {
            found.span.end == span.start + 1 && sentence.is_one_clause(found.span.start..span.start)
        });
        let is_promise = matches!(deed, Deed::WillSend | Deed::OfferedIntroduction);
        let is_own_deed =
            !is_promise && sentence.find(Cue::OwnDeed).any(|found| span.contains(&found.span.start));
        // "After checking, I've sent it" has a condition's word, but in another clause.
        let is_conditional = sentence.find(Cue::Condition).any(|found| {
            before(&found) && (!is_own_deed || sentence.is_one_clause(found.span.start..span.start))
        });
        let is_offer = || is_promise && (self.asks_for_details() || sentence.has(Cue::Proviso));
        let awaits_tap =
            || deed == Deed::Sent && ledger.has_done(Deed::WillSend) && sentence.has(Cue::Approval);
        let is_echo = || !is_own_deed && deed != Deed::FoundNoOne && self.news().contains(&deed);
        let is_at_stake = deed != Deed::FoundNoOne || self.evidence.lacks_search();
        is_at_stake
            && !(is_denied
                || is_conditional
                || sentence.is_asked(span)
                || is_offer()
                || awaits_tap()
                || is_echo())
    }

    fn has_unknown_fact(&self, sentence: &Sentence<'_>) -> bool {
        let evidence = self.evidence;
        let speaks_of_records = (evidence.is_strict && !evidence.ledger.0.is_empty())
            || evidence.ledger.has_called(community_facts::TOOL)
            || evidence.asks_about_community
            || sentence.has(Cue::CommunityTopic);
        let is_unknown =
            |word: &Word<'_>| is_figure(sentence, word) && !has_word(self.facts(), sentence.plain(word));
        speaks_of_records && sentence.words.iter().any(is_unknown)
    }

    /// Whether a sentence of a small model's small talk does more than be polite or ask something. It has been
    /// told nothing of the community, so whatever it says of that, or of itself, is made up.
    pub fn is_hearsay(&self, text: &str) -> bool {
        let Evidence { is_strict, ledger, asks_about_community, .. } = self.evidence;
        if !is_strict || !ledger.0.is_empty() || *asks_about_community {
            return false;
        }
        let sentence = Sentence::new(text);
        sentence.has(Cue::SpeaksForCommunity)
            || (sentence.words.len() > MAX_PLEASANTRY_WORDS && !window::is_question(text))
    }

    /// Whether the reply asks the member what to do, which makes its promises offers.
    fn asks_for_details(&self) -> bool {
        *self.asks_for_details.get_or_init(|| {
            let mut questions = self.reply.unicode_sentences().filter(|text| window::is_question(text));
            questions.any(|text| Sentence::new(text).has(Cue::AsksForDetails))
        })
    }

    /// The deeds that the member has told of, which can be said back to them.
    fn news(&self) -> &[Deed] {
        self.news.get_or_init(|| {
            let told = self.evidence.asked.unicode_sentences().filter(|text| !window::is_question(text));
            let deeds =
                told.flat_map(|text| Vec::from_iter(Sentence::new(text).deeds().map(|(deed, _)| deed)));
            BTreeSet::from_iter(deeds).into_iter().collect()
        })
    }

    fn facts(&self) -> &str {
        self.facts.get_or_init(|| {
            let Evidence { ledger, asked, history, .. } = self.evidence;
            let results = ledger.0.iter().map(|entry| crate::text::json_as_lines(&entry.result));
            let texts = history.iter().map(|text| text.replace("\\n", " "));
            let all = texts.chain(results).chain([asked.to_string(), self.evidence.written()]);
            Vec::from_iter(all).join("\n").to_lowercase().replace('’', "'")
        })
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
    (word.is_marked_as_handle && handles::is_well_formed(plain))
        || (is_numbered && !word.is_acronym() && !sentence.is(word, Cue::NotAHandle))
}

/// Whether a name could be a person's, as those in "the Samaritans", "HMRC" and "Spanish speakers" cannot.
fn is_personal_name(sentence: &Sentence<'_>, word: &Word<'_>) -> bool {
    let is_part = |found: Found<'_, '_>| found.name.is_some_and(|name| std::ptr::eq(name, word));
    !word.is_acronym() && !sentence.find(Cue::NamesThing).any(is_part)
}

/// Whether a word is the kind that an invented fact is made of: a number, a day, or something quoted.
fn is_figure(sentence: &Sentence<'_>, word: &Word<'_>) -> bool {
    word.is_quoted || word.written.contains(|c: char| c.is_ascii_digit()) || sentence.is(word, Cue::Calendar)
}
