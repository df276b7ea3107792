//! Pairs for a round.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::best;
use super::fit::{ASPECTS, Judge, Traits};
use super::matcher::{self, Crowd};
use crate::community::MemberId;
use crate::community::terms::Side;
use crate::store::Store;

/// Cards for each turn on a reader.
const PAGE: usize = 200;
/// How many likely partners each member of a large round is compared with in full.
const LIKELY: usize = 16;
/// Of those who share a topic, how many each member is held against.
const MOST_SHARERS: usize = 400;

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

    fn likely(&self, among: &[usize]) -> Vec<Vec<usize>> {
        let sharers = [Side::Offers, Side::Seeks].map(|side| {
            let mut sharers: HashMap<usize, Vec<(usize, f32)>> = HashMap::new();
            for (at, one) in among.iter().enumerate() {
                for (topic, weight) in &self.traits[*one].side(side).topics {
                    sharers.entry(*topic).or_default().push((at, *weight));
                }
            }
            sharers
        });
        let likely = |(at, a): (usize, &usize)| {
            let mut guesses = vec![0.0; among.len()];
            for (mine, theirs, aspect) in ASPECTS {
                for (topic, weight) in &self.traits[*a].side(mine).topics {
                    let Some(sharers) = sharers[theirs as usize].get(topic) else { continue };
                    // Each member starts at their own place, so that they do not all pick the same few.
                    let (before, after) = sharers.split_at(sharers.partition_point(|(other, _)| *other < at));
                    for (other, their_weight) in after.iter().chain(before).take(MOST_SHARERS) {
                        guesses[*other] += aspect * weight * their_weight;
                    }
                }
            }
            let (before, after) = (0..at, at + 1..among.len());
            let others: Vec<usize> = before.chain(after).filter(|other| guesses[*other] > 0.0).collect();
            let ranked = best(others.into_iter().map(|other| (among[other], guesses[other])), 4 * LIKELY);
            ranked.into_iter().map(|(b, _)| b).filter(|b| self.allows(*a, *b)).take(LIKELY).collect()
        };
        among.iter().enumerate().map(likely).collect()
    }
}
