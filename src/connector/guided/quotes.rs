//! Keeps a small model, which embroiders, to words that a member or a card really has.

use serde_json::Value;
use unicode_segmentation::UnicodeSegmentation;

use crate::community::terms;

/// Words count as the same if they start with this many of the same letters, which allows for endings.
const SHARED_LETTERS: usize = 4;
/// A change of person, as from "she has" to "do you have", may bring one word of its own.
const MAX_NEW_WORDS: usize = 1;
/// The request that leads up to the words, as in "could you please tell Ana that", is at most this long.
const MAX_LEAD_WORDS: usize = 8;
/// What stands between a request and its words, and what stands for a recipient, in English, Spanish and Russian.
const LINKS: [&str; 4] = ["that", "know", "que", "что"];
const PRONOUNS: [&str; 6] = ["him", "her", "them", "dile", "ему", "ей"];
const MAX_REASON_CHARS: usize = 120;
const MAX_REASONS: usize = 8;

/// Whether `text` says something, and nothing that is not in `asked`. A copy of the request, "tell Ana…" and all, does not count.
pub fn is_faithful(text: &str, asked: &str) -> bool {
    let given = topics(asked);
    let (kept, new): (Vec<_>, Vec<_>) = topics(text).into_iter().partition(|topic| given.contains(topic));
    let has_new_number = new.iter().any(|word| word.contains(|c: char| c.is_ascii_digit()));
    let first_word = |text: &str| text.unicode_words().next().map(str::to_lowercase);
    let is_copy = first_word(text) == first_word(asked);
    !kept.is_empty() && !is_copy && !has_new_number && new.len() <= MAX_NEW_WORDS
}

/// What follows "tell `person` that" or "put on my card:", exactly as it was typed. All of `asked` if it has no such start.
pub fn after_request<'a>(asked: &'a str, person: &str) -> &'a str {
    let is_among = |word: &str, list: &[&str]| list.contains(&word.to_lowercase().as_str());
    let is_name = |word: &str| person.unicode_words().any(|name| name.to_lowercase() == word.to_lowercase());
    let ends_request = |(at, word): (usize, &str)| {
        is_among(word, &PRONOUNS) || is_among(word, &LINKS) || asked[at + word.len()..].starts_with(": ")
    };
    let lead = || asked.unicode_word_indices().take(MAX_LEAD_WORDS);
    let Some(end) = lead().position(|(_, word)| is_name(word)).or_else(|| lead().position(ends_request))
    else {
        return asked;
    };
    let mut rest = asked.unicode_word_indices().skip(end + 1);
    rest.find(|(_, word)| !is_name(word) && !is_among(word, &LINKS)).map_or(asked, |(at, _)| &asked[at..])
}

/// The clauses and interests on a card that have to do with what is `sought`, or else its first clause.
pub fn reasons<'c>(card: &'c Value, sought: &str) -> Vec<&'c str> {
    let summary = card["summary"].as_str().unwrap_or_default();
    let clauses = summary.unicode_sentences().flat_map(|sentence| sentence.split([',', ';']));
    let interests = card["interests"].as_array().into_iter().flatten().filter_map(Value::as_str);
    // Strict providers refuse a quotation mark in a list of choices.
    let phrases = clauses
        .chain(interests)
        .map(|phrase| phrase.trim().trim_end_matches('.'))
        .filter(|phrase| (1..=MAX_REASON_CHARS).contains(&phrase.chars().count()) && !phrase.contains('"'));
    let wanted = topics(sought);
    let is_relevant = |phrase: &&str| topics(phrase).iter().any(|topic| wanted.contains(topic));
    let relevant = Vec::from_iter(phrases.clone().filter(is_relevant).take(MAX_REASONS));
    if relevant.is_empty() { phrases.take(1).collect() } else { relevant }
}

/// The start of each word that carries meaning.
fn topics(text: &str) -> Vec<String> {
    let words = terms::words(text).into_iter().filter(|word| !word.is_filler());
    words.map(|word| word.text.chars().take(SHARED_LETTERS).collect()).collect()
}
