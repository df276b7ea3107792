//! Finds the phrases of `assets/claims.toml` in a sentence.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::Regex;
use serde::Deserialize;

use super::ledger::Deed;
use crate::assets;
use crate::engine::window;

/// What a list of phrases tells about a sentence. The file says what each is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cue {
    Negation,
    OwnDeed,
    Condition,
    Proviso,
    Approval,
    AsksForDetails,
    AsksAboutPast,
    Thanks,
    AsksForPerson,
    Asks,
    AsksAboutCommunity,
    AboutOwn,
    CommunityTopic,
    SpeaksForCommunity,
    AdmitsIgnorance,
    Guess,
    Calendar,
    NamesMember,
    PutsForward,
    NamesThing,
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
        let anchored = |phrase: &String| {
            let (start, rest) = phrase.strip_prefix('^').map_or(("", &**phrase), |rest| ("^", rest));
            let (rest, end) = rest.strip_suffix('$').map_or((rest, ""), |rest| (rest, "$"));
            format!("{start} ({rest}) {end}")
        };
        let either = Vec::from_iter(phrases.iter().map(anchored)).join("|");
        let expanded = shorthand.iter().fold(either, |text, (name, value)| text.replace(name, value));
        // Only a name is captured.
        let source = expanded.replace('(', "(?:").replace("NAME", "([^ ]+)");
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
    is_code: bool,
    /// How many commas, colons and dashes come before it.
    clause: usize,
    /// Where it stands in the sentence's plain form.
    span: Range<usize>,
}

impl Word<'_> {
    /// Whether it has several capitals, as `ISO-9001` has.
    pub fn is_acronym(&self) -> bool {
        self.written.chars().filter(char::is_ascii_uppercase).count() > 2
    }
}

/// A sentence, ready to be searched.
pub struct Sentence<'t> {
    pub words: Vec<Word<'t>>,
    /// Its words in lower case, with a space on each side of each.
    plain: String,
    /// Where its question starts in `plain`, if it ends in one.
    question: Option<usize>,
}

/// Where a phrase was found, and the word that stands for its NAME.
pub struct Found<'s, 't> {
    pub span: Range<usize>,
    pub name: Option<&'s Word<'t>>,
}

impl<'t> Sentence<'t> {
    pub fn new(text: &'t str) -> Self {
        let is_joiner = |c: char| matches!(c, '\'' | '’' | '-' | '_');
        let (mut words, mut plain) = (Vec::<Word<'t>>::new(), String::from(" "));
        let (mut clause, mut read) = (0, 0);
        for piece in text.split(|c: char| !c.is_alphanumeric() && !is_joiner(c)) {
            let written = piece.trim_matches(is_joiner);
            if written.is_empty() {
                continue;
            }
            let (at, start) = (written.as_ptr().addr() - text.as_ptr().addr(), plain.len());
            plain.extend(
                written.chars().flat_map(char::to_lowercase).map(|c| if c == '’' { '\'' } else { c }),
            );
            let (before, gap) = (&text[..at], &text[read..at]);
            clause += usize::from(gap.contains([',', ';', ':', '—', '–', '-', '¿']));
            read = at + written.len();
            words.push(Word {
                written,
                is_quoted: before.ends_with(['`', '"', '“', '«', '\'', '‘', '*']),
                is_marked_as_handle: before
                    .strip_suffix('@')
                    .is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
                    || before.ends_with("(`")
                    || before.ends_with("· `"),
                is_code: before.ends_with('`'),
                clause,
                span: start..plain.len(),
            });
            plain.push(' ');
        }
        let last_clause = words.iter().find(|word| word.clause == clause).map(|word| word.span.start);
        Self { question: last_clause.filter(|_| window::is_question(text)), words, plain }
    }

    /// A word in lower case.
    pub fn plain(&self, word: &Word<'_>) -> &str {
        &self.plain[word.span.clone()]
    }

    /// Whether no comma, colon or dash stands between the phrases that start at the two ends of `between`.
    pub fn is_one_clause(&self, between: Range<usize>) -> bool {
        let clause = |at: usize| self.words.iter().find(|word| word.span.start > at).map(|word| word.clause);
        clause(between.start) == clause(between.end)
    }

    /// Whether the phrase at `span` is part of a question, and not just followed by one.
    pub fn is_asked(&self, span: &Range<usize>) -> bool {
        self.question.is_some_and(|start| span.start + 1 >= start)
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

    fn could_be_name(&self, word: &Word<'_>) -> bool {
        (word.is_code || word.written.starts_with(char::is_uppercase)) && !self.is(word, Cue::NotAName)
    }

    fn matches(&self, pattern: &'static Pattern) -> impl Iterator<Item = Found<'_, 't>> {
        pattern.regex().captures_iter(&self.plain).filter_map(|captures| {
            let name = captures.iter().skip(1).flatten().next().and_then(|name| {
                let at = self.words.binary_search_by_key(&name.start(), |word| word.span.start).ok()?;
                Some(&self.words[at])
            });
            name.is_none_or(|word| self.could_be_name(word))
                .then(|| Found { span: captures.get_match().range(), name })
        })
    }
}
