use std::collections::{HashMap, HashSet};

use appliance::community::MemberId;
use appliance::matching::search::pair;
use fastrand::Rng;

use super::community::Community;
use super::endpoint::{Endpoint, SMALL};

type Pair = (MemberId, MemberId);

/// Members whose fit is known. Every card has as many words, and every word is on two cards, so that a
/// pair's fit is in proportion to the words that it shares.
struct Round {
    members: Vec<MemberId>,
    shared: HashMap<Pair, usize>,
    barred: HashSet<Pair>,
}

impl Round {
    async fn new(
        community: &Community,
        rng: &mut Rng,
        count: usize,
        shared: &[(usize, usize, usize)],
    ) -> Self {
        let mut cards = vec![Vec::new(); count];
        let mut word = || (0..12).map(|_| rng.lowercase()).collect::<String>();
        for (a, b, words) in shared {
            for word in (0..*words).map(|_| word()) {
                cards[*a].push(word.clone());
                cards[*b].push(word);
            }
        }
        // The padding is shared with someone who takes no part.
        let length = cards.iter().map(Vec::len).max().unwrap_or(0);
        for at in 0..count {
            let padding: Vec<String> = (cards[at].len()..length).map(|_| word()).collect();
            cards[at].extend(padding.clone());
            cards.push(padding);
        }
        let members =
            community.join_all(cards.iter().map(|words| words.join(" ")).collect()).await[..count].to_vec();
        let mut round = Self { members, shared: HashMap::new(), barred: HashSet::new() };
        for (a, b, words) in shared {
            *round.shared.entry(ordered(round.members[*a], round.members[*b])).or_default() += words;
        }
        round
    }

    /// The pairs proper and the extra ones, once the rules that always hold are checked.
    async fn pair(&self, community: &Community) -> (Vec<Pair>, Vec<Pair>) {
        let pairs = pair(&community.store, self.members.clone(), self.barred.clone()).await.unwrap();
        let reversed = self.members.iter().rev().copied().collect();
        assert_eq!(pairs, pair(&community.store, reversed, self.barred.clone()).await.unwrap());
        let (mut times, mut proper, mut extra) = (HashMap::<MemberId, usize>::new(), Vec::new(), Vec::new());
        for (a, b) in pairs {
            assert!(a < b && !self.barred.contains(&(a, b)));
            match [a, b].map(|member| *times.entry(member).and_modify(|times| *times += 1).or_insert(1)) {
                [1, 1] => proper.push((a, b)),
                [1, 2] | [2, 1] => extra.push((a, b)),
                times => panic!("paired {times:?} times"),
            }
        }
        for left in self.members.iter().filter(|member| !times.contains_key(member)) {
            let is_free = |other: &MemberId| {
                times.get(other) == Some(&1) && proper.iter().any(|(a, b)| a == other || b == other)
            };
            assert!(
                self.members
                    .iter()
                    .all(|other| !is_free(other) || self.barred.contains(&ordered(*left, *other)))
            );
        }
        (proper, extra)
    }

    fn total(&self, pairs: &[Pair]) -> usize {
        pairs.iter().filter_map(|pair| self.shared.get(pair)).sum()
    }

    /// The most pairs, and then the most shared words, by trying everything.
    fn best(&self, members: &[MemberId]) -> (usize, usize) {
        let Some((first, rest)) = members.split_first() else { return (0, 0) };
        let with = |other: &MemberId| {
            let (pairs, words) =
                self.best(&Vec::from_iter(rest.iter().copied().filter(|member| member != other)));
            (pairs + 1, words + self.total(&[(*first, *other)]))
        };
        rest.iter()
            .filter(|other| !self.barred.contains(&(*first, **other)))
            .map(with)
            .fold(self.best(rest), Ord::max)
    }
}

fn ordered(a: MemberId, b: MemberId) -> Pair {
    (a.min(b), a.max(b))
}

#[tokio::test]
async fn a_small_round_is_the_best_there_is() {
    let (community, mut rng) = (Community::new(None).await, Rng::with_seed(1));
    for case in 0..120 {
        let count = case % 10;
        let all: Vec<(usize, usize)> = (0..count).flat_map(|b| (0..b).map(move |a| (a, b))).collect();
        let shared: Vec<_> = all.iter().map(|(a, b)| (*a, *b, rng.usize(..4))).collect();
        let mut round = Round::new(&community, &mut rng, count, &shared).await;
        let share = rng.f32();
        round.barred.extend(
            all.iter().filter(|_| rng.f32() < share).map(|(a, b)| (round.members[*a], round.members[*b])),
        );
        let (pairs, _) = round.pair(&community).await;
        assert_eq!((pairs.len(), round.total(&pairs)), round.best(&round.members), "case {case}");
    }
}

#[tokio::test]
async fn the_odd_one_out_joins_their_best_allowed_partner() {
    let community = Community::new(None).await;
    let shared = [(0, 1, 9), (2, 3, 9), (4, 0, 3), (4, 2, 2), (4, 1, 1)];
    let mut round = Round::new(&community, &mut Rng::with_seed(1), 6, &shared).await;
    let members = round.members.clone();
    round.barred.extend(members[..5].iter().map(|other| (*other, members[5])));
    assert_eq!(round.pair(&community).await.1, [(members[0], members[4])]);
    round.barred.insert((members[0], members[4]));
    assert_eq!(round.pair(&community).await.1, [(members[2], members[4])]);
}

#[tokio::test]
async fn a_large_round_is_close_to_the_best() {
    let endpoint = Endpoint::start().await;
    for embeddings in [None, Some((&endpoint, SMALL))] {
        let (community, mut rng) = (Community::new(embeddings).await, Rng::with_seed(2));
        // In each four, the pair that fits best is not in the best pairing, which shares 6 words.
        let four = |at| [(at, at + 1, 3), (at + 1, at + 2, 4), (at + 2, at + 3, 3)];
        let shared: Vec<_> = (0..320).step_by(4).flat_map(four).collect();
        let round = Round::new(&community, &mut rng, 321, &shared).await;
        let (pairs, extra) = round.pair(&community).await;
        assert_eq!((pairs.len(), extra.len()), (160, 1));
        assert!(round.total(&pairs) >= 80 * 6 * 95 / 100, "{}", round.total(&pairs));
    }
}

#[tokio::test]
async fn a_large_round_makes_room_for_those_with_few_to_choose_from() {
    let (community, mut rng) = (Community::new(None).await, Rng::with_seed(3));
    let shared: Vec<_> = (0..400).step_by(2).map(|at| (at, at + 1, 1)).collect();
    let mut round = Round::new(&community, &mut rng, 520, &shared).await;
    // The last 120 fit no one, and have all met each other.
    let veterans = &round.members[400..];
    round.barred.extend(veterans.iter().flat_map(|a| veterans.iter().map(|b| ordered(*a, *b))));
    assert_eq!(round.pair(&community).await.0.len(), 260);
}
