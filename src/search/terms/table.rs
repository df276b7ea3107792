//! A large word list in little memory.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// Texts, each under any number of words.
pub struct Table {
    /// Each word's hash and a place in `texts`, in order. The words themselves would take four times the room.
    entries: Vec<(u64, usize)>,
    texts: Vec<Box<str>>,
}

impl Table {
    pub fn get(&self, word: &str) -> impl ExactSizeIterator<Item = &str> + use<'_> {
        let wanted = hash(word);
        let from = &self.entries[self.entries.partition_point(|(known, _)| *known < wanted)..];
        from[..from.partition_point(|(known, _)| *known == wanted)].iter().map(|(_, at)| &*self.texts[*at])
    }
}

impl FromIterator<(Vec<String>, String)> for Table {
    fn from_iter<I: IntoIterator<Item = (Vec<String>, String)>>(rows: I) -> Self {
        let (mut entries, mut texts) = (Vec::new(), Vec::new());
        for (words, text) in rows {
            entries.extend(words.iter().map(|word| (hash(word), texts.len())));
            texts.push(text.into());
        }
        entries.sort_unstable();
        entries.dedup();
        entries.shrink_to_fit();
        Self { entries, texts }
    }
}

/// The lines of a file in `assets/search`, without its comments.
pub fn lines(path: &str) -> Vec<String> {
    let file = crate::assets::file(&format!("search/{path}"));
    file.lines().filter(|line| !line.starts_with('#')).map(Into::into).collect()
}

/// A line's two halves.
pub fn halves(line: &str) -> (&str, &str) {
    line.split_once(": ").expect("the embedded line has a colon")
}

fn hash(word: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(word)
}
