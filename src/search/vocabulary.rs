//! The words that a kind's documents use: their forms, their rarity, and what a typo may have meant.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::document::Kind;
use super::terms;
use crate::store::{Db, Json, Tx};

/// The most forms of one stem, and the most words that one typo may stand for.
const MAX_FORMS: u32 = 12;
const MAX_GUESSES: usize = 3;

/// The indexed words that mean one thing, such as `climber` and `climbing`.
#[derive(Default)]
pub struct Forms {
    pub words: Vec<String>,
    /// How many documents have each, added up.
    pub documents: u32,
}

impl Forms {
    /// The commonest words that have this stem.
    pub fn of(db: &Db, kind: Kind, stem: &str) -> Result<Self> {
        // Left to itself, SQLite goes through all of the kind's words by the primary key.
        let found: Vec<(String, u32)> = db.all(
            "SELECT word, documents FROM vocabulary INDEXED BY vocabulary_by_stem
             WHERE kind = ? AND stem = ? ORDER BY documents DESC, word LIMIT ?",
            (kind.number, stem, MAX_FORMS),
            |row| row.try_into(),
        )?;
        let documents = found.iter().map(|(_, documents)| documents).sum();
        Ok(Self { words: found.into_iter().map(|(word, _)| word).collect(), documents })
    }

    /// The forms of the nearest words that start with the same letter, or with the first two swapped.
    pub fn of_typo(db: &Db, kind: Kind, typed: &str) -> Result<Self> {
        let letters: Vec<char> = typed.chars().collect();
        if letters.len() < 4 || !letters.iter().all(|c| c.is_alphabetic() && !terms::is_unspaced(*c)) {
            return Ok(Self::default());
        }
        let slips = if letters.len() < 9 { 1 } else { 2 };
        let swapped: String = [letters[1], letters[0]].iter().chain(&letters[2..]).collect();
        let typed_set = letter_set(typed);
        let mut near = Vec::new();
        db.all(
            "SELECT word FROM vocabulary WHERE kind = ?5 AND word > ?1 AND word < ?1 || char(0x10ffff) AND abs(length(word) - ?2) <= ?3
             UNION ALL SELECT word FROM vocabulary WHERE kind = ?5 AND word = ?4",
            (letters[0].to_string(), letters.len() as u32, slips, swapped, kind.number),
            |row| {
                let word = row.get_ref(0)?.as_str()?;
                let unshared = (letter_set(word) ^ typed_set).count_ones();
                // One wrong letter in a short word is most likely another word.
                let may_be = if letters.len() < 6 { unshared == 0 || word.len() > typed.len() } else { unshared <= 2 * slips };
                if may_be {
                    near.push((strsim::osa_distance(word, typed), word.to_owned()));
                }
                Ok(())
            },
        )?;
        near.sort();
        let least = near.first().map_or(0, |(distance, _)| *distance).min(slips as usize);
        let guesses = near.iter().filter(|(distance, _)| *distance == least).take(MAX_GUESSES);
        let mut stems: Vec<String> = guesses.map(|(_, word)| terms::stem(word)).collect();
        stems.dedup();
        Self::of_all(db, kind, stems)
    }

    pub fn of_all(db: &Db, kind: Kind, stems: Vec<impl AsRef<str>>) -> Result<Self> {
        let mut all = Self::default();
        for stem in stems {
            let forms = Self::of(db, kind, stem.as_ref())?;
            all.words.extend(forms.words);
            all.documents += forms.documents;
        }
        Ok(all)
    }

    /// BM25's inverse document frequency, among `all` documents.
    pub fn rarity(&self, all: u32) -> f32 {
        let (with, all) = (self.documents.min(all) as f32, all as f32);
        ((all - with + 0.5) / (with + 0.5)).ln_1p()
    }
}

/// Counts one more document for each of its `words`.
pub(super) fn add(tx: &Tx<'_>, kind: Kind, words: &BTreeSet<&str>) -> Result<()> {
    tx.run(
        "INSERT INTO vocabulary (kind, word, stem, documents) SELECT ?, key, value, 1 FROM json_each(?) WHERE true
         ON CONFLICT DO UPDATE SET documents = documents + 1, stem = excluded.stem",
        (kind.number, with_stems(words)),
    )?;
    Ok(())
}

/// Counts one document fewer for each of its `words`, and forgets those that no other document has.
pub(super) fn remove(tx: &Tx<'_>, kind: Kind, words: &BTreeSet<&str>) -> Result<()> {
    tx.run(
        "DELETE FROM vocabulary WHERE kind = ? AND word IN (SELECT value FROM json_each(?)) AND documents = 1",
        (kind.number, Json(words)),
    )?;
    tx.run(
        "UPDATE vocabulary SET documents = documents - 1 WHERE kind = ? AND word IN (SELECT value FROM json_each(?))",
        (kind.number, Json(words)),
    )?;
    Ok(())
}

/// Corrects the stems of words that are counted already, in case the word lists have changed.
pub(super) fn restem(tx: &Tx<'_>, kind: Kind, words: &BTreeSet<&str>) -> Result<()> {
    for word in words {
        let correct = "UPDATE vocabulary SET stem = ?3 WHERE kind = ?1 AND word = ?2 AND stem != ?3";
        tx.run(correct, (kind.number, word, terms::stem(word)))?;
    }
    Ok(())
}

fn with_stems<'a>(words: &BTreeSet<&'a str>) -> Json<BTreeMap<&'a str, String>> {
    Json(words.iter().map(|word| (*word, terms::stem(word))).collect())
}

/// Which letters a word has, roughly. It rules out most words for less than their distance costs.
fn letter_set(word: &str) -> u32 {
    word.chars().fold(0, |set, c| set | 1 << (u32::from(c) % 32))
}
