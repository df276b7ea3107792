//! Finds the phrases of `assets/claims.toml` in a sentence.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::Regex;
use serde::Deserialize;

use super::ledger::Deed;
use crate::assets;

/// What a list of phrases tells about a sentence. The file says what each is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cue {
    Condition,
    Proviso,
    AsksAboutPast,
    AsksForPerson,
    AsksAboutCommunity,
    CommunityTopic,
    AdmitsIgnorance,
    Calendar,
    NamesMember,
    NotAName,
    NotAHandle,
}

#[derive(Deserialize)]
struct File {
    shorthand: BTreeMap<String, String>,
    phrases: BTreeMap<Cue, Vec<String>>,
    deeds: BTreeMap<Deed, Vec<String>>,
}

struct Lists {
    cues: BTreeMap<Cue, Pattern>,
    deeds: Vec<(Deed, Pattern)>,
    /// All the deeds in one. Most sentences claim none, and then need no other look.
    any_deed: Pattern,
}

/// Compiled when first used, since most are needed only for a suspect sentence.
struct Pattern {
    source: String,
    compiled: OnceLock<Regex>,
}

static LISTS: LazyLock<Lists> = LazyLock::new(|| {
    let File { shorthand, phrases, deeds } =
        toml::from_str(&assets::file("claims.toml")).expect("the embedded phrases are valid");
    let mut shorthand = Vec::from_iter(shorthand);
    // `THEM` has `HE` in it.
    shorthand.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
    let pattern = |phrases: &[String]| {
        let expanded =
            shorthand.iter().fold(phrases.join("|"), |text, (name, value)| text.replace(name, value));
        // Only a name is captured.
        let source = format!(" (?:{}) ", expanded.replace('(', "(?:").replace("NAME", "([^ ]+)"));
        Pattern { source, compiled: OnceLock::new() }
    };
    Lists {
        any_deed: pattern(&Vec::from_iter(deeds.values().flatten().cloned())),
        cues: phrases.iter().map(|(cue, phrases)| (*cue, pattern(phrases))).collect(),
        deeds: deeds.iter().map(|(deed, phrases)| (*deed, pattern(phrases))).collect(),
    }
});

impl Pattern {
    fn regex(&self) -> &Regex {
        self.compiled.get_or_init(|| Regex::new(&self.source).expect("the embedded phrases are valid"))
    }
}

pub struct Word<'t> {
    pub written: &'t str,
    /// It opens a quotation, a code span or bold text.
    pub is_quoted: bool,
    /// It stands where a handle would: after an `@`, or as code in brackets or after a dot, as on a card.
    pub is_marked_as_handle: bool,
    /// Where it stands in the sentence's plain form.
    span: Range<usize>,
}

impl Word<'_> {
    pub fn is_capitalised(&self) -> bool {
        self.written.starts_with(char::is_uppercase)
    }
}

/// A sentence, ready to be searched.
pub struct Sentence<'t> {
    pub words: Vec<Word<'t>>,
    /// Its words in lower case, with a space on each side of each.
    plain: String,
}

/// Where a phrase was found, and the word that stands for its NAME.
pub struct Found<'s, 't> {
    pub span: Range<usize>,
    pub name: Option<&'s Word<'t>>,
}

impl<'t> Sentence<'t> {
    pub fn new(text: &'t str) -> Self {
        let is_joiner = |c: char| matches!(c, '\'' | '’' | '-' | '_');
        let (mut words, mut plain) = (Vec::new(), String::from(" "));
        for piece in text.split(|c: char| !c.is_alphanumeric() && !is_joiner(c)) {
            let written = piece.trim_matches(is_joiner);
            if written.is_empty() {
                continue;
            }
            let (at, start) = (written.as_ptr().addr() - text.as_ptr().addr(), plain.len());
            plain.extend(
                written.chars().flat_map(char::to_lowercase).map(|c| if c == '’' { '\'' } else { c }),
            );
            let before = &text[..at];
            words.push(Word {
                written,
                is_quoted: before.ends_with(['`', '"', '“', '«', '\'', '‘', '*']),
                is_marked_as_handle: [" @", "(@", "`@", "(`", "· `"]
                    .iter()
                    .any(|mark| before.ends_with(mark)),
                span: start..plain.len(),
            });
            plain.push(' ');
        }
        Self { words, plain }
    }

    /// A word in lower case.
    pub fn plain(&self, word: &Word<'_>) -> &str {
        &self.plain[word.span.clone()]
    }

    pub fn has(&self, cue: Cue) -> bool {
        self.find(cue).next().is_some()
    }

    pub fn find(&self, cue: Cue) -> impl Iterator<Item = Found<'_, 't>> {
        self.matches(&LISTS.cues[&cue])
    }

    /// Whether `word` by itself is one of the cue's phrases.
    pub fn is(&self, word: &Word<'_>, cue: Cue) -> bool {
        LISTS.cues[&cue].regex().is_match(&self.plain[word.span.start - 1..=word.span.end])
    }

    /// The deeds that it speaks of as done or promised, with where it does.
    pub fn deeds(&self) -> impl Iterator<Item = (Deed, Range<usize>)> {
        let has_any = LISTS.any_deed.regex().is_match(&self.plain);
        let deeds = LISTS.deeds.iter().filter(move |_| has_any);
        deeds.flat_map(|(deed, pattern)| self.matches(pattern).map(|found| (*deed, found.span)))
    }

    fn matches(&self, pattern: &'static Pattern) -> impl Iterator<Item = Found<'_, 't>> {
        pattern.regex().captures_iter(&self.plain).filter_map(|captures| {
            let name = captures.iter().skip(1).flatten().next().and_then(|name| {
                let at = self.words.binary_search_by_key(&name.start(), |word| word.span.start).ok()?;
                Some(&self.words[at])
            });
            name.is_none_or(Word::is_capitalised).then(|| Found { span: captures.get_match().range(), name })
        })
    }
}
