//! Tells what someone has from what they are looking for.

use std::collections::HashSet;

use super::lists::{Cue, LISTS};
use super::spelling::is_unspaced;
use super::tokens::{Word, words};

/// Whether a text tells what its writer has, or what they want. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stance {
    Offers = 0,
    Seeks = 1,
}

/// A text, sorted by stance. What it denies ("not a designer") is in neither part.
#[derive(Default)]
pub struct Stances {
    pub offers: String,
    pub seeks: String,
}

/// What someone asks search for.
pub struct Request {
    /// Without filler and cues.
    pub words: Vec<Word>,
    /// The stance of the text that is wanted: `Seeks` for "who needs a designer?", but `Offers` for "I need a designer".
    pub stance: Stance,
    /// It speaks of its writer and asks for nothing, as both "I have a room to let" and "I have toothache" do.
    pub may_offer: bool,
}

impl Stances {
    pub fn of(text: &str) -> Self {
        let mut sorted = Self::default();
        sentences(text).for_each(|sentence| sorted.sort(sentence));
        sorted
    }

    /// Appends text whose stance is known.
    pub fn add(&mut self, stance: Stance, part: &str) {
        let text = match stance {
            Stance::Offers => &mut self.offers,
            Stance::Seeks => &mut self.seeks,
        };
        *text = join_sentences(text, part.trim_matches([' ', ',', ':', '，', '、']));
    }

    /// Splits a sentence at its cues, such as "looking for". It starts as an offer, and has no stance within a denial.
    fn sort(&mut self, sentence: &str) {
        let words = words(sentence);
        let (mut stance, mut from) = (Some(Stance::Offers), 0);
        for (at, word) in words.iter().enumerate() {
            if word.span.start < from {
                continue;
            }
            let clause =
                sentence[from..word.span.start].rfind([',', '，', '、', '(', '—']).map(|comma| from + comma);
            if let Some(clause) = clause.filter(|_| stance.is_none()) {
                (stance, from) = (Some(Stance::Offers), clause);
            }
            let Some((cue, length)) = cue_at(&words[at..]) else { continue };
            let (before, end) = (&sentence[from..word.span.start], words[at + length - 1].span.end);
            match cue {
                Cue::Seeking if stance == Some(Stance::Offers) && !follows(&words[..at], &LISTS.others) => {
                    self.add_unless_denied(stance, before);
                    (stance, from) = (Some(Stance::Seeks), end);
                }
                Cue::Sought if ends_clause(&sentence[end..]) => {
                    let clause = clause.unwrap_or(from);
                    self.add_unless_denied(stance, &sentence[from..clause]);
                    self.add(Stance::Seeks, &sentence[clause..word.span.start]);
                    from = end;
                }
                // Not in "someone I can run with".
                Cue::Offering if stance != Some(Stance::Offers) && opens_clause(before) => {
                    self.add_unless_denied(stance, before);
                    (stance, from) = (Some(Stance::Offers), word.span.start);
                }
                Cue::Denying if stance == Some(Stance::Offers) => {
                    self.add_unless_denied(stance, before);
                    (stance, from) = (None, end);
                }
                _ => {}
            }
        }
        self.add_unless_denied(stance, &sentence[from..]);
    }

    fn add_unless_denied(&mut self, stance: Option<Stance>, part: &str) {
        if let Some(stance) = stance {
            self.add(stance, part);
        }
    }
}

impl Request {
    pub fn of(text: &str) -> Self {
        let all = words(text);
        let cues = || {
            (0..all.len())
                .filter_map(|at| cue_at(&all[at..]).map(|(cue, length)| (cue, all.get(at + length))))
        };
        let is_denied = |next: Option<&Word>| {
            next.is_some_and(|next| matches!(&*next.text, "t" | "not" | "never" | "no"))
        };
        let may_offer = cues().any(|(cue, next)| cue == Cue::Offering && !is_denied(next))
            && cues().all(|(cue, _)| cue != Cue::Seeking)
            && !text.contains(['?', '？']);
        let (mut request, mut at) = (Self { words: Vec::new(), stance: Stance::Offers, may_offer }, 0);
        while let Some(word) = all.get(at) {
            if let Some((Cue::Seeking, length)) = cue_at(&all[at..]) {
                // Not in "a designer who wants a side project", which is about designers.
                if request.words.is_empty()
                    && [&LISTS.others, &LISTS.who].iter().any(|list| follows(&all[..at], list))
                {
                    request.stance = Stance::Seeks;
                }
                at += length;
                continue;
            }
            request.words.extend((!word.is_filler()).then(|| word.clone()));
            at += 1;
        }
        // One word alone is meant, be it `IT` or a name like Will.
        if all.len() == 1 {
            request.words = all;
        }
        request
    }

    /// False for filler alone, and for a hand dragged over the keys: a model finds a meaning in anything.
    pub fn has_meaning(&self) -> bool {
        let is_noise = |word: &Word| {
            let letters = word.text.as_bytes();
            let is_consonant = |letter: &u8| letter.is_ascii() && !b"aeiouy".contains(letter);
            let has_run = |length| letters.windows(length).any(|run| run.iter().all(is_consonant));
            has_run(6)
                || has_run(letters.len().max(5))
                || letters.windows(4).any(|run| run.iter().all(|letter| *letter == run[0]))
        };
        !self.words.iter().all(is_noise)
    }
}

/// The sentences of `text`. A full stop ends one only before a space, so `Node.js` stays whole.
pub fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(['!', '?', ';', '|', '\n', '。', '！', '？', '；'])
        .flat_map(|part| part.split_inclusive(". "))
}

/// The longest cue that `words` start with, and its length.
fn cue_at(words: &[Word]) -> Option<(Cue, usize)> {
    let phrases = LISTS.cues.get(&words.first()?.text)?.iter();
    phrases
        .filter(|(phrase, _)| phrase.iter().eq(words.iter().take(phrase.len()).map(|word| &word.text)))
        .map(|(phrase, cue)| (*cue, phrase.len()))
        .max_by_key(|(_, length)| *length)
}

/// Whether one of `subjects` is who does what comes after these words: "anyone here", or "I coach people".
fn follows(before: &[Word], subjects: &HashSet<String>) -> bool {
    let mut lead = before.iter().rev().take(3).take_while(|word| word.is_filler() && word.text != "i");
    lead.any(|word| subjects.contains(&word.text))
}

fn opens_clause(before: &str) -> bool {
    let before = before.trim_end();
    before.ends_with([',', '-', '—', '(']) || before.ends_with(" and") || before.ends_with(" but")
}

/// Whether a cue that is followed by `after` ends its clause. Text without spaces does not count as more of the
/// clause, because Japanese and Korean put endings after the verb.
fn ends_clause(after: &str) -> bool {
    !after.trim_start().starts_with(|c: char| c.is_alphanumeric() && !is_unspaced(c))
}

/// One text after the other, with a full stop between them if the first ends in no punctuation.
pub fn join_sentences(first: &str, second: &str) -> String {
    match (first, second) {
        ("", only) | (only, "") => only.into(),
        _ if first.ends_with(char::is_alphanumeric) => format!("{first}. {second}"),
        _ => format!("{first} {second}"),
    }
}
