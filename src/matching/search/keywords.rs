//! Ranks cards by the words that they share with a query: a shortlist from the index, then BM25F.

use std::collections::HashMap;

use anyhow::Result;

use super::best::best;
use super::vocabulary::{self, Forms};
use crate::community::MemberId;
use crate::community::terms::{self, Request, Side, related};
use crate::store::Db;

const MOST_TERMS: usize = 16;
const MOST_TYPOS: usize = 3;
/// The most index entries that one shortlist reads. It makes the time independent of the community's size.
const MOST_ENTRIES: u32 = 12_000;

const VAGUE_WEIGHT: f32 = 0.3;
const TYPO_WEIGHT: f32 = 0.7;
const NEIGHBOUR_WEIGHT: f32 = 0.3;
const HELPER_WEIGHT: f32 = 0.2;
/// Added for two terms that stand together on the card, as they do in the query.
const PHRASE_WEIGHT: f32 = 0.3;
const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.3;
const USUAL_WORDS: f32 = 30.0;

/// Words to look up in the index, and what it counts for to have any of them.
pub struct Term {
    pub forms: Forms,
    pub weight: f32,
}

pub struct Query {
    pub terms: Vec<Term>,
    /// For each word of the query, its weight and whether it is vague. A card is not found by vague words alone.
    asked: Vec<(f32, bool)>,
    /// For each word that counts on a card, the asked word that it stands for, and how well.
    counting: HashMap<String, (usize, f32)>,
    /// For the name, the summary, the interests, and what is sought.
    field_weights: [f32; 4],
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
        let field_weights = match request.side {
            Side::Offers if request.may_offer => [1.5, 0.6, 0.6, 1.2],
            Side::Offers => [1.5, 1.0, 1.0, 0.25],
            Side::Seeks => [0.3, 0.15, 0.15, 1.5],
        };
        let mut query =
            Self { terms: Vec::new(), asked: Vec::new(), counting: HashMap::new(), field_weights };
        let mut typos = 0;
        for (word, mut stem) in words {
            let is_vague = has_topic && terms::is_vague(&stem);
            let (mut forms, mut weight) = (Forms::of(db, &stem)?, if is_vague { VAGUE_WEIGHT } else { 1.0 });
            if forms.cards == 0
                && !is_vague
                && typos < MOST_TYPOS
                && related::neighbours(&stem).is_empty()
                && related::helpers(&stem).is_empty()
            {
                (forms, weight, typos) = (Forms::of_typo(db, word)?, TYPO_WEIGHT, typos + 1);
                stem = forms.words.first().map_or(stem, |meant| terms::stem(meant));
            }
            query.asked.push((weight * forms.rarity(cards), is_vague));
            query.add(forms, 1.0);
            if !is_vague {
                query.add(Forms::of_all(db, related::neighbours(&stem))?, NEIGHBOUR_WEIGHT);
                query.add(Forms::of_all(db, related::helpers(&stem))?, HELPER_WEIGHT);
            }
        }
        Ok(query)
    }

    /// Lets `forms` stand for the last asked word.
    fn add(&mut self, forms: Forms, closeness: f32) {
        let asked = self.asked.len() - 1;
        for word in &forms.words {
            if self.counting.get(word).is_none_or(|(_, known)| *known < closeness) {
                self.counting.insert(word.clone(), (asked, closeness));
            }
        }
        self.terms.push(Term { forms, weight: closeness * self.asked[asked].0 });
    }

    /// How much of the query the card has, from 0 to about 1, and whether any of that is more than related.
    pub fn score(&self, db: &Db, member: MemberId) -> Result<(f32, bool)> {
        let mut is_exact = false;
        let mut counts = vec![0.0; self.asked.len()];
        let mut follows_last = vec![false; self.asked.len()];
        db.all(
            "SELECT name, about, interests, seeks FROM card_words WHERE member_id = ?",
            [member],
            |row| {
                for (field, weight) in self.field_weights.into_iter().enumerate() {
                    let words = row.get_ref(field)?.as_str()?.split_ascii_whitespace();
                    let length = 1.0 + LENGTH_WEIGHT * (words.clone().count() as f32 / USUAL_WORDS - 1.0);
                    let mut previous = None;
                    for word in words {
                        // Someone called Baker has nothing to do with bread.
                        let found =
                            self.counting.get(word).filter(|(_, closeness)| field > 0 || *closeness == 1.0);
                        if let Some((asked, closeness)) = found {
                            counts[*asked] += closeness * weight / length;
                        }
                        let exact = found.filter(|(_, closeness)| *closeness == 1.0).map(|(asked, _)| *asked);
                        if let Some((previous, asked)) = previous.zip(exact) {
                            follows_last[asked] |= weight >= 1.0 && previous + 1 == asked;
                        }
                        is_exact |= exact.is_some_and(|asked| !self.asked[asked].1);
                        previous = exact;
                    }
                }
                Ok(())
            },
        )?;
        if self.asked.iter().zip(&counts).all(|((_, is_vague), count)| *is_vague || *count == 0.0) {
            return Ok((0.0, false));
        }
        let (mut score, mut most) = (0.0, 0.0);
        for (((weight, _), count), follows_last) in self.asked.iter().zip(counts).zip(follows_last) {
            let phrase = if follows_last { 1.0 + PHRASE_WEIGHT } else { 1.0 };
            score += weight * phrase * count / (count + SATURATION);
            most += weight;
        }
        Ok((score / most, is_exact))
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
