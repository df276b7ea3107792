//! How well two members fit: the one measure behind suggestions and rounds.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::vocabulary::{self, Forms};
use crate::community::terms::{self, Side, Sides};
use crate::community::{MemberId, cards};
use crate::store::Db;

/// Which side of one card is held against which of the other, and how much that counts.
pub const ASPECTS: [(Side, Side, f32); 3] =
    [(Side::Seeks, Side::Offers, 1.0), (Side::Offers, Side::Seeks, 1.0), (Side::Offers, Side::Offers, 0.5)];

/// One side of a card.
#[derive(Default)]
pub struct Facet {
    /// Numbered topics in ascending order, with weights whose squares add up to 1.
    pub topics: Vec<(usize, f32)>,
}

/// A card as it is compared. Someone without one fits no one better than anyone else.
#[derive(Default)]
pub struct Traits([Facet; 2]);

impl Traits {
    pub fn side(&self, side: Side) -> &Facet {
        &self.0[side as usize]
    }
}

/// Reads cards, and knows how much their likeness means in this community.
pub struct Judge {
    cards: u32,
    numbers: HashMap<String, usize>,
    /// Each numbered topic's stem and rarity.
    pub topics: Vec<(String, f32)>,
}

impl Judge {
    pub fn new(db: &Db) -> Result<Self> {
        Ok(Self { cards: vocabulary::card_count(db)?, numbers: HashMap::new(), topics: Vec::new() })
    }

    pub fn read(&mut self, db: &Db, member: MemberId) -> Result<Traits> {
        let Some(card) = cards::get(db, member)? else { return Ok(Traits::default()) };
        let sides = Sides::of(&card.profile);
        let mut traits = Traits::default();
        for side in [Side::Offers, Side::Seeks] {
            traits.0[side as usize] = Facet { topics: self.weigh(db, &sides.text(side))? };
        }
        Ok(traits)
    }

    /// From 0 upwards, and the same both ways.
    pub fn fit(&self, a: &Traits, b: &Traits) -> f32 {
        ASPECTS
            .iter()
            .map(|(mine, theirs, weight)| weight * overlap(&a.side(*mine).topics, &b.side(*theirs).topics))
            .sum()
    }

    fn weigh(&mut self, db: &Db, text: &str) -> Result<Vec<(usize, f32)>> {
        let mut numbers = BTreeSet::new();
        for word in terms::words(text).iter().filter(|word| !word.is_filler()) {
            let stem = terms::stem(&word.text);
            if terms::is_vague(&stem) {
                continue;
            }
            let number = *self.numbers.entry(stem.clone()).or_insert(self.topics.len());
            if number == self.topics.len() {
                let rarity = Forms::of(db, &stem)?.rarity(self.cards + 1);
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
