//! Whom a member might like to meet.

use std::collections::BTreeSet;

use anyhow::Result;

use super::best::best;
use super::fit::{ASPECTS, Judge};
use super::keywords::{self, Term};
use super::sketches;
use super::vocabulary::Forms;
use crate::community::terms::Side;
use crate::community::{MemberId, blocks};
use crate::store::Db;

const SHORTLIST: usize = 100;

pub fn for_member(db: &Db, member: MemberId, limit: usize) -> Result<Vec<MemberId>> {
    let mut judge = Judge::new(db)?;
    let mine = judge.read(db, member)?;
    let mut others = BTreeSet::new();
    for side in [Side::Offers, Side::Seeks] {
        let term = |(topic, weight): &(usize, f32)| {
            Ok(Term { forms: Forms::of(db, &judge.topics[*topic].0)?, weight: *weight })
        };
        let terms: Vec<Term> = mine.side(side).topics.iter().map(term).collect::<Result<_>>()?;
        others.extend(keywords::shortlist(db, &terms, SHORTLIST)?);
    }
    for (side, their_side, _) in ASPECTS {
        if let Some(meaning) = &mine.side(side).meaning {
            others.extend(sketches::cards_near(db, meaning, their_side, SHORTLIST)?);
        }
    }
    let mut fitting = Vec::new();
    for other in others.into_iter().filter(|other| *other != member) {
        let theirs = judge.read(db, other)?;
        let fit = judge.fit(&mine, &theirs);
        if fit >= judge.least_fit() && !blocks::stands_between(db, member, other)? {
            fitting.push((other, fit));
        }
    }
    Ok(best(fitting, limit))
}
