//! How well two members fit: the one measure behind suggestions and rounds.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use crate::community::index::{self, CARDS, CardSides};
use crate::community::{MemberId, cards};
use crate::search;
use crate::search::meanings::Meanings;
use crate::search::terms::{self, Stance};
use crate::search::vector::Point;
use crate::search::vocabulary::Forms;
use crate::store::Db;

/// Which side of one card is held against which of the other, and how much that counts.
pub const ASPECTS: [(Stance, Stance, f32); 3] = [
    (Stance::Seeks, Stance::Offers, 1.0),
    (Stance::Offers, Stance::Seeks, 1.0),
    (Stance::Offers, Stance::Offers, 0.5),
];

/// Where both have vectors, how much their meaning counts beside their words. It only ever adds.
const MEANING_SHARE: f32 = 0.7;
/// Unrelated texts are this alike by chance.
const CHANCE: f32 = 0.2;

/// One side of a card.
#[derive(Default)]
pub struct SideTraits {
    /// Numbered topics in ascending order, with weights whose squares add up to 1.
    pub topics: Vec<(usize, f32)>,
    pub meaning: Option<Point>,
}

/// A card as it is compared. Someone without one fits no one better than anyone else.
#[derive(Default)]
pub struct Traits([SideTraits; 2]);

impl Traits {
    pub fn side(&self, side: Stance) -> &SideTraits {
        &self.0[side as usize]
    }
}

/// Reads cards, and knows how much their likeness means in this community.
pub struct Judge {
    cards: u32,
    meanings: Option<Meanings>,
    numbers: HashMap<String, usize>,
    /// Each numbered topic's stem and rarity.
    pub topics: Vec<(String, f32)>,
}

impl Judge {
    pub fn new(db: &Db) -> Result<Self> {
        let (cards, meanings) = (search::document_count(db, CARDS)?, Meanings::open(db, CARDS)?);
        Ok(Self { cards, meanings, numbers: HashMap::new(), topics: Vec::new() })
    }

    pub fn read(&mut self, db: &Db, member: MemberId) -> Result<Traits> {
        let Some(card) = cards::get(db, member)? else { return Ok(Traits::default()) };
        let sides = CardSides::of(&card.profile);
        // A round is read a page at a time, and the model can change in between.
        if let Some(meanings) = &self.meanings
            && !meanings.are_current(db)?
        {
            self.meanings = None;
        }
        let mut traits = Traits::default();
        for side in [Stance::Offers, Stance::Seeks] {
            let stored = self.meanings.as_ref().map(|meanings| meanings.of(db, index::facet(side), member.0));
            let meaning = stored.transpose()?.flatten().map(|meaning| meaning.whole);
            traits.0[side as usize] = SideTraits { topics: self.weigh(db, &sides.text(side))?, meaning };
        }
        Ok(traits)
    }

    /// How well two members fit. It is 0 or more, and the same both ways.
    pub fn fit(&self, a: &Traits, b: &Traits) -> f32 {
        ASPECTS
            .iter()
            .map(|(mine, theirs, weight)| weight * self.likeness(a.side(*mine), b.side(*theirs)))
            .sum()
    }

    /// The least fit that is more than a stray word. The more cards there are, the more come close by chance.
    pub fn least_fit(&self) -> f32 {
        (0.025 * (self.cards as f32).ln_1p()).min(0.15)
    }

    fn likeness(&self, a: &SideTraits, b: &SideTraits) -> f32 {
        let words = overlap(&a.topics, &b.topics);
        let (Some(meanings), Some(a), Some(b)) = (&self.meanings, &a.meaning, &b.meaning) else {
            return words;
        };
        let meaning = (meanings.center.likeness(a, b) - CHANCE).max(0.0) / (1.0 - CHANCE);
        words.max(MEANING_SHARE * meaning + (1.0 - MEANING_SHARE) * words)
    }

    /// The topics of a text, weighted by their rarity. A topic that is new gets the next number.
    fn weigh(&mut self, db: &Db, text: &str) -> Result<Vec<(usize, f32)>> {
        let mut numbers = BTreeSet::new();
        for word in terms::words(text).iter().filter(|word| word.is_telling()) {
            let stem = terms::stem(&word.text);
            if terms::is_vague(&stem) {
                continue;
            }
            let number = *self.numbers.entry(stem.clone()).or_insert(self.topics.len());
            if number == self.topics.len() {
                let rarity = Forms::of(db, CARDS, &stem)?.rarity(self.cards + 1);
                self.topics.push((stem, rarity));
            }
            numbers.insert(number);
        }
        let length = numbers.iter().map(|number| self.topics[*number].1.powi(2)).sum::<f32>().sqrt();
        Ok(numbers.into_iter().map(|number| (number, self.topics[number].1 / length)).collect())
    }
}

/// The cosine of two weighted sets.
fn overlap(mut a: &[(usize, f32)], mut b: &[(usize, f32)]) -> f32 {
    let mut sum = 0.0;
    while let ([first, a_rest @ ..], [second, b_rest @ ..]) = (a, b) {
        match first.0.cmp(&second.0) {
            Ordering::Less => a = a_rest,
            Ordering::Greater => b = b_rest,
            Ordering::Equal => (sum, a, b) = (sum + first.1 * second.1, a_rest, b_rest),
        }
    }
    sum
}
