//! Which standing wishes a card meets. A wish fires once, so a doubt means no.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::meanings::{Meanings, SURELY_ALIKE};
use super::sketches;
use super::vocabulary::Forms;
use crate::community::terms::{self, Request, Side, Sides};
use crate::community::{MemberId, cards};
use crate::store::{Db, Json};

const SHORTLIST: usize = 200;

/// The rarest of a wish's topics, under which it is filed, so that a card is held against few wishes.
pub fn topic_of(db: &Db, wish: &str) -> Result<Option<String>> {
    let stems = Request::of(wish).words.into_iter().map(|word| terms::stem(&word.text));
    let topics =
        stems.filter(|stem| !terms::is_vague(stem)).map(|stem| Ok((Forms::of(db, &stem)?.cards, stem)));
    Ok(topics.collect::<Result<Vec<_>>>()?.into_iter().min().map(|(_, stem)| stem))
}

pub fn met_by(db: &Db, member: MemberId) -> Result<Vec<i64>> {
    let Some(card) = cards::get(db, member)? else { return Ok(Vec::new()) };
    let sides = Sides::of(&card.profile);
    let has = [Side::Offers, Side::Seeks].map(|side| {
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
        let may_be_alike = wish.side == Side::Offers && wish.words.iter().all(|word| word.text.is_ascii());
        let (mut topics, mut found) = (0, 0);
        for word in wish.words {
            let stem = stems.entry(word.text).or_insert_with_key(|word| terms::stem(word));
            if !terms::is_vague(stem) {
                topics += 1;
                found += usize::from(has[wish.side as usize].contains(stem));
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
    if let Some(meanings) = Meanings::open(db)?
        && let Some(card) = meanings.of_card(db, member, Side::Offers)?
    {
        for wish in sketches::wishes_near(db, &card.whole, SHORTLIST)? {
            if meanings
                .of_wish(db, wish)?
                .is_some_and(|asked| meanings.likeness(&asked, &card) >= SURELY_ALIKE)
            {
                alike.insert(wish);
            }
        }
    }
    Ok(alike)
}
