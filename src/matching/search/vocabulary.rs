//! The words that cards use: their forms, their rarity, and what a typo may have meant.

use anyhow::Result;

use crate::community::terms;
use crate::store::Db;

/// The most forms of one stem, and the most words that one typo may stand for.
const MOST_FORMS: u32 = 12;
const MOST_GUESSES: usize = 3;

/// The words on cards that mean one thing.
#[derive(Default)]
pub struct Forms {
    pub words: Vec<String>,
    /// How many cards have each, added up.
    pub cards: u32,
}

impl Forms {
    pub fn of(db: &Db, stem: &str) -> Result<Self> {
        let found: Vec<(String, u32)> = db.all(
            "SELECT word, cards FROM vocabulary WHERE stem = ? ORDER BY cards DESC LIMIT ?",
            (stem, MOST_FORMS),
            |row| row.try_into(),
        )?;
        let cards = found.iter().map(|(_, cards)| cards).sum();
        Ok(Self { words: found.into_iter().map(|(word, _)| word).collect(), cards })
    }

    /// The forms of the nearest words that start with the same letter, or with the first two swapped.
    pub fn of_typo(db: &Db, typed: &str) -> Result<Self> {
        let letters: Vec<char> = typed.chars().collect();
        if letters.len() < 4 || !letters.iter().all(|c| c.is_alphabetic() && !terms::is_unspaced(*c)) {
            return Ok(Self::default());
        }
        let slips = if letters.len() < 9 { 1 } else { 2 };
        let swapped: String = [letters[1], letters[0]].iter().chain(&letters[2..]).collect();
        let typed_set = letter_set(typed);
        let mut near = Vec::new();
        db.all(
            "SELECT word FROM vocabulary WHERE word > ?1 AND word < ?1 || char(0x10ffff) AND abs(length(word) - ?2) <= ?3
             UNION ALL SELECT word FROM vocabulary WHERE word = ?4",
            (letters[0].to_string(), letters.len() as u32, slips, swapped),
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
        let guesses = near.iter().filter(|(distance, _)| *distance == least).take(MOST_GUESSES);
        let mut stems: Vec<String> = guesses.map(|(_, word)| terms::stem(word)).collect();
        stems.dedup();
        Self::of_all(db, stems)
    }

    pub fn of_all(db: &Db, stems: Vec<impl AsRef<str>>) -> Result<Self> {
        let mut all = Self::default();
        for stem in stems {
            let forms = Self::of(db, stem.as_ref())?;
            all.words.extend(forms.words);
            all.cards += forms.cards;
        }
        Ok(all)
    }

    /// BM25's inverse document frequency, among `all` cards.
    pub fn rarity(&self, all: u32) -> f32 {
        let (with, all) = (self.cards.min(all) as f32, all as f32);
        ((all - with + 0.5) / (with + 0.5)).ln_1p()
    }
}

pub fn card_count(db: &Db) -> Result<u32> {
    Ok(db.value("SELECT cards FROM totals", [])?.unwrap_or(0))
}

/// Which letters a word has, roughly. It rules out most words for less than their distance costs.
fn letter_set(word: &str) -> u32 {
    word.chars().fold(0, |set, c| set | 1 << (u32::from(c) % 32))
}
