//! What goes with what, from `related.txt` and `needs.txt` in `assets/search`.

use std::sync::LazyLock;

use super::table::{self, Table};
use super::tokens::{is_vague, stem, words};

/// A word that calls for more kinds of people than this points to none.
const MAX_KINDS: usize = 6;

/// The stems of each topic, under each of them.
static TOPICS: LazyLock<Table> = LazyLock::new(|| {
    let row = |line: &String| {
        let topic = stems(line);
        let text = topic.join(" ");
        (topic, text)
    };
    table::lines("related.txt").iter().map(row).collect()
});
/// The stems that name a kind of person, under those of what they are needed for.
static HELPERS: LazyLock<Table> =
    LazyLock::new(|| by_needs(|names, needs| (stems(needs), stems(names).join(" "))));
/// The other way round, in words.
static NEEDS: LazyLock<Table> = LazyLock::new(|| {
    by_needs(|names, needs| (stems(names), format!("{}, {needs}", names.split(' ').next().unwrap_or(names))))
});

/// The stems that share a topic with `stem`: `dentist` for `orthodontist`.
pub fn neighbours(stem: &str) -> Vec<&'static str> {
    others(TOPICS.get(stem), stem)
}

/// The stems for those whom `stem` calls for: `roofer` for `leak`.
pub fn helpers(stem: &str) -> Vec<&'static str> {
    let kinds = HELPERS.get(stem);
    if kinds.len() > MAX_KINDS { Vec::new() } else { others(kinds, stem) }
}

/// What people need of each kind of person that `text` names, in its order.
pub fn needs_met_by(text: &str) -> Vec<&'static str> {
    let mut found = Vec::new();
    for needs in stems(text).iter().flat_map(|stem| NEEDS.get(stem)) {
        found.extend((!found.contains(&needs)).then_some(needs));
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

fn stems(text: &str) -> Vec<String> {
    let telling = words(text).into_iter().filter(|word| !word.is_filler());
    telling.map(|word| stem(&word.text)).filter(|stem| !is_vague(stem)).collect()
}
