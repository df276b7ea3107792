//! Keeps the search index in step with the cards.

use anyhow::Result;

use super::directory::{self, Person};
use super::{MemberId, terms};
use crate::store::Tx;

/// Brings the search index in step with the member's card and name.
pub(super) fn update(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    let Person { name, card: Some(card), .. } = directory::person(tx, member)? else { return Ok(()) };
    let [name, summary, interests, looking_for] =
        [name, card.summary, card.interests.join(", "), card.looking_for]
            .map(|text| terms::searchable(&text));
    tx.run(
        "INSERT OR REPLACE INTO card_index (rowid, name, summary, interests, looking_for) VALUES (?, ?, ?, ?, ?)",
        (member, name, summary, interests, looking_for),
    )?;
    Ok(())
}
