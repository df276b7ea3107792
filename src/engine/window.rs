//! How much history goes into a prompt, and when and where to compact it. All sizes are in tokens.
//!
//! A thread only grows at its end until it is compacted in one go. So the start of a prompt stays
//! the same from turn to turn, and a provider's prefix cache covers it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use unicode_segmentation::UnicodeSegmentation;

use super::history::{self, Exchange};
use super::message::Message;

/// Compaction leaves this many exchanges word for word, where they fit.
pub const KEPT: usize = 10;
/// Short exchanges are compacted at this count, long before they fill the context: every one is paid for in every prompt.
const MOST: usize = 24;

/// The newest exchanges that fit in `room`.
pub fn fit(exchanges: &[Exchange], room: usize) -> &[Exchange] {
    &exchanges[exchanges.len() - count_within(exchanges.iter().rev().map(Exchange::tokens), room)..]
}

/// `exchanges` as the messages of a prompt.
pub fn messages(exchanges: &[Exchange]) -> impl Iterator<Item = Message> {
    exchanges.iter().flat_map(Exchange::messages)
}

/// Whether to compact now, while there is still room for the next turn or two.
pub fn is_crowded(exchanges: &[Exchange], room: usize) -> bool {
    exchanges.len() >= MOST || exchanges.iter().map(Exchange::tokens).sum::<usize>() > room * 3 / 4
}

/// How many of the oldest exchanges to fold into notes, so that at most `keep` remain and
/// they leave half of `room` free.
pub fn to_fold(exchanges: &[Exchange], keep: usize, room: usize) -> usize {
    exchanges.len() - count_within(exchanges.iter().rev().take(keep).map(Exchange::spoken_tokens), room / 2)
}

/// How many of `sizes`, from the first, add up to no more than `room`.
pub(super) fn count_within(sizes: impl Iterator<Item = usize>, room: usize) -> usize {
    let mut used = 0;
    sizes
        .take_while(|size| {
            used += size;
            used <= room
        })
        .count()
}

/// `exchanges` with each answer cut down to the sentences that `matter`, and its last one, which the
/// member's next message may be answering. What the member said stays whole.
///
/// Notes and summaries are made from this, and outlast the erasure of anyone else. So what was said of others is left out.
pub fn abridged(exchanges: &[Exchange], matter: fn(&str) -> bool) -> Vec<Exchange> {
    let cut = |exchange: &Exchange| {
        if !exchange.about.is_empty() {
            return Exchange { asked: history::without_quotes(&exchange.asked), ..Exchange::default() };
        }
        let sentences: Vec<&str> = exchange.answer.unicode_sentences().collect();
        let (last, rest) = sentences.split_last().unwrap_or((&"", &[]));
        let kept = rest.iter().filter(|sentence| matter(sentence));
        Exchange {
            asked: exchange.asked.clone(),
            answer: kept.chain([last]).copied().collect(),
            ..Exchange::default()
        }
    };
    exchanges.iter().map(cut).collect()
}

pub fn is_question(sentence: &str) -> bool {
    sentence.contains(['?', '？', '؟'])
}

/// Whether a sentence is more than talk: a question, or one with a name, handle, number, link or emphasis.
/// In a script without capitals there is no telling, so all are.
pub fn is_specific(sentence: &str) -> bool {
    let is_name =
        |word: &str| word.chars().any(char::is_uppercase) && word.split(['\'', '’']).next() != Some("I");
    let is_mark = |c: char| {
        c.is_numeric() || "`/*:".contains(c) || (c.is_alphabetic() && !c.is_lowercase() && !c.is_uppercase())
    };
    is_question(sentence) || sentence.contains(is_mark) || sentence.split_whitespace().skip(1).any(is_name)
}

/// Exchanges as data for a model to read, without tool traffic, in about `room` tokens at most.
/// The longest messages give way first.
pub fn transcript(exchanges: &[Exchange], room: usize) -> Value {
    let sizes = || exchanges.iter().flat_map(|exchange| [exchange.asked.len(), exchange.answer.len()]);
    let mut most = sizes().max().unwrap_or(0);
    while most > 40 && sizes().map(|size| size.min(most)).sum::<usize>() > room * 4 {
        most = most * 3 / 4;
    }
    let cut = |text: &str| text[..text.floor_char_boundary(most)].to_owned();
    exchanges
        .iter()
        .flat_map(|exchange| {
            [json!({ "member": cut(&exchange.asked) }), json!({ "host": cut(&exchange.answer) })]
        })
        .collect()
}

/// What to compact a thread down to.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Compaction {
    /// The tokens that a prompt has for history.
    pub(super) room: usize,
    /// The most exchanges to leave word for word.
    pub(super) keep: usize,
    /// The start of the thread that was found too long, if that is the reason.
    pub(super) crowded_from: Option<i64>,
}
