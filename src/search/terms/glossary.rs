//! The English for other languages' words, from `assets/search/languages`. It lets one language find another.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::lists::LISTS;
use super::spelling::{fold, is_russian, is_unspaced, stem_by_rule};
use super::stances::sentences;
use super::table::{self, Table};
use super::tokens::{Word, words};
use crate::assets;

/// The longest entry in a script without spaces.
const MAX_ENTRY_CHARS: usize = 16;

static ENGLISH: LazyLock<Table> = LazyLock::new(|| {
    let lines =
        assets::under("search/languages/").flat_map(|name| table::lines(&format!("languages/{name}")));
    let row = |line: String| {
        let (english, foreign) = table::halves(&line);
        (foreign.split(' ').map(|word| key(fold(word))).collect(), english.into())
    };
    lines.map(row).collect()
});

/// The English for what `text` says in other languages, each once.
pub fn in_english(text: &str) -> Vec<&'static str> {
    let mut found = Vec::new();
    for word in sentences(text).flat_map(maybe_foreign) {
        let word = key(word.text);
        // Plurals in `s` are not listed. Without its `s`, a short English word can be a foreign one: `boxes`.
        let singular = word.strip_suffix('s').filter(|singular| singular.len() > 4);
        found.extend(english(&word).or_else(|| english(singular?)));
    }
    for mut run in text.split(|c| !is_unspaced(c)) {
        while let Some(first) = run.chars().next() {
            let ends = run.char_indices().take(MAX_ENTRY_CHARS).map(|(at, c)| at + c.len_utf8());
            let longest = ends.filter_map(|end| Some((end, english(&fold(&run[..end]))?))).last();
            found.extend(longest.map(|(_, english)| english));
            run = &run[longest.map_or(first.len_utf8(), |(end, _)| end)..];
        }
    }
    let mut seen = HashSet::new();
    found.retain(|english| seen.insert(*english));
    found
}

/// `text` with its [`in_english`] before it, and that English alone.
pub fn with_english(text: &str) -> (String, Vec<&'static str>) {
    let english = in_english(text);
    (if english.is_empty() { text.into() } else { format!("{}. {text}", english.join(", ")) }, english)
}

/// The words of a sentence that are worth looking up. If it is plainly English, its ASCII words are not: there
/// `Barca` is a football club, not the Spanish for a boat.
fn maybe_foreign(sentence: &str) -> Vec<Word> {
    let mut words = words(sentence);
    let is_english = words.iter().any(|word| LISTS.english.contains(&word.text));
    words.retain(|word| {
        !(word.is_filler() || word.text.starts_with(is_unspaced) || (is_english && word.text.is_ascii()))
    });
    words
}

fn english(key: &str) -> Option<&'static str> {
    ENGLISH.get(key).next()
}

/// The form under which a word is listed. Only Russian is stemmed, since only it can be told by its script.
fn key(word: String) -> String {
    if is_russian(&word) { stem_by_rule(&word) } else { word }
}
