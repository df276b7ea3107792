//! Keeps a small model, which embroiders, to words that a member or a card really has.

use std::cmp::Reverse;

use serde_json::Value;
use unicode_segmentation::UnicodeSegmentation;

use crate::search::terms;

/// Words count as the same if they start with this many of the same letters, which allows for endings.
const SHARED_LETTERS: usize = 4;
/// A change of person, as from "she has" to "do you have", may bring one word of its own.
const MAX_NEW_WORDS: usize = 1;
/// The request that leads up to the words, as in "could you please tell Ana that", is at most this long.
const MAX_LEAD_WORDS: usize = 8;
/// A request starts with one of its first few words.
const MAX_COURTESY_WORDS: usize = 4;
/// In English, Spanish and Russian: what starts a request, what stands between it and its words, and what stands for a recipient.
const VERBS: [&str; 18] = [
    "tell",
    "let",
    "message",
    "for",
    "add",
    "put",
    "change",
    "dile",
    "avísale",
    "escríbele",
    "pon",
    "añade",
    "cambia",
    "передай",
    "скажи",
    "напиши",
    "добавь",
    "измени",
];
pub const LINKS: [&str; 6] = ["that", "know", "que", "q", "de", "что"];
pub const PRONOUNS: [&str; 5] = ["him", "her", "them", "ему", "ей"];

/// Whether `text` says something, and nothing that is not in `asked`. A copy of the request, "tell Ana…" and all, does not count.
pub fn is_faithful(text: &str, asked: &str) -> bool {
    let given = topics(asked);
    let (kept, new): (Vec<_>, Vec<_>) = topics(text).into_iter().partition(|topic| given.contains(topic));
    let has_new_number = new.iter().any(|word| word.contains(|c: char| c.is_ascii_digit()));
    let first_word = |text: &str| text.unicode_words().next().map(str::to_lowercase);
    let is_copy = [asked, without_interjection(asked)].map(first_word).contains(&first_word(text));
    !kept.is_empty() && !is_copy && !has_new_number && new.len() <= MAX_NEW_WORDS
}

/// What follows "tell `person` that" or "put on my card:", exactly as it was typed. All of `asked` if it has no such start.
pub fn after_request<'a>(asked: &'a str, person: &str) -> &'a str {
    let asked = without_interjection(asked);
    let is_among = |word: &str, list: &[&str]| list.contains(&word.to_lowercase().as_str());
    let is_name = |word: &str| person.unicode_words().any(|name| name.to_lowercase() == word.to_lowercase());
    let ends_request = |(at, word): (usize, &str)| {
        is_among(word, &PRONOUNS) || is_among(word, &LINKS) || asked[at + word.len()..].starts_with(": ")
    };
    let start = asked.split([',', '.']).next().unwrap_or_default().unicode_words();
    if !start.take(MAX_COURTESY_WORDS).any(|word| is_among(word, &VERBS)) {
        return asked;
    }
    let lead = || asked.unicode_word_indices().take(MAX_LEAD_WORDS);
    let Some(end) = lead().position(|(_, word)| is_name(word)).or_else(|| lead().position(ends_request))
    else {
        return asked;
    };
    let mut rest = asked.unicode_word_indices().skip(end + 1);
    rest.find(|(_, word)| !is_name(word) && !is_among(word, &LINKS)).map_or(asked, |(at, _)| &asked[at..])
}

/// `asked` without a first sentence such as "oh nice.", if a request follows that.
fn without_interjection(asked: &str) -> &str {
    let starts_request = |rest: &str| {
        rest.unicode_words().next().is_some_and(|word| VERBS.contains(&word.to_lowercase().as_str()))
    };
    let split = asked
        .split_once(['.', '!'])
        .filter(|(first, rest)| first.unicode_words().count() < MAX_COURTESY_WORDS && starts_request(rest));
    split.map_or(asked, |(_, rest)| rest.trim_start())
}

/// The sentence or interest on a card that has most to do with what is `sought`, if any shares `min_shared` words. A part
/// of a sentence would not do: it may follow "I don't do".
pub fn reason<'c>(card: &'c Value, sought: &str, min_shared: usize) -> Option<&'c str> {
    // Unicode's rules would end a sentence in the middle of "C# and .NET".
    let sentences = card["summary"].as_str().unwrap_or_default().lines().flat_map(|line| line.split(". "));
    let interests = card["interests"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let wanted = topics(&terms::with_english(sought).0);
    let shared = |phrase: &str| {
        topics(&terms::with_english(phrase).0).iter().filter(|topic| wanted.contains(topic)).count()
    };
    let scored =
        sentences.chain(interests).map(|phrase| (shared(phrase), phrase.trim().trim_end_matches('.')));
    scored
        .filter(|(shared, _)| *shared >= min_shared)
        .min_by_key(|(shared, _)| Reverse(*shared))
        .map(|(_, phrase)| phrase)
}

/// The start of each word that carries meaning.
fn topics(text: &str) -> Vec<String> {
    let words = terms::words(text).into_iter().filter(|word| !word.is_filler());
    words.map(|word| word.text.chars().take(SHARED_LETTERS).collect()).collect()
}
