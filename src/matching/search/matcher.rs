//! Pairs off numbered people: as many as possible, then for the best total fit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::search::best;

/// Up to this many are matched exactly, which takes cubic time.
const MAX_EXACT: usize = 300;
const MAX_PASSES: usize = 8;
const NEIGHBOURHOOD: usize = 60;
const SWEEPS: usize = 3;

/// The people to pair, numbered from 0.
pub trait Crowd {
    /// `None` if the two may not be paired.
    fn fit(&self, a: usize, b: usize) -> Option<f32>;

    /// For each of `among`, a few of the others who are likely to fit them best.
    fn likely(&self, among: &[usize]) -> Vec<Vec<usize>>;
}

struct Matcher<'a, C> {
    crowd: &'a C,
    partners: Vec<Option<usize>>,
}

/// Whoever is left over joins someone who has a partner already, so that no one has more than two.
pub fn pairs(crowd: &impl Crowd, count: usize) -> Vec<(usize, usize)> {
    let mut matcher = Matcher { crowd, partners: vec![None; count] };
    if count <= MAX_EXACT {
        matcher.solve(&matcher.single());
    } else {
        matcher.approximate();
    }
    matcher.with_leftovers()
}

impl<C: Crowd> Matcher<'_, C> {
    fn single(&self) -> Vec<usize> {
        (0..self.partners.len()).filter(|one| self.partners[*one].is_none()).collect()
    }

    /// The fit as a whole number, which the algorithm needs to be exact.
    fn weight(&self, a: usize, b: usize) -> Option<i32> {
        Some(1 + (self.crowd.fit(a, b)? * 100_000.0) as i32)
    }

    fn join(&mut self, a: usize, b: usize) {
        (self.partners[a], self.partners[b]) = (Some(b), Some(a));
    }

    /// Matches `group` afresh with Edmonds' blossom algorithm. It must hold the partners of all who are in it.
    fn solve(&mut self, group: &[usize]) {
        let mut edges = Vec::new();
        for (i, a) in group.iter().enumerate() {
            self.partners[*a] = None;
            edges.extend((i + 1..group.len()).filter_map(|j| Some((i, j, self.weight(*a, group[j])?))));
        }
        for (i, j) in mwmatching::Matching::new(edges).max_cardinality().solve().into_iter().enumerate() {
            self.partners[group[i]] = group.get(j).copied();
        }
    }

    /// Takes the best likely pairs first, and then matches each neighbourhood afresh.
    fn approximate(&mut self) {
        let mut neighbours = vec![Vec::new(); self.partners.len()];
        for _ in 0..MAX_PASSES {
            let single = self.single();
            if single.len() <= MAX_EXACT {
                break;
            }
            let mut edges = Vec::new();
            for (a, likely) in single.iter().zip(self.crowd.likely(&single)) {
                edges.extend(likely.into_iter().filter_map(|b| Some((self.weight(*a, b)?, *a, b))));
            }
            edges.sort_unstable_by(|a, b| b.cmp(a));
            for (weight, a, b) in edges {
                neighbours[a].push((weight, b));
                neighbours[b].push((weight, a));
                if self.partners[a].is_none() && self.partners[b].is_none() {
                    self.join(a, b);
                }
            }
        }
        self.pair_the_rest();
        let (mut everyone, mut rng) = (Vec::from_iter(0..self.partners.len()), fastrand::Rng::with_seed(0));
        for _ in 0..SWEEPS {
            rng.shuffle(&mut everyone);
            let mut is_taken = vec![false; everyone.len()];
            for first in &everyone {
                self.solve(&self.neighbourhood(*first, &neighbours, &mut is_taken));
            }
        }
    }

    /// Grows a group from `first` along the best fits, a pair at a time.
    fn neighbourhood(
        &self,
        first: usize,
        neighbours: &[Vec<(i32, usize)>],
        is_taken: &mut [bool],
    ) -> Vec<usize> {
        let (mut group, mut next) = (Vec::new(), BinaryHeap::from([(0, first)]));
        while let Some((_, found)) = next.pop().filter(|_| group.len() < NEIGHBOURHOOD) {
            for one in [Some(found), self.partners[found]].into_iter().flatten() {
                if !std::mem::replace(&mut is_taken[one], true) {
                    group.push(one);
                    next.extend(&neighbours[one]);
                }
            }
        }
        group
    }

    /// Pairs those whom no one is likely to fit, parting other pairs where only that makes room.
    fn pair_the_rest(&mut self) {
        let mut single = self.single();
        while single.len() > MAX_EXACT
            && let Some(a) = single.pop()
        {
            if let Some(at) = single.iter().rposition(|b| self.crowd.fit(a, *b).is_some()) {
                self.join(a, single.remove(at));
            }
        }
        self.solve(&single);
        let stuck = self.single();
        for few in stuck.chunks(MAX_EXACT / 6).filter(|few| few.len() > 1) {
            let mut group = few.to_vec();
            for a in few {
                let allowed = |b: &usize| !group.contains(b) && self.crowd.fit(*a, *b).is_some();
                let pairs =
                    (0..self.partners.len()).filter(allowed).filter_map(|b| Some([b, self.partners[b]?]));
                let freed: Vec<usize> = pairs.take(MAX_EXACT / 2 / few.len()).flatten().collect();
                group.extend(freed);
            }
            group.sort_unstable();
            group.dedup();
            self.solve(&group);
        }
    }

    fn with_leftovers(self) -> Vec<(usize, usize)> {
        let everyone = 0..self.partners.len();
        let mut pairs: Vec<_> =
            everyone.clone().filter_map(|a| Some((a, self.partners[a].filter(|b| a < *b)?))).collect();
        let mut has_room: Vec<bool> = self.partners.iter().map(Option::is_some).collect();
        let mut left = self.single();
        // Those with the fewest to choose from choose first.
        left.sort_by_cached_key(|a| {
            Reverse(everyone.clone().filter(|b| self.crowd.fit(*a, *b).is_none()).count())
        });
        for a in left {
            let hosts =
                everyone.clone().filter(|b| has_room[*b]).filter_map(|b| Some((b, self.crowd.fit(a, b)?)));
            if let Some(b) = best(hosts, 1).pop() {
                has_room[b] = false;
                pairs.push((a.min(b), a.max(b)));
            }
        }
        pairs
    }
}
