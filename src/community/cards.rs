//! Cards: the only thing about a member that others can read.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::directory::{self, Person};
use super::{MemberId, Profile, admission, consent, index, memory};
use crate::clock::{self, Millis};
use crate::jobs;
use crate::store::{Db, Json, Tx};

/// The job that follows up a member's new card.
pub const PUBLISHED: &str = "published";

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Card {
    pub profile: Profile,
    pub author: Author,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Author {
    Member,
    Model,
}

/// Something that happened in public.
#[derive(Serialize)]
pub struct Event {
    pub on: String,
    pub event: &'static str,
    #[serde(flatten)]
    pub person: Person,
}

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
    if !admission::is_in(tx, member)? {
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
    tx.run(
        "INSERT INTO cards (member_id, summary, interests, looking_for, typed, created_at, published_at)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6)
         ON CONFLICT DO UPDATE SET summary = ?2, interests = ?3, looking_for = ?4, typed = ?5, published_at = ?6",
        (member, &profile.summary, Json(&profile.interests), &profile.looking_for, author == Author::Member, at),
    )?;
    consent::withdraw_card_offers(tx, member)?;
    memory::set_hidden(tx, member, false, None)?;
    index::update(tx, member)
}

/// Takes the card down, and stops offers of a new one until the member asks. Their own words are kept for then.
pub fn hide(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    memory::count_hiding(tx, member)?;
    hide_again(tx, member)
}

/// Takes down a card that was typed before the member's last `/hide`, but passed the screener after it.
pub fn hide_again(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    let own = get(tx, member)?.filter(|card| card.author == Author::Member).map(|card| card.profile);
    let kept = own.or(memory::get(tx, member)?.hidden_card);
    tx.run("DELETE FROM cards WHERE member_id = ?", [member])?;
    consent::withdraw_card_offers(tx, member)?;
    memory::set_hidden(tx, member, true, kept.as_ref())
}

/// The activity feed. It is read from the cards, so it cannot show or outlive anything private.
pub fn feed(db: &Db, limit: u32) -> Result<Vec<Event>> {
    let recent: Vec<(MemberId, Millis, bool)> = db.all(
        "SELECT member_id, published_at, published_at = created_at FROM cards ORDER BY published_at DESC LIMIT ?",
        [limit],
        |row| row.try_into(),
    )?;
    recent
        .into_iter()
        .map(|(member, at, is_first)| {
            let event = if is_first { "published a card" } else { "updated their card" };
            Ok(Event { on: clock::date(at), event, person: directory::person(db, member)? })
        })
        .collect()
}
