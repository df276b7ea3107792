//! Ranks cards by the words that they share with a query: a shortlist from the index, then BM25F.

use std::collections::HashMap;

use anyhow::Result;

use super::best::best;
use super::vocabulary::{self, Forms};
use crate::community::MemberId;
use crate::community::terms::{self, Request, Side};
use crate::store::Db;

const MOST_TERMS: usize = 16;
const MOST_TYPOS: usize = 3;
/// The most index entries that one shortlist reads. It makes the time independent of the community's size.
const MOST_ENTRIES: u32 = 12_000;

const VAGUE_WEIGHT: f32 = 0.3;
const TYPO_WEIGHT: f32 = 0.7;
/// Added for two terms that stand together on the card, as they do in the query.
const PHRASE_WEIGHT: f32 = 0.3;
const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.3;
const USUAL_WORDS: f32 = 30.0;

pub struct Term {
    pub forms: Forms,
    pub weight: f32,
    /// A card is not found by vague words alone.
    pub is_vague: bool,
}

pub struct Query {
    pub terms: Vec<Term>,
    side: Side,
}

impl Query {
    pub fn new(db: &Db, request: &Request) -> Result<Self> {
        let cards = vocabulary::card_count(db)?;
        let mut words: Vec<(&str, String)> = Vec::new();
        for word in &request.words {
            let stem = terms::stem(&word.text);
            if words.len() < MOST_TERMS && words.iter().all(|(_, known)| *known != stem) {
                words.push((&word.text, stem));
            }
        }
        let has_topic = words.iter().any(|(_, stem)| !terms::is_vague(stem));
        let (mut terms, mut typos) = (Vec::new(), 0);
        for (word, stem) in words {
            let is_vague = has_topic && terms::is_vague(&stem);
            let (mut forms, mut weight) = (Forms::of(db, &stem)?, if is_vague { VAGUE_WEIGHT } else { 1.0 });
            if forms.cards == 0 && !is_vague && typos < MOST_TYPOS {
                (forms, weight, typos) = (Forms::of_typo(db, word)?, TYPO_WEIGHT, typos + 1);
            }
            terms.push(Term { weight: weight * forms.rarity(cards), forms, is_vague });
        }
        Ok(Self { terms, side: request.side })
    }

    /// How much of the query the card has, from 0 to about 1.
    pub fn score(&self, db: &Db, member: MemberId) -> Result<f32> {
        // For the name, the summary, the interests, and what is sought.
        let field_weights = match self.side {
            Side::Offers => [1.5, 1.0, 1.0, 0.25],
            Side::Seeks => [0.3, 0.15, 0.15, 1.5],
        };
        let mut counts = vec![0.0; self.terms.len()];
        let mut follows_last = vec![false; self.terms.len()];
        db.all(
            "SELECT name, about, interests, seeks FROM card_words WHERE member_id = ?",
            [member],
            |row| {
                for (field, weight) in field_weights.into_iter().enumerate() {
                    let words = row.get_ref(field)?.as_str()?.split(' ');
                    let length = 1.0 + LENGTH_WEIGHT * (words.clone().count() as f32 / USUAL_WORDS - 1.0);
                    let mut previous = None;
                    for word in words {
                        let found = self
                            .terms
                            .iter()
                            .position(|term| term.forms.words.iter().any(|form| form == word));
                        if let Some(term) = found {
                            counts[term] += weight / length;
                            follows_last[term] |=
                                weight >= 1.0 && previous.is_some_and(|previous| previous + 1 == term);
                        }
                        previous = found;
                    }
                }
                Ok(())
            },
        )?;
        if self.terms.iter().zip(&counts).all(|(term, count)| term.is_vague || *count == 0.0) {
            return Ok(0.0);
        }
        let (mut score, mut most) = (0.0, 0.0);
        for ((term, count), follows_last) in self.terms.iter().zip(counts).zip(follows_last) {
            let phrase = if follows_last { 1.0 + PHRASE_WEIGHT } else { 1.0 };
            score += term.weight * phrase * count / (count + SATURATION);
            most += term.weight;
        }
        Ok(score / most)
    }
}

/// The cards with the greatest weight of terms. Of a very common word, only the newest members' cards count.
pub fn shortlist(db: &Db, terms: &[Term], limit: usize) -> Result<Vec<MemberId>> {
    let mut terms: Vec<&Term> = terms.iter().filter(|term| term.forms.cards > 0).collect();
    terms.sort_by_key(|term| term.forms.cards);
    let (mut weights, mut entries_left) = (HashMap::new(), MOST_ENTRIES);
    for (term, terms_left) in terms.iter().zip((1..=terms.len() as u32).rev()) {
        // A word holds no quotation mark, so nothing typed is syntax.
        let any_form = format!("\"{}\"", term.forms.words.join("\" OR \""));
        db.all(
            "SELECT rowid FROM card_index WHERE card_index MATCH ? ORDER BY rowid DESC LIMIT ?",
            (any_form, entries_left / terms_left),
            |row| {
                *weights.entry(row.get(0)?).or_default() += term.weight;
                entries_left -= 1;
                Ok(())
            },
        )?;
    }
    Ok(best(weights, limit))
}
