//! Pairs off numbered people: as many as possible, then for the best total fit.

use std::cmp::Reverse;

use super::best::best;

/// Up to this many are matched exactly, which takes cubic time.
pub const MOST_EXACT: usize = 300;
const MOST_PASSES: usize = 8;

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
    if count <= MOST_EXACT {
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

    fn join(&mut self, a: usize, b: usize) {
        (self.partners[a], self.partners[b]) = (Some(b), Some(a));
    }

    /// Matches `group` afresh with Edmonds' blossom algorithm. It must hold the partners of all who are in it.
    fn solve(&mut self, group: &[usize]) {
        let mut edges = Vec::new();
        for (i, a) in group.iter().enumerate() {
            self.partners[*a] = None;
            let weight = |j: usize| Some((i, j, 1 + (self.crowd.fit(*a, group[j])? * 100_000.0) as i32));
            edges.extend((i + 1..group.len()).filter_map(weight));
        }
        for (i, j) in mwmatching::Matching::new(edges).max_cardinality().solve().into_iter().enumerate() {
            self.partners[group[i]] = group.get(j).copied();
        }
    }

    fn approximate(&mut self) {
        let mut edges = Vec::new();
        for _ in 0..MOST_PASSES {
            let single = self.single();
            if single.len() <= MOST_EXACT {
                break;
            }
            let from = edges.len();
            for (a, likely) in single.iter().zip(self.crowd.likely(&single)) {
                edges.extend(likely.into_iter().filter_map(|b| Some((self.crowd.fit(*a, b)?, *a, b))));
            }
            edges[from..].sort_by(|a, b| b.0.total_cmp(&a.0));
            for &(_, a, b) in &edges[from..] {
                if self.partners[a].is_none() && self.partners[b].is_none() {
                    self.join(a, b);
                }
            }
        }
        self.pair_the_rest();
        for _ in 0..MOST_PASSES {
            if edges.iter().filter(|(fit, a, b)| self.swap(*fit, *a, *b).is_some()).count() == 0 {
                break;
            }
        }
    }

    /// Pairs those whom no one is likely to fit, parting other pairs where only that makes room.
    fn pair_the_rest(&mut self) {
        let mut single = self.single();
        let mut stuck: Vec<usize> = Vec::new();
        while single.len() > MOST_EXACT {
            let Some(a) = single.pop() else { break };
            match single.iter().rposition(|b| self.crowd.fit(a, *b).is_some()) {
                Some(at) => self.join(a, single.remove(at)),
                None => stuck.push(a),
            }
        }
        self.solve(&single);
        stuck = self.single();
        for few in stuck.chunks(MOST_EXACT / 6).filter(|few| few.len() > 1) {
            let mut group = few.to_vec();
            for a in few {
                let allowed = |b: &usize| !group.contains(b) && self.crowd.fit(*a, *b).is_some();
                let pairs =
                    (0..self.partners.len()).filter(allowed).filter_map(|b| Some([b, self.partners[b]?]));
                let freed: Vec<usize> = pairs.take(MOST_EXACT / 2 / few.len()).flatten().collect();
                group.extend(freed);
            }
            group.sort_unstable();
            group.dedup();
            self.solve(&group);
        }
    }

    /// Pairs `a` with `b`, and their partners with each other, if that fits better.
    fn swap(&mut self, fit: f32, a: usize, b: usize) -> Option<()> {
        let (c, d) = (self.partners[a].filter(|c| *c != b)?, self.partners[b]?);
        let gain = fit + self.crowd.fit(c, d)? - self.crowd.fit(a, c)? - self.crowd.fit(b, d)?;
        (gain > 1e-4).then(|| {
            self.join(a, b);
            self.join(c, d);
        })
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
