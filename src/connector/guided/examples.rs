//! Finds the actions that a message most resembles, among the examples in `assets/examples`.
//!
//! This is nearest-neighbour classification: texts are compared by the cosine of their words, word
//! pairs and letter sequences, each weighted by its rarity. A 3B model that chooses among all the
//! actions is wrong about one message in five. The examples settle most, and leave it the close calls.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

use serde::Deserialize;

use super::actions::Action;
use crate::assets;
use crate::search::terms;

/// How an example writes a member's name.
pub const NAME: &str = "{name}";
/// An action's score is the mean likeness of this many of its examples.
const NEIGHBOURS: usize = 10;
/// A message that is like nothing scores less than this for every action.
const MIN_SCORE: f32 = 0.07;
/// An action stays in the running within this of the best score.
const MARGIN: f32 = 0.02;
const MAX_CANDIDATES: usize = 4;
const EXAMPLES_SHOWN: usize = 2;
/// The examples say nothing of a message with no more than this share of their words: it is in another language.
const FOREIGN_SHARE: f32 = 0.5;
/// A request is made early or late in a message, and a long paste has no more to tell.
const MAX_WORDS: usize = 200;

/// What the Connector has just said, which decides what "yes please" means.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Situation {
    Any,
    AfterAMatch,
    AfterNoMatch,
}

/// An action that a message may ask for, with its examples that are most like the message.
pub struct Candidate {
    pub action: &'static Action,
    pub examples: Vec<&'static str>,
}

struct Example {
    situation: Situation,
    action: &'static Action,
    text: String,
    /// The length of its vector.
    norm: f32,
}

struct Index {
    examples: Vec<Example>,
    /// Each feature of each example, with that example's position, in order.
    postings: Vec<(u32, u32)>,
}

static INDEX: LazyLock<Index> = LazyLock::new(Index::build);

/// The likeliest of the `possible` actions, best first. `None` if the examples cannot tell.
pub fn shortlist(
    message: &str,
    situation: Situation,
    possible: &[&'static Action],
) -> Option<Vec<Candidate>> {
    let index = &*INDEX;
    let words = words(message);
    let known = words.iter().filter(|word| !index.having(feature(word)).is_empty()).count();
    if known as f32 <= FOREIGN_SHARE * words.len() as f32 {
        return None;
    }
    let mut nearest = Vec::from_iter(index.likeness(message).into_iter().zip(&index.examples));
    nearest.retain(|(_, example)| [Situation::Any, situation].contains(&example.situation));
    nearest.sort_by(|one, other| other.0.total_cmp(&one.0));

    let score = |action: &&'static Action| {
        let own = nearest.iter().filter(|(_, example)| example.action.name == action.name).take(NEIGHBOURS);
        let examples = own.clone().take(EXAMPLES_SHOWN).map(|(_, example)| example.text.as_str()).collect();
        (own.map(|(likeness, _)| likeness).sum::<f32>() / NEIGHBOURS as f32, Candidate { action, examples })
    };
    let mut scored = Vec::from_iter(possible.iter().map(score));
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    let least = scored.first().filter(|(best, _)| *best >= MIN_SCORE)?.0 - MARGIN;
    let close = scored.into_iter().take_while(|(score, _)| *score >= least).take(MAX_CANDIDATES);
    Some(close.map(|(_, candidate)| candidate).collect())
}

impl Index {
    fn build() -> Self {
        type File = BTreeMap<Situation, BTreeMap<String, Vec<String>>>;
        let mut index = Self { examples: Vec::new(), postings: Vec::new() };
        for name in assets::under("examples/") {
            let file: File = toml::from_str(&assets::file(&format!("examples/{name}")))
                .expect("the embedded examples are valid");
            for (situation, actions) in file {
                for (action, texts) in actions {
                    let action = Action::named(&action).expect("each example is of a known action");
                    texts
                        .into_iter()
                        .for_each(|text| index.add(Example { situation, action, text, norm: 0.0 }));
                }
            }
        }
        index.postings.sort_unstable();
        index.postings.shrink_to_fit();
        let mut squares = vec![0.0; index.examples.len()];
        for postings in index.postings.chunk_by(|one, other| one.0 == other.0) {
            index.add_weight(postings, &mut squares);
        }
        index.examples.iter_mut().zip(squares).for_each(|(example, sum)| example.norm = sum.sqrt());
        index
    }

    fn add(&mut self, example: Example) {
        let position = self.examples.len() as u32;
        self.postings.extend(features(&example.text).into_iter().map(|feature| (feature, position)));
        self.examples.push(example);
    }

    /// The postings of one feature.
    fn having(&self, feature: u32) -> &[(u32, u32)] {
        let rest = &self.postings[self.postings.partition_point(|posting| posting.0 < feature)..];
        &rest[..rest.partition_point(|posting| posting.0 == feature)]
    }

    /// Adds the square of a feature's weight to the sum of each example that has it, and returns that square.
    fn add_weight(&self, postings: &[(u32, u32)], sums: &mut [f32]) -> f32 {
        let weight = (self.examples.len() as f32 / postings.len() as f32).ln_1p();
        postings.iter().for_each(|(_, position)| sums[*position as usize] += weight * weight);
        weight * weight
    }

    /// How like `message` each example is, from 0 to 1. What no example has is left out of account.
    fn likeness(&self, message: &str) -> Vec<f32> {
        let mut sums = vec![0.0; self.examples.len()];
        let known = features(message)
            .into_iter()
            .map(|feature| self.having(feature))
            .filter(|postings| !postings.is_empty());
        let norm = known.map(|postings| self.add_weight(postings, &mut sums)).sum::<f32>().sqrt();
        sums.into_iter().zip(&self.examples).map(|(sum, example)| sum / (example.norm * norm)).collect()
    }
}

/// The distinct features of `text`: its words, each pair of them, their runs of three to five letters, and a question mark.
fn features(text: &str) -> Vec<u32> {
    let (words, mut previous) = (words(text), "");
    let mut features = Vec::from_iter(text.contains('?').then(|| feature("?")));
    for word in &words {
        features.extend([feature(word), feature((previous, word))]);
        previous = word;
        if word != NAME {
            let letters = Vec::from_iter(format!("<{word}>").chars());
            features.extend((3..=5).flat_map(|length| letters.windows(length)).map(feature));
        }
    }
    features.sort_unstable();
    features.dedup();
    features
}

fn feature(value: impl std::hash::Hash) -> u32 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value) as u32
}

/// Words without case, accents and apostrophes, since people type them either way. A whole name is one word.
fn words(text: &str) -> Vec<String> {
    let text = text.replace(['\'', '’'], "");
    let parts =
        text.split(NAME).map(|part| Vec::from_iter(terms::words(part).into_iter().map(|word| word.text)));
    let mut words = Vec::from_iter(parts).join(&NAME.to_owned());
    words.dedup();
    words.truncate(MAX_WORDS);
    words
}
