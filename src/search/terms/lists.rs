//! The word lists in `assets/search`.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use super::spelling::{fold, is_unspaced, stem_by_rule};
use crate::{assets, text};

pub static LISTS: LazyLock<Lists> = LazyLock::new(Lists::read);

/// A hash that changes whenever any file in `assets/search` does.
pub fn lists_hash() -> [u8; 32] {
    let mut names = Vec::from_iter(assets::under("search/"));
    names.sort();
    text::hash(Vec::from_iter(names.iter().flat_map(|name| assets::hash(&format!("search/{name}")))))
}

/// A phrase that changes how the words around it are meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cue {
    Seeking,
    Sought,
    Offering,
    Denying,
}

/// The lists of `words.toml`, whose comments say what each is for.
pub struct Lists {
    pub filler: HashSet<String>,
    pub english: HashSet<String>,
    pub general: HashSet<String>,
    /// As stems.
    pub vague: HashSet<String>,
    /// The stem of each word that the rules get wrong.
    pub forms: HashMap<String, String>,
    pub others: HashSet<String>,
    pub who: HashSet<String>,
    /// Phrases by their first word.
    pub cues: HashMap<String, Vec<(Vec<String>, Cue)>>,
    /// The listed words of scripts without spaces, longest first.
    pub unspaced: Vec<String>,
}

impl Lists {
    fn read() -> Self {
        let lists: HashMap<String, String> =
            toml::from_str(&assets::file("search/words.toml")).expect("the word lists are valid TOML");
        let words = |text: &str| text.split_whitespace().map(fold).collect::<Vec<_>>();

        let mut forms = HashMap::new();
        for line in lists["forms"].lines().map(words) {
            forms.extend(line.iter().map(|form| (form.clone(), line[0].clone())));
        }
        let mut cues: HashMap<String, Vec<_>> = HashMap::new();
        for (name, cue) in [
            ("seeking", Cue::Seeking),
            ("sought", Cue::Sought),
            ("offering", Cue::Offering),
            ("denying", Cue::Denying),
        ] {
            for phrase in lists[name].split(',').map(words) {
                cues.entry(phrase[0].clone()).or_default().push((phrase, cue));
            }
        }
        let filler = HashSet::from_iter(words(&lists["filler"]));
        let mut unspaced: Vec<String> =
            filler.iter().chain(cues.keys()).filter(|word| word.starts_with(is_unspaced)).cloned().collect();
        unspaced.sort_by_key(|word| std::cmp::Reverse(word.len()));
        let stem = |word: &String| forms.get(word).cloned().unwrap_or_else(|| stem_by_rule(word));
        let vague = words(&lists["vague"]).iter().map(stem).collect();
        let [english, general, others, who] =
            ["english", "general", "others", "who"].map(|name| HashSet::from_iter(words(&lists[name])));
        Self { filler, english, general, vague, forms, others, who, cues, unspaced }
    }
}
