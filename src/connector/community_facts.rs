//! Questions about the community itself. All that it has written down is its name, its purpose and the persona.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::{Value, json};
use unicode_segmentation::UnicodeSegmentation;

use crate::community::directory::{self, Person};
use crate::community::organisers;
use crate::config::Settings;
use crate::engine::window;
use crate::search::terms;
use crate::store::Db;

pub const TOOL: &str = "ask_about_community";
pub const NOT_ON_RECORD: &str = "not_on_record";
const YES: &str = "yes yeah sure sí да";
const MAX_SENTENCES: usize = 5;
const MAX_ORGANISERS: usize = 5;
/// Words of a question that could be answered by any sentence about the community, and by its purpose above all.
const GENERAL: [&str; 4] = ["community", "group", "club", "purpose"];
/// Words that a question and its answer use for the same thing.
const SYNONYMS: [&[&str]; 2] = [
    &["meetup", "meet", "meeting", "gather", "gathering", "event"],
    &["fee", "cost", "price", "dues", "subscription"],
];

/// What the organisers have written.
pub fn written(settings: &Settings) -> String {
    let texts = [&settings.community.purpose, &settings.persona.prompt].into_iter().flatten();
    Vec::from_iter(texts.map(String::as_str)).join("\n")
}

/// Whether what `answer` adds to `question` is mostly from `written`.
pub fn bears_out(written: &str, question: &str, answer: &str) -> bool {
    let (known, asked) = (topics(written), topics(question));
    let stated = answer.unicode_sentences().filter(|sentence| !window::is_question(sentence));
    let added = HashSet::<String>::from_iter(stated.flat_map(topics).filter(|topic| !asked.contains(topic)));
    if added.iter().all(|topic| topics(YES).contains(topic)) {
        return !answer.is_empty() && !asked.is_empty() && asked.is_subset(&known);
    }
    let shared = added.intersection(&known).count();
    shared > 0 && 2 * shared >= added.len()
}

/// The organisers' sentences that share a topic with `question`, or else whom to ask.
pub fn look_up(db: &Db, settings: &Settings, question: &str) -> Result<Value> {
    let (community, mut wanted) = (&settings.community, topics(question));
    let general = topics(&GENERAL.join(" "));
    let is_general = !wanted.is_empty() && wanted.is_subset(&general);
    wanted.retain(|topic| !general.contains(topic));
    let written = written(settings);
    let mut found: Vec<(usize, &str)> = written
        .unicode_sentences()
        .map(|sentence| (topics(sentence).intersection(&wanted).count(), sentence.trim()))
        // One word in common is chance, unless the question has few.
        .filter(|(shared, _)| *shared > 0 && 2 * shared >= wanted.len().min(4))
        .collect();
    found.sort_by_key(|(shared, _)| std::cmp::Reverse(*shared));
    let sentences = found.into_iter().map(|(_, sentence)| sentence).take(MAX_SENTENCES);
    let notes = Vec::from_iter(sentences.chain(community.purpose.as_deref().filter(|_| is_general)));
    if notes.is_empty() { not_on_record(db) } else { Ok(json!({ "status": "found", "notes": notes })) }
}

/// The result for a question that no record answers.
pub fn not_on_record(db: &Db) -> Result<Value> {
    let people = directory::people(db, organisers::all(db)?.into_iter().take(MAX_ORGANISERS))?;
    let people = Vec::from_iter(people.into_iter().map(|person| Person { card: None, ..person }));
    Ok(json!({ "status": NOT_ON_RECORD, "organisers": people }))
}

/// The stems that say what `text` is about, in English too where the glossaries have it.
fn topics(text: &str) -> HashSet<String> {
    // `Wi-Fi` is `wifi`.
    let words = terms::words(&terms::with_english(&text.replace('-', "")).0);
    let topic = |word: &terms::Word| {
        let stem = terms::stem(&word.text);
        let same = SYNONYMS.iter().find(|words| words.iter().any(|word| terms::stem(word) == stem));
        same.map_or(stem, |words| words[0].into())
    };
    words.iter().filter(|word| !word.is_filler()).map(topic).collect()
}
