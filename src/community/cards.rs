//! Cards: the only thing about a member that others can read.

use anyhow::Result;

use super::{Author, Card, MemberId, Profile, index, members, memory, proposals};
use crate::clock::{self, Millis};
use crate::jobs;
use crate::store::{Db, Json, Tx};

/// The job that follows up a member's new card.
pub const PUBLISHED: &str = "published";

pub fn get(db: &Db, member: MemberId) -> Result<Option<Card>> {
    db.one("SELECT summary, interests, looking_for, typed FROM cards WHERE member_id = ?", [member], |row| {
        let profile = Profile {
            summary: row.get(0)?,
            interests: row.get::<_, Json<_>>(1)?.0,
            looking_for: row.get(2)?,
        };
        Ok(Card { profile, author: if row.get(3)? { Author::Member } else { Author::Model } })
    })
}

/// Makes `profile` public. The caller has the member's consent to this exact text.
pub fn publish(tx: &Tx<'_>, member: MemberId, profile: &Profile, author: Author) -> Result<()> {
    // A summary or a screened card can come through after a ban.
    if !members::is_in(tx, member)? {
        return Ok(());
    }
    publish_as_of(tx, member, profile, author, clock::now())?;
    jobs::enqueue(tx, PUBLISHED, &member.to_string(), &())
}

/// The same for a card from elsewhere, which is news to no one.
pub fn publish_as_of(
    tx: &Tx<'_>,
    member: MemberId,
    profile: &Profile,
    author: Author,
    at: Millis,
) -> Result<()> {
    let before = get(tx, member)?.map(|card| card.profile);
    tx.run(
        "INSERT INTO cards (member_id, summary, interests, looking_for, typed, created_at, published_at)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6)
         ON CONFLICT DO UPDATE SET summary = ?2, interests = ?3, looking_for = ?4, typed = ?5, published_at = ?6",
        (member, &profile.summary, Json(&profile.interests), &profile.looking_for, author == Author::Member, at),
    )?;
    proposals::withdraw_cards(tx, member)?;
    memory::set_hidden(tx, member, false, None)?;
    index::put(tx, member, before)
}

/// Takes the card down, and stops offers of a new one until the member asks. The card is kept for then.
pub fn hide(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    memory::count_hiding(tx, member)?;
    hide_again(tx, member)
}

/// Takes down a card that was typed before the member's last `/hide`, but passed the screener after it.
pub fn hide_again(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    let kept = get(tx, member)?.or(memory::get(tx, member)?.hidden_card);
    index::remove(tx, member)?;
    tx.run("DELETE FROM cards WHERE member_id = ?", [member])?;
    proposals::withdraw_cards(tx, member)?;
    memory::set_hidden(tx, member, true, kept.as_ref())
}
