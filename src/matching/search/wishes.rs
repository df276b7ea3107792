//! Which standing wishes a card meets. A wish fires once, so a doubt means no.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use crate::community::terms::{self, Request, Side, Sides};
use crate::community::{MemberId, cards};
use crate::store::Db;

pub fn met_by(db: &Db, member: MemberId) -> Result<Vec<i64>> {
    let Some(card) = cards::get(db, member)? else { return Ok(Vec::new()) };
    let sides = Sides::of(&card.profile);
    let has = [Side::Offers, Side::Seeks].map(|side| {
        terms::words(&sides.text(side)).iter().map(|word| terms::stem(&word.text)).collect::<HashSet<_>>()
    });
    let (mut met, mut stems) = (Vec::new(), HashMap::new());
    db.each("SELECT id, wish FROM wishes WHERE matched_id IS NULL AND member_id != ?", [member], |row| {
        let wish = Request::of(row.get_ref(1)?.as_str()?);
        let (mut topics, mut found) = (0, 0);
        for word in wish.words {
            let stem = stems.entry(word.text).or_insert_with_key(|word| terms::stem(word));
            if !terms::is_vague(stem) {
                topics += 1;
                found += usize::from(has[wish.side as usize].contains(stem));
            }
        }
        if topics > 0 && found == topics {
            met.push(row.get(0)?);
        }
        Ok(())
    })?;
    Ok(met)
}
