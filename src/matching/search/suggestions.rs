//! Whom a member might like to meet.

use std::collections::BTreeSet;

use anyhow::Result;

use super::fit::{ASPECTS, Judge};
use crate::community::index::{self, CARDS};
use crate::community::{MemberId, blocks};
use crate::ids::IdentityId;
use crate::search::keywords::{self, Term};
use crate::search::terms::Stance;
use crate::search::vocabulary::Forms;
use crate::search::{best, sketches};
use crate::store::Db;

const SHORTLIST: usize = 100;

pub fn for_member(db: &Db, member: MemberId, limit: usize) -> Result<Vec<MemberId>> {
    let mut judge = Judge::new(db)?;
    let mine = judge.read(db, member)?;
    let mut others = BTreeSet::new();
    for side in [Stance::Offers, Stance::Seeks] {
        let term = |(topic, weight): &(usize, f32)| {
            Ok(Term { forms: Forms::of(db, CARDS, &judge.topics[*topic].0)?, weight: *weight })
        };
        let terms: Vec<Term> = mine.side(side).topics.iter().map(term).collect::<Result<_>>()?;
        others.extend(keywords::shortlist(db, CARDS, &terms, SHORTLIST)?);
    }
    for (side, their_side, _) in ASPECTS {
        if let Some(meaning) = &mine.side(side).meaning {
            others.extend(sketches::nearest(db, index::facet(their_side), meaning, SHORTLIST)?);
        }
    }
    let mut fitting = Vec::new();
    for other in others.into_iter().map(IdentityId).filter(|other| *other != member) {
        let theirs = judge.read(db, other)?;
        let fit = judge.fit(&mine, &theirs);
        if fit >= judge.least_fit() && !blocks::stands_between(db, member, other)? {
            fitting.push((other, fit));
        }
    }
    Ok(best(fitting, limit))
}
