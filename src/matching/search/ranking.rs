//! Fuses keywords and meaning into one list.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::best::best;
use super::keywords::{self, Query};
use super::meanings::{Meanings, SURELY_ALIKE};
use super::sketches;
use super::vector::Vector;
use crate::community::directory::{self, Person};
use crate::community::terms::{Request, Side};
use crate::community::{MemberId, blocks};
use crate::store::Db;

const KEYWORD_SHORTLIST: usize = 200;
const MEANING_SHORTLIST: usize = 400;
const KEYWORD_WEIGHT: f32 = 0.6;
/// Where no word matches, some card must be this alike, and this many times as alike as the background.
/// Nonsense is a little like everything, and stands out nowhere.
const CLEARLY_ALIKE: f32 = 0.3;
const OVER_BACKGROUND: f32 = 1.9;
/// A card without any of the query's words must have a related one or be this alike, and reach this share of the best score.
const SOMEWHAT_ALIKE: f32 = 0.18;
const SHARE_OF_BEST: f32 = 0.25;

#[derive(Default, Serialize)]
pub struct Found {
    /// Best first.
    pub people: Vec<Person>,
    /// Some card has a word of the query itself. Otherwise these only come close.
    pub is_exact: bool,
}

struct Candidate {
    member: MemberId,
    words: f32,
    is_exact: bool,
    likeness: f32,
}

impl Candidate {
    fn score(&self) -> f32 {
        KEYWORD_WEIGHT * self.words + self.likeness
    }
}

/// `meaning` is the query's vector, with the model that made it.
pub fn rank(
    db: &Db,
    seeker: Option<MemberId>,
    request: &Request,
    meaning: Option<(String, Vector)>,
    limit: usize,
) -> Result<Found> {
    let query = Query::new(db, request)?;
    let mut members = BTreeSet::from_iter(keywords::shortlist(db, &query.terms, KEYWORD_SHORTLIST)?);
    // The sides to look through, and what a card's offers and its needs each count for.
    let (sides, weights): (&[Side], _) = match request.side {
        Side::Offers if request.may_offer => (&[Side::Offers, Side::Seeks], [0.8, 1.0]),
        Side::Offers => (&[Side::Offers], [1.0, 0.6]),
        Side::Seeks => (&[Side::Seeks], [0.6, 1.0]),
    };
    let mut asked = None;
    if let Some((model, vector)) = meaning
        && let Some(meanings) = Meanings::open(db)?
        && meanings.are_from(&model, vector.bytes().len())
    {
        let point = meanings.center.place(vector);
        for side in sides {
            members.extend(sketches::cards_near(db, &point, *side, MEANING_SHORTLIST / sides.len())?);
        }
        asked = Some((meanings, point));
    }
    if let Some(seeker) = seeker {
        blocks::of(db, seeker)?.iter().chain([&seeker]).for_each(|member| _ = members.remove(member));
    }
    let mut candidates = Vec::new();
    for member in members {
        let mut likeness = 0.0;
        if let Some((meanings, point)) = &asked {
            for side in [Side::Offers, Side::Seeks] {
                let weight = weights[side as usize];
                let card = meanings.of_card(db, member, side)?;
                likeness = card.map_or(0.0, |card| weight * meanings.likeness(point, &card)).max(likeness);
            }
        }
        let (words, is_exact) = query.score(db, member)?;
        candidates.push(Candidate { member, words, is_exact, likeness });
    }
    if let Some((meanings, point)) = &asked
        && candidates.iter().all(|card| card.words == 0.0)
    {
        let clearly = (OVER_BACKGROUND * meanings.background(db, point)?).clamp(CLEARLY_ALIKE, SURELY_ALIKE);
        if candidates.iter().all(|card| card.likeness < clearly) {
            return Ok(Found::default());
        }
    }
    let is_exact = candidates.iter().any(|card| card.is_exact);
    Ok(Found { people: directory::people(db, fuse(&candidates, limit))?, is_exact })
}

fn fuse(candidates: &[Candidate], limit: usize) -> Vec<MemberId> {
    let least = SHARE_OF_BEST * candidates.iter().map(Candidate::score).fold(0.0, f32::max);
    let is_close =
        |card: &Candidate| card.score() >= least && (card.words > 0.0 || card.likeness >= SOMEWHAT_ALIKE);
    let found = candidates.iter().filter(|card| card.is_exact || is_close(card));
    best(found.map(|card| (card.member, card.score())), limit)
}
