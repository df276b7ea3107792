//! Tells what someone has from what they are looking for.

use std::collections::HashSet;

use super::lists::{Cue, LISTS};
use super::{Word, words};
use crate::community::Profile;

/// The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Offers = 0,
    Seeks = 1,
}

/// A card's text, sorted. A typed card has it all in its summary.
#[derive(Default)]
pub struct Sides {
    /// The summary, without what it seeks or denies.
    pub about: String,
    pub interests: String,
    pub seeks: String,
}

/// A query or a wish.
pub struct Request {
    /// Without filler and cues.
    pub words: Vec<Word>,
    /// `Seeks` for "who needs a designer?", but `Offers` for "I need a designer".
    pub side: Side,
    /// It speaks of its writer and asks for nothing, as both "I have a room to let" and "I have toothache" do.
    pub may_offer: bool,
}

impl Sides {
    pub fn of(card: &Profile) -> Self {
        let mut sides = Self { interests: card.interests.join(", "), ..Self::default() };
        sentences(&card.summary).for_each(|sentence| sides.sort(sentence));
        sides.add(Some(Side::Seeks), &card.looking_for);
        sides
    }

    pub fn text(&self, side: Side) -> String {
        match side {
            Side::Offers => join(&self.about, &self.interests),
            Side::Seeks => self.seeks.clone(),
        }
    }

    fn sort(&mut self, sentence: &str) {
        let words = words(sentence);
        let (mut side, mut from) = (Some(Side::Offers), 0);
        for (at, word) in words.iter().enumerate() {
            if word.span.start < from {
                continue;
            }
            let clause =
                sentence[from..word.span.start].rfind([',', '，', '、', '(', '—']).map(|comma| from + comma);
            if let Some(clause) = clause.filter(|_| side.is_none()) {
                (side, from) = (Some(Side::Offers), clause);
            }
            let Some((cue, length)) = cue_at(&words[at..]) else { continue };
            let (before, end) = (&sentence[from..word.span.start], words[at + length - 1].span.end);
            match cue {
                Cue::Seeking if side == Some(Side::Offers) && !follows(&words[..at], &LISTS.others) => {
                    self.add(side, before);
                    (side, from) = (Some(Side::Seeks), end);
                }
                Cue::Sought if ends_clause(&sentence[end..]) => {
                    let clause = clause.unwrap_or(from);
                    self.add(side, &sentence[from..clause]);
                    self.add(Some(Side::Seeks), &sentence[clause..word.span.start]);
                    from = end;
                }
                // Not in "someone I can run with".
                Cue::Offering if side != Some(Side::Offers) && opens_clause(before) => {
                    self.add(side, before);
                    (side, from) = (Some(Side::Offers), word.span.start);
                }
                Cue::Denying if side == Some(Side::Offers) => {
                    self.add(side, before);
                    (side, from) = (None, end);
                }
                _ => {}
            }
        }
        self.add(side, &sentence[from..]);
    }

    fn add(&mut self, side: Option<Side>, part: &str) {
        let text = match side {
            Some(Side::Offers) => &mut self.about,
            Some(Side::Seeks) => &mut self.seeks,
            None => return,
        };
        *text = join(text, part.trim_matches([' ', ',', ':', '，', '、']));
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
        let (mut request, mut at) = (Self { words: Vec::new(), side: Side::Offers, may_offer }, 0);
        while let Some(word) = all.get(at) {
            if let Some((Cue::Seeking, length)) = cue_at(&all[at..]) {
                // Not in "a designer who wants a side project", which is about designers.
                if request.words.is_empty()
                    && [&LISTS.others, &LISTS.who].iter().any(|list| follows(&all[..at], list))
                {
                    request.side = Side::Seeks;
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

/// A full stop inside `Node.js` ends nothing.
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

/// Japanese and Korean put endings after the verb.
fn ends_clause(after: &str) -> bool {
    !after.trim_start().starts_with(|c: char| c.is_alphanumeric() && !super::is_unspaced(c))
}

fn join(first: &str, second: &str) -> String {
    match (first, second) {
        ("", only) | (only, "") => only.into(),
        _ if first.ends_with(char::is_alphanumeric) => format!("{first}. {second}"),
        _ => format!("{first} {second}"),
    }
}
