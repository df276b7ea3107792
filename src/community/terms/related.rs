//! What goes with what, from `related.txt` and `needs.txt` in `assets/search`.

use std::sync::LazyLock;

use super::table::{self, Table};
use super::{is_vague, stem, words};

/// A word that calls for more kinds of people than this points to none.
const MOST_KINDS: usize = 6;

/// The stems of each topic, under each of them.
static TOPICS: LazyLock<Table> = LazyLock::new(|| {
    table::lines("related.txt").iter().map(|line| (stems(line), stems(line).join(" "))).collect()
});
/// The stems that name a kind of person by themselves, under those of what that person is needed for.
static HELPERS: LazyLock<Table> = LazyLock::new(|| {
    by_needs(|names, needs| {
        let single = Vec::from_iter(names.split(' ').filter(|name| !name.contains('_')).flat_map(stems));
        (if single.is_empty() { Vec::new() } else { stems(needs) }, single.join(" "))
    })
});
/// The other way round, in words. A name of two words, written `event_planner`, is filed under both stems together.
static NEEDS: LazyLock<Table> = LazyLock::new(|| {
    by_needs(|names, needs| {
        let keys = names.split(' ').map(|name| all_stems(name).join(" ")).filter(|key| !is_vague(key));
        (keys.collect(), format!("{}, {needs}", names.split(' ').next().unwrap_or(names).replace('_', " ")))
    })
});

/// The stems that share a topic with `stem`: `dentist` for `orthodontist`.
pub fn neighbours(stem: &str) -> Vec<&'static str> {
    others(TOPICS.get(stem), stem)
}

/// The stems for those whom `stem` calls for: `roofer` for `leak`.
pub fn helpers(stem: &str) -> Vec<&'static str> {
    let kinds = HELPERS.get(stem);
    if kinds.len() > MOST_KINDS { Vec::new() } else { others(kinds, stem) }
}

/// What people need of each kind of person that `text` names, in its order.
pub fn needs_met_by(text: &str) -> Vec<&'static str> {
    let (stems, mut found) = (all_stems(text), Vec::new());
    let mut rest = &stems[..];
    while let [first, ..] = rest {
        let pair = rest.get(..2).and_then(|pair| NEEDS.get(&pair.join(" ")).next());
        rest = &rest[1 + usize::from(pair.is_some())..];
        found.extend(pair.or_else(|| NEEDS.get(first).next()).filter(|needs| !found.contains(needs)));
    }
    found
}

fn others(lines: impl Iterator<Item = &'static str>, stem: &str) -> Vec<&'static str> {
    let mut found = Vec::from_iter(lines.flat_map(|line| line.split(' ')).filter(|other| *other != stem));
    found.sort_unstable();
    found.dedup();
    found
}

fn by_needs(row: fn(&str, &str) -> (Vec<String>, String)) -> Table {
    table::lines("needs.txt")
        .iter()
        .map(|line| table::halves(line))
        .map(|(names, needs)| row(names, needs))
        .collect()
}

fn all_stems(text: &str) -> Vec<String> {
    words(text).iter().filter(|word| !word.is_filler()).map(|word| stem(&word.text)).collect()
}

fn stems(text: &str) -> Vec<String> {
    all_stems(text).into_iter().filter(|stem| !is_vague(stem)).collect()
}
