//! A card as a document in search: which fields it has, and what is embedded for it.

use anyhow::Result;

use super::MemberId;
use super::profile::Profile;
use crate::ids::IdentityId;
use crate::search::terms::{self, Stance, Stances, related};
use crate::search::{self, Document, DocumentId, Facet, Field, Kind, Source};
use crate::store::{Db, Json, Tx};

/// A card's id in search is its member's. It has a facet for each [`Stance`].
pub const CARDS: Kind = Kind { number: 0, fields: &[NAME, ABOUT, INTERESTS, SEEKS], facet_count: 2 };
pub const NAME: Field = Field::proper_name("name");
pub const ABOUT: Field = Field::text("about");
pub const INTERESTS: Field = Field::text("interests");
pub const SEEKS: Field = Field::text("seeks");

/// Limits on the parts of one side that are embedded: its sentences and interests, the English for its foreign
/// words, and the trades whose uses are spelled out. With the whole, they fit in one request.
const MAX_OWN_PARTS: usize = 15;
const MAX_TRANSLATIONS: usize = 10;
const MAX_TRADES: usize = 2;

/// A card's text, sorted into what it offers and what it seeks. A typed card has both in its summary.
pub struct CardSides {
    /// The summary, without what it seeks or denies.
    pub about: String,
    pub interests: String,
    pub seeks: String,
}

impl CardSides {
    pub fn of(card: &Profile) -> Self {
        let mut sorted = Stances::of(&card.summary);
        sorted.add(Stance::Seeks, &card.looking_for);
        Self { about: sorted.offers, interests: card.interests.join(", "), seeks: sorted.seeks }
    }

    pub fn text(&self, side: Stance) -> String {
        match side {
            Stance::Offers => terms::join_sentences(&self.about, &self.interests),
            Stance::Seeks => self.seeks.clone(),
        }
    }
}

/// Where the vector for one side of a card is kept.
pub const fn facet(side: Stance) -> Facet {
    CARDS.facet(side as u8)
}

/// Indexes a card that has just been published. If it says what it said `before`, it is not embedded again.
pub(super) fn put(tx: &Tx<'_>, member: MemberId, before: Option<Profile>) -> Result<()> {
    match read(tx, member)? {
        Some((name, card)) if before.as_ref() != Some(&card) => {
            search::put(tx, &document(member, name, &card))
        }
        _ => Ok(()),
    }
}

/// Brings the words of the member's card, if they have one, in step with their name. Names are not embedded.
pub(super) fn update(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    let Some((name, card)) = read(tx, member)? else { return Ok(()) };
    search::put_words(tx, &document(member, name, &card))
}

/// Must go with every deletion of a card, including the one that cascades from its member.
pub(super) fn remove(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    search::remove(tx, CARDS, member.0)
}

pub struct CardSource;

impl Source for CardSource {
    fn kind(&self) -> Kind {
        CARDS
    }

    fn texts_to_embed(&self, db: &Db, id: DocumentId, facet: u8) -> Result<Vec<String>> {
        let side = if facet == Stance::Seeks as u8 { Stance::Seeks } else { Stance::Offers };
        Ok(read(db, IdentityId(id))?.map(|(_, card)| whole_and_parts(&card, side)).unwrap_or_default())
    }

    fn ids_after(&self, db: &Db, after: DocumentId, limit: u32) -> Result<Vec<DocumentId>> {
        let next = "SELECT member_id FROM cards WHERE member_id > ? ORDER BY member_id LIMIT ?";
        db.all(next, (after, limit), |row| row.get(0))
    }

    fn reindex(&self, tx: &Tx<'_>, id: DocumentId) -> Result<()> {
        update(tx, IdentityId(id))
    }
}

/// The member's name and card. `cards` and `members` call this file, so it cannot ask them.
fn read(db: &Db, member: MemberId) -> Result<Option<(String, Profile)>> {
    db.one(
        "SELECT name, summary, interests, looking_for FROM cards JOIN members ON id = member_id WHERE member_id = ?",
        [member],
        |row| {
            let (name, summary, Json(interests), looking_for) = row.try_into()?;
            Ok((name, Profile { summary, interests, looking_for }))
        },
    )
}

fn document(member: MemberId, name: String, card: &Profile) -> Document {
    let CardSides { about, interests, seeks } = CardSides::of(card);
    let fields = vec![(NAME, name), (ABOUT, about), (INTERESTS, interests), (SEEKS, seeks)];
    Document { kind: CARDS, id: member.0, fields }
}

/// One side of a card as a whole, and then its parts if it has several.
fn whole_and_parts(card: &Profile, side: Stance) -> Vec<String> {
    let sides = CardSides::of(card);
    let mut parts: Vec<&str> = match side {
        Stance::Offers => {
            card.interests.iter().map(String::as_str).chain(terms::sentences(&sides.about)).collect()
        }
        Stance::Seeks => terms::sentences(&sides.seeks).collect(),
    };
    parts.retain(|part| !terms::words(part).is_empty());
    parts.truncate(MAX_OWN_PARTS);
    // An English model makes nothing of other languages, and a small one little of what a trade is good for.
    let (whole, english) = terms::with_english(&sides.text(side));
    parts.extend(english.into_iter().take(MAX_TRANSLATIONS));
    parts.extend(related::needs_met_by(&whole).into_iter().take(MAX_TRADES));
    let whole = (parts.len() > 1).then_some(whole);
    whole.into_iter().chain(parts.into_iter().map(|part| part.trim().into())).collect()
}
