//! Keeps the search index in step with the cards. Triggers do the rest, and all the removing.

use std::collections::BTreeMap;

use anyhow::Result;
use unicode_segmentation::UnicodeSegmentation;

use super::MemberId;
use super::directory::{self, Person};
use super::terms::{self, Sides};
use crate::clock::{self, SECOND};
use crate::jobs;
use crate::store::{Json, Tx};

/// The kind of the job that embeds whatever has no vector yet.
pub const EMBED: &str = "embed";

/// Brings the search index in step with the member's card and name.
pub(super) fn update(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    let Person { name, card: Some(card), .. } = directory::person(tx, member)? else { return Ok(()) };
    let Sides { about, interests, seeks } = Sides::of(&card);
    let [about, interests, seeks] = [about, interests, seeks].map(|text| terms::with_english(&text).0);
    let fields = [name, about, interests, seeks].map(|text| indexed(&text));
    let stems: BTreeMap<&String, String> =
        fields.iter().flatten().map(|word| (word, terms::stem(word))).collect();
    let [name, about, interests, seeks] = fields.each_ref().map(|words| words.join(" "));

    tx.run("DELETE FROM card_words WHERE member_id = ?", [member])?;
    tx.run(
        "INSERT INTO card_words (member_id, name, about, interests, seeks) VALUES (?, ?, ?, ?, ?)",
        (member, name, about, interests, seeks),
    )?;
    tx.run(
        "INSERT INTO vocabulary (word, stem, cards) SELECT key, value, 1 FROM json_each(?) WHERE true
         ON CONFLICT DO UPDATE SET cards = cards + 1",
        [Json(stems)],
    )?;
    embed_soon(tx)
}

/// Even with `secure-delete`, FTS5 keeps the start of a page's first word as that page's key. Only this removes it.
pub fn rebuild(tx: &Tx<'_>) -> Result<()> {
    tx.run("INSERT INTO card_index (card_index) VALUES ('rebuild')", []).map(drop)
}

/// Makes the job due, if embeddings are on. It waits a moment, to fill its batch.
pub fn embed_soon(tx: &Tx<'_>) -> Result<()> {
    if !tx.exists("SELECT 1 FROM embedding_model", [])? {
        return Ok(());
    }
    // By the clock's whole seconds, so that a stream of cards cannot keep putting it off.
    jobs::schedule(tx, EMBED, "", (clock::now() / SECOND + 1) * SECOND)
}

/// The words of `text`, then the characters of its scripts without spaces, where one can be a word.
fn indexed(text: &str) -> Vec<String> {
    let mut words: Vec<String> = terms::words(text).into_iter().map(|word| word.text).collect();
    let unspaced = words.iter().filter(|word| word.starts_with(terms::is_unspaced));
    let mut characters: Vec<String> =
        unspaced.flat_map(|word| word.graphemes(true)).map(Into::into).collect();
    characters.dedup();
    words.append(&mut characters);
    words
}
