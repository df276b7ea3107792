//! Which standing wishes a card meets. A wish fires once, so a doubt means no.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use crate::community::index::{self, CARDS, CardSides};
use crate::community::{MemberId, cards};
use crate::search::meanings::{Meanings, SURELY_ALIKE};
use crate::search::terms::{self, Request, Stance};
use crate::search::vocabulary::Forms;
use crate::search::{self, Document, DocumentId, Facet, Kind, Source, sketches};
use crate::store::{Db, Json, Tx};

/// A wish is embedded, but its words are not indexed: a card finds it by its topic instead.
pub const WISHES: Kind = Kind { number: 1, fields: &[], facet_count: 1 };
const WISH_TEXT: Facet = WISHES.facet(0);
const SHORTLIST: usize = 200;

/// Adds a wish that has just been stored to the index.
pub fn put_wish(tx: &Tx<'_>, id: i64) -> Result<()> {
    search::put(tx, &Document { kind: WISHES, id, fields: Vec::new() })
}

/// Must go with every deletion of a wish. A member's wishes must be deleted before the member is.
pub fn remove_wish(tx: &Tx<'_>, id: i64) -> Result<()> {
    search::remove(tx, WISHES, id)
}

pub struct WishSource;

impl Source for WishSource {
    fn kind(&self) -> Kind {
        WISHES
    }

    fn texts_to_embed(&self, db: &Db, id: DocumentId, _facet: u8) -> Result<Vec<String>> {
        Ok(Vec::from_iter(text_of(db, id)?))
    }

    fn ids_after(&self, db: &Db, after: DocumentId, limit: u32) -> Result<Vec<DocumentId>> {
        db.all("SELECT id FROM wishes WHERE id > ? ORDER BY id LIMIT ?", (after, limit), |row| row.get(0))
    }

    /// A topic goes by its rarity among cards, which have the lower kind and so are rebuilt first.
    fn reindex(&self, tx: &Tx<'_>, id: DocumentId) -> Result<()> {
        let Some(wish) = text_of(tx, id)? else { return Ok(()) };
        tx.run("UPDATE wishes SET topic = ? WHERE id = ?", (topic_of(tx, &wish)?, id)).map(drop)
    }
}

pub fn ids_of(db: &Db, member: MemberId) -> Result<Vec<i64>> {
    db.all("SELECT id FROM wishes WHERE member_id = ?", [member], |row| row.get(0))
}

fn text_of(db: &Db, id: i64) -> Result<Option<String>> {
    db.value("SELECT wish FROM wishes WHERE id = ?", [id])
}

/// The rarest of a wish's topics, under which it is filed, so that a card is held against few wishes.
pub fn topic_of(db: &Db, wish: &str) -> Result<Option<String>> {
    let stems = Request::of(wish).words.into_iter().map(|word| terms::stem(&word.text));
    let topics = stems
        .filter(|stem| !terms::is_vague(stem))
        .map(|stem| Ok((Forms::of(db, CARDS, &stem)?.documents, stem)));
    Ok(topics.collect::<Result<Vec<_>>>()?.into_iter().min().map(|(_, stem)| stem))
}

/// The ids of other members' open wishes that this member's card meets, oldest first.
pub fn met_by(db: &Db, member: MemberId) -> Result<Vec<i64>> {
    let Some(card) = cards::get(db, member)? else { return Ok(Vec::new()) };
    let sides = CardSides::of(&card.profile);
    let has = [Stance::Offers, Stance::Seeks].map(|side| {
        let (text, _) = terms::with_english(&sides.text(side));
        terms::words(&text).iter().map(|word| terms::stem(&word.text)).collect::<HashSet<_>>()
    });
    let alike = alike(db, member)?;
    let (mut met, mut stems) = (Vec::new(), HashMap::new());
    let likely = "SELECT id, wish FROM wishes WHERE matched_id IS NULL AND member_id != ?
                  AND (topic IN (SELECT value FROM json_each(?)) OR id IN (SELECT value FROM json_each(?))) ORDER BY +id";
    db.all(likely, (member, Json(Vec::from_iter(has.iter().flatten())), Json(&alike)), |row| {
        let (id, wish) = (row.get(0)?, Request::of(row.get_ref(1)?.as_str()?));
        // To a model, a Python developer is much like a Rust developer, so it is asked only where no word is
        // shared. And to one that does not know a script, all text in that script is alike.
        let may_be_alike =
            wish.stance == Stance::Offers && wish.words.iter().all(|word| word.text.is_ascii());
        let (mut topics, mut found) = (0, 0);
        for word in wish.words {
            let stem = stems.entry(word.text).or_insert_with_key(|word| terms::stem(word));
            if !terms::is_vague(stem) {
                topics += 1;
                found += usize::from(has[wish.stance as usize].contains(stem));
            }
        }
        if topics > 0 && (found == topics || (found == 0 && may_be_alike && alike.contains(&id))) {
            met.push(id);
        }
        Ok(())
    })?;
    Ok(met)
}

/// The wishes that mean what the card offers.
fn alike(db: &Db, member: MemberId) -> Result<HashSet<i64>> {
    let mut alike = HashSet::new();
    if let Some(meanings) = Meanings::open(db, CARDS)?
        && let Some(card) = meanings.of(db, index::facet(Stance::Offers), member.0)?
    {
        for wish in sketches::nearest(db, WISH_TEXT, &card.whole, SHORTLIST)? {
            if meanings
                .of(db, WISH_TEXT, wish)?
                .is_some_and(|asked| meanings.likeness(&asked.whole, &card) >= SURELY_ALIKE)
            {
                alike.insert(wish);
            }
        }
    }
    Ok(alike)
}
