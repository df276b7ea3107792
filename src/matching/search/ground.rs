//! What two cards have in common, in their own words.

use std::collections::HashSet;

use serde::Serialize;

use crate::community::Profile;
use crate::community::index::CardSides;
use crate::search::terms::{self, Stance, Word};

const MAX_TOPICS: usize = 3;

#[derive(Debug, Default, Serialize)]
pub struct Ground {
    /// What both are into.
    pub shared: Vec<String>,
    /// What the viewer seeks and the other has.
    pub sought: Vec<String>,
    /// What the other seeks and the viewer has.
    pub offered: Vec<String>,
}

pub fn common_ground(viewer: &Profile, other: &Profile) -> Ground {
    let (mine, theirs) = (CardSides::of(viewer), CardSides::of(other));
    let (i_have, they_have) = (stems(&mine.text(Stance::Offers)), stems(&theirs.text(Stance::Offers)));
    let listed = [(other, &i_have), (viewer, &they_have)].into_iter().flat_map(|(card, has)| {
        let is_shared = |interest: &&String| {
            let words = terms::words(interest).into_iter().filter(|word| !word.is_filler());
            let stems: HashSet<String> = words.map(|word| terms::stem(&word.text)).collect();
            stems.is_subset(has) && stems.iter().any(|stem| is_topic(stem))
        };
        card.interests.iter().filter(is_shared).cloned()
    });
    Ground {
        shared: distinct(listed.chain(phrases(&theirs.text(Stance::Offers), &mine.text(Stance::Offers)))),
        sought: distinct(phrases(&mine.seeks, &theirs.text(Stance::Offers))),
        offered: distinct(phrases(&theirs.seeks, &mine.text(Stance::Offers))),
    }
}

fn stems(text: &str) -> HashSet<String> {
    terms::words(text).iter().filter(|word| word.is_telling()).map(|word| terms::stem(&word.text)).collect()
}

fn is_topic(stem: &str) -> bool {
    !terms::is_vague(stem) && (stem.len() > 1 || stem == "c" || stem == "r")
}

/// The stretches of `text` that `other` also has, longest first.
fn phrases(text: &str, other: &str) -> Vec<String> {
    let (runs, other_runs) = (runs(text), runs(other));
    let mut found: Vec<(usize, String)> = Vec::new();
    for run in &runs {
        for other_run in &other_runs {
            let has = |word: &(Word, String)| other_run.iter().any(|(_, stem)| *stem == word.1);
            for part in run.split(|word| !has(word)) {
                let topics = part.iter().filter(|(_, stem)| is_topic(stem)).count();
                let Some(first) = part.iter().position(|(_, stem)| is_topic(stem)) else { continue };
                let span = part[first].0.span.start..part[part.len() - 1].0.span.end;
                let is_qualified = |run: &[(Word, String)]| {
                    let at = run.iter().position(|(_, stem)| *stem == part[first].1).unwrap_or(0);
                    run.get(at + topics).is_some_and(|(next, stem)| {
                        is_topic(stem) && !next.text.starts_with(terms::is_unspaced)
                    })
                };
                // "Rock climbing" and "rock music" share no rock.
                if !(topics == 1 && is_qualified(run) && is_qualified(other_run)) {
                    found.push((topics, text[span].into()));
                }
            }
        }
    }
    found.sort_by_key(|(topics, _)| std::cmp::Reverse(*topics));
    found.into_iter().map(|(_, phrase)| phrase).collect()
}

/// The words with their stems, in runs that no idle word or punctuation breaks.
fn runs(text: &str) -> Vec<Vec<(Word, String)>> {
    let words = terms::words(text);
    let adjoin = |a: &Word, b: &Word| {
        a.is_telling()
            && b.is_telling()
            && matches!(text.get(a.span.end..b.span.start), None | Some("" | " " | "-" | "."))
    };
    let runs = words.chunk_by(adjoin).filter(|run| run[0].is_telling());
    runs.map(|run| run.iter().map(|word| (word.clone(), terms::stem(&word.text))).collect()).collect()
}

/// The first few topics that repeat no word of an earlier one.
fn distinct(topics: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    let is_new = |topic: &String| {
        let stems = stems(topic);
        let is_new = stems.is_disjoint(&seen);
        seen.extend(stems);
        is_new
    };
    topics.into_iter().filter(is_new).take(MAX_TOPICS).collect()
}
