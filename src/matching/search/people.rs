//! A search for people: which side of a card counts for what, and whom a seeker may not find.

use anyhow::Result;
use serde::Serialize;

use crate::community::directory::{self, Person};
use crate::community::index::{self, ABOUT, CARDS, INTERESTS, NAME, SEEKS};
use crate::community::{MemberId, blocks};
use crate::ids::IdentityId;
use crate::search::terms::Stance;
use crate::search::{self, Query, Scope};
use crate::store::Db;

#[derive(Default, Serialize)]
pub struct Found {
    /// Best first.
    pub people: Vec<Person>,
    /// Some card has a word of the query itself. Otherwise these only come close.
    pub is_exact: bool,
}

/// The best cards for `query`, leaving out the seeker's own and those of anyone with a block between them.
pub fn find(db: &Db, seeker: Option<MemberId>, query: Query, limit: usize) -> Result<Found> {
    let (offers, seeks) = (index::facet(Stance::Offers), index::facet(Stance::Seeks));
    let (field_weights, facet_weights, shortlist_facets) = match query.request.stance {
        // "I have a room to let" may be an offer or a problem, so both sides count, seekers first.
        Stance::Offers if query.request.may_offer => (
            [(NAME, 1.5), (ABOUT, 0.6), (INTERESTS, 0.6), (SEEKS, 1.2)],
            [(offers, 0.8), (seeks, 1.0)],
            &[offers, seeks][..],
        ),
        Stance::Offers => (
            [(NAME, 1.5), (ABOUT, 1.0), (INTERESTS, 1.0), (SEEKS, 0.25)],
            [(offers, 1.0), (seeks, 0.6)],
            &[offers][..],
        ),
        Stance::Seeks => (
            [(NAME, 0.3), (ABOUT, 0.15), (INTERESTS, 0.15), (SEEKS, 1.5)],
            [(offers, 0.6), (seeks, 1.0)],
            &[seeks][..],
        ),
    };
    let mut excluded = Vec::new();
    if let Some(seeker) = seeker {
        excluded.extend(blocks::of(db, seeker)?.into_iter().chain([seeker]).map(|id| id.0));
    }
    let scope = Scope {
        kind: CARDS,
        field_weights: &field_weights,
        facet_weights: &facet_weights,
        shortlist_facets,
        excluded: &excluded,
    };
    let hits = search::rank(db, query, &scope, limit)?;
    Ok(Found {
        people: directory::people(db, hits.ids.into_iter().map(IdentityId))?,
        is_exact: hits.is_exact,
    })
}
