//! Ranks documents by the words that they share with a query: a shortlist from the index, then BM25F.

use std::collections::HashMap;

use anyhow::Result;

use super::best::best;
use super::document::{DocumentId, Field, Kind};
use super::terms::{self, Request, related};
use super::vocabulary::Forms;
use super::words::{self, StoredWords};
use crate::store::Db;

const MAX_TERMS: usize = 16;
const MAX_TYPOS: usize = 3;
/// The most index entries that one shortlist reads. It makes the time independent of the number of documents.
const MAX_ENTRIES: u32 = 12_000;

/// What a word counts for, beside one that was typed, if it is vague, a guess at a typo, of the same topic, or the
/// kind of person that the typed word calls for.
const VAGUE_WEIGHT: f32 = 0.3;
const TYPO_WEIGHT: f32 = 0.7;
const NEIGHBOUR_WEIGHT: f32 = 0.3;
const HELPER_WEIGHT: f32 = 0.2;
/// Added for two terms that stand together in the document, as they do in the query.
const PHRASE_WEIGHT: f32 = 0.3;
/// BM25's `k1` and `b`, and the length of field that is neither favoured nor held back.
const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.3;
const USUAL_WORDS: f32 = 30.0;

/// Words to look up in the index, and what it counts for to have any of them.
pub struct Term {
    pub forms: Forms,
    pub weight: f32,
}

/// A query's words, with all that may stand for them in one kind of document.
pub(super) struct Keywords {
    pub terms: Vec<Term>,
    kind: Kind,
    asked: Vec<AskedWord>,
    /// For each word that counts in a document, the place in `asked` of the word that it stands for, and how well.
    counting: HashMap<String, (usize, f32)>,
    /// For each of the kind's fields, in order.
    field_weights: Vec<f32>,
}

struct AskedWord {
    weight: f32,
    /// A document is not found by vague words alone.
    is_vague: bool,
}

#[derive(Default)]
pub(super) struct KeywordScore {
    /// How much of the query the document has, from 0 to about 1.
    pub share: f32,
    /// Whether it has a word of the query itself, and not only related ones.
    pub is_exact: bool,
}

impl Keywords {
    pub fn new(db: &Db, kind: Kind, request: &Request, weights: &[(Field, f32)]) -> Result<Self> {
        let documents = words::document_count(db, kind)?;
        let mut words: Vec<(&str, String)> = Vec::new();
        for word in &request.words {
            let stem = terms::stem(&word.text);
            if words.len() < MAX_TERMS && words.iter().all(|(_, known)| *known != stem) {
                words.push((&word.text, stem));
            }
        }
        let has_topic = words.iter().any(|(_, stem)| !terms::is_vague(stem));
        let weight_of =
            |field| weights.iter().find(|(given, _)| given == field).map_or(0.0, |(_, weight)| *weight);
        let field_weights = kind.fields.iter().map(weight_of).collect();
        let mut query =
            Self { terms: Vec::new(), kind, asked: Vec::new(), counting: HashMap::new(), field_weights };
        let mut typos = 0;
        for (word, mut stem) in words {
            let is_vague = has_topic && terms::is_vague(&stem);
            let (mut forms, mut weight) =
                (Forms::of(db, kind, &stem)?, if is_vague { VAGUE_WEIGHT } else { 1.0 });
            if forms.documents == 0
                && !is_vague
                && typos < MAX_TYPOS
                && related::neighbours(&stem).is_empty()
                && related::helpers(&stem).is_empty()
            {
                (forms, weight, typos) = (Forms::of_typo(db, kind, word)?, TYPO_WEIGHT, typos + 1);
                stem = forms.words.first().map_or(stem, |meant| terms::stem(meant));
            }
            query.asked.push(AskedWord { weight: weight * forms.rarity(documents), is_vague });
            query.add(forms, 1.0);
            if !is_vague {
                query.add(Forms::of_all(db, kind, related::neighbours(&stem))?, NEIGHBOUR_WEIGHT);
                query.add(Forms::of_all(db, kind, related::helpers(&stem))?, HELPER_WEIGHT);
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
        self.terms.push(Term { forms, weight: closeness * self.asked[asked].weight });
    }

    /// Scores one document by BM25F, as a share of the best possible score.
    pub fn score(&self, db: &Db, id: DocumentId) -> Result<KeywordScore> {
        let Some(stored) = StoredWords::read(db, self.kind, id)? else { return Ok(KeywordScore::default()) };
        let mut is_exact = false;
        // For each asked word: how often the document has it, and whether it ever follows the one asked before it.
        let mut counts = vec![0.0; self.asked.len()];
        let mut follows_last = vec![false; self.asked.len()];
        let fields = self.kind.fields.iter().zip(stored.fields()).zip(self.field_weights.iter().copied());
        for ((field, words), weight) in fields.filter(|(_, weight)| *weight > 0.0) {
            let words = words.split_ascii_whitespace();
            let length = 1.0 + LENGTH_WEIGHT * (words.clone().count() as f32 / USUAL_WORDS - 1.0);
            let mut previous = None;
            for word in words {
                let found = self
                    .counting
                    .get(word)
                    .filter(|(_, closeness)| !field.is_proper_name || *closeness == 1.0);
                if let Some((asked, closeness)) = found {
                    counts[*asked] += closeness * weight / length;
                }
                let exact = found.filter(|(_, closeness)| *closeness == 1.0).map(|(asked, _)| *asked);
                if let Some((previous, asked)) = previous.zip(exact) {
                    follows_last[asked] |= weight >= 1.0 && previous + 1 == asked;
                }
                is_exact |= exact.is_some_and(|asked| !self.asked[asked].is_vague);
                previous = exact;
            }
        }
        if self.asked.iter().zip(&counts).all(|(asked, count)| asked.is_vague || *count == 0.0) {
            return Ok(KeywordScore::default());
        }
        let (mut score, mut possible) = (0.0, 0.0);
        for ((asked, count), follows_last) in self.asked.iter().zip(counts).zip(follows_last) {
            let phrase = if follows_last { 1.0 + PHRASE_WEIGHT } else { 1.0 };
            score += asked.weight * phrase * count / (count + SATURATION);
            possible += asked.weight;
        }
        Ok(KeywordScore { share: score / possible, is_exact })
    }
}

/// The documents with the greatest weight of terms. Of a very common word, only the newest documents count.
pub fn shortlist(db: &Db, kind: Kind, terms: &[Term], limit: usize) -> Result<Vec<DocumentId>> {
    let mut terms: Vec<&Term> = terms.iter().filter(|term| term.forms.documents > 0).collect();
    // Rarest first, so that the entries that they leave unused go to the common ones.
    terms.sort_by_key(|term| term.forms.documents);
    let (mut weights, mut entries_left) = (HashMap::new(), MAX_ENTRIES);
    for (term, terms_left) in terms.iter().zip((1..=terms.len() as u32).rev()) {
        for id in words::documents_with(db, kind, &term.forms.words, entries_left / terms_left)? {
            *weights.entry(id).or_default() += term.weight;
            entries_left -= 1;
        }
    }
    Ok(best(weights, limit))
}
