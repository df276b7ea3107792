//! Pairs for a round.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::fit::{ASPECTS, Judge, SideTraits, Traits};
use super::matcher::{self, Crowd};
use crate::community::MemberId;
use crate::search::best;
use crate::search::terms::Stance;
use crate::search::vector::{self, Point};
use crate::store::Store;

/// Cards for each turn on a reader.
const PAGE: usize = 200;
/// In a large round, how many are looked up for each aspect of fit, and how many allowed ones are compared in full.
const NEAREST: usize = 32;
const LIKELY: usize = 6;
/// How many each member is held against: of those who share a topic, and of those who have a vector.
const MAX_SHARERS: usize = 400;
const MAX_SKETCHES: usize = 2000;

struct Round {
    members: Vec<MemberId>,
    traits: Vec<Traits>,
    barred: HashSet<(MemberId, MemberId)>,
    judge: Judge,
}

/// Pairs as many as possible, for the best total fit. `barred` and the result hold the lower id first.
///
/// Whoever is left over is in one more pair with their best allowed partner, who then has two.
pub async fn pair(
    store: &Store,
    mut members: Vec<MemberId>,
    barred: HashSet<(MemberId, MemberId)>,
) -> Result<Vec<(MemberId, MemberId)>> {
    members.sort_unstable();
    members.dedup();
    let mut round = Round { members, traits: Vec::new(), barred, judge: store.read(Judge::new).await? };
    while round.traits.len() < round.members.len() {
        round = store
            .read(move |db| {
                for member in round.members[round.traits.len()..].iter().take(PAGE) {
                    round.traits.push(round.judge.read(db, *member)?);
                }
                Ok(round)
            })
            .await?;
    }
    let solve = move || {
        let pairs = matcher::pairs(&round, round.members.len());
        pairs.into_iter().map(|(a, b)| (round.members[a], round.members[b])).collect()
    };
    Ok(tokio::task::spawn_blocking(solve).await?)
}

impl Round {
    fn allows(&self, a: usize, b: usize) -> bool {
        a != b && !self.barred.contains(&(self.members[a.min(b)], self.members[a.max(b)]))
    }
}

impl Crowd for Round {
    fn fit(&self, a: usize, b: usize) -> Option<f32> {
        self.allows(a, b).then(|| self.judge.fit(&self.traits[a], &self.traits[b]))
    }

    /// The nearest in each aspect of fit, by words and by meaning.
    fn likely(&self, among: &[usize]) -> Vec<Vec<usize>> {
        let sides = [Stance::Offers, Stance::Seeks]
            .map(|side| SideIndex::new(among.iter().map(|one| self.traits[*one].side(side))));
        let mut sums = vec![0.0; among.len()];
        let likely = |(at, a): (usize, &usize)| {
            let mut likely = Vec::new();
            for (mine, theirs, _) in ASPECTS {
                let (topics, theirs) = (&self.traits[*a].side(mine).topics, &sides[theirs as usize]);
                let sketch = sides[mine as usize].sketches[at].as_ref();
                let by_meaning = sketch.map(|sketch| theirs.by_meaning(sketch, at)).unwrap_or_default();
                for near in [theirs.by_words(topics, at, &mut sums), by_meaning] {
                    likely.extend(
                        near.into_iter()
                            .map(|other| among[other])
                            .filter(|b| self.allows(*a, *b))
                            .take(LIKELY),
                    );
                }
            }
            likely.sort_unstable();
            likely.dedup();
            likely
        };
        among.iter().enumerate().map(likely).collect()
    }
}

/// One side of many cards, laid out for finding the nearest.
#[derive(Default)]
struct SideIndex {
    /// Who has each topic, and with what weight.
    sharers: HashMap<usize, Vec<(usize, f32)>>,
    sketches: Vec<Option<Vec<u8>>>,
}

impl SideIndex {
    fn new<'a>(sides: impl Iterator<Item = &'a SideTraits>) -> Self {
        let mut all = Self::default();
        for (at, side) in sides.enumerate() {
            for (topic, weight) in &side.topics {
                all.sharers.entry(*topic).or_default().push((at, *weight));
            }
            all.sketches.push(side.meaning.as_ref().map(Point::sketch));
        }
        all
    }

    /// Each member starts `from` their own place, so that they do not all pick the same few.
    /// `sums` is room to work in, and is left at zero.
    fn by_words(&self, topics: &[(usize, f32)], from: usize, sums: &mut [f32]) -> Vec<usize> {
        let mut found = Vec::new();
        for (sharers, weight) in
            topics.iter().filter_map(|(topic, weight)| Some((self.sharers.get(topic)?, weight)))
        {
            let (before, after) = sharers.split_at(sharers.partition_point(|(other, _)| *other < from));
            for (other, their_weight) in after.iter().chain(before).take(MAX_SHARERS) {
                found.extend((sums[*other] == 0.0).then_some(*other));
                sums[*other] += weight * their_weight;
            }
        }
        best(found.into_iter().map(|other| (other, std::mem::take(&mut sums[other]))), NEAREST)
    }

    fn by_meaning(&self, sketch: &[u8], from: usize) -> Vec<usize> {
        let others = (from..self.sketches.len()).chain(0..from).take(MAX_SKETCHES);
        best(
            others
                .filter_map(|other| Some((other, vector::agreement(sketch, self.sketches[other].as_ref()?)))),
            NEAREST,
        )
    }
}
