//! Fuses keywords and meaning into one list.

use std::collections::BTreeSet;

use anyhow::Result;

use super::best::best;
use super::document::{DocumentId, Facet, Field, Kind};
use super::keywords::{self, KeywordScore, Keywords};
use super::meanings::{Meanings, SURELY_ALIKE};
use super::sketches;
use super::terms::Request;
use super::vector::Vector;
use crate::store::Db;

/// How many documents are scored in full: from the words index, and from the sketches.
const KEYWORD_SHORTLIST: usize = 200;
const MEANING_SHORTLIST: usize = 400;
const KEYWORD_WEIGHT: f32 = 0.6;
/// Where no word matches, some document must be this alike, and this many times as alike as the background.
/// Nonsense is a little like everything, and stands out nowhere.
const CLEARLY_ALIKE: f32 = 0.3;
const OVER_BACKGROUND: f32 = 1.9;
/// A document without any of the query's words is listed only if it has a related word or is this alike.
const SOMEWHAT_ALIKE: f32 = 0.18;
/// Such a document must also reach this share of the best score.
const SHARE_OF_BEST: f32 = 0.25;

/// What someone typed, ready to rank by. `Searcher` makes it.
pub struct Query {
    pub request: Request,
    pub(super) vector: Option<QueryVector>,
}

pub(super) struct QueryVector {
    /// The id of the model that made it. It can be compared only with vectors from the same one.
    pub model: String,
    pub vector: Vector,
}

/// Which documents to search, and what each part of them counts for.
pub struct Scope<'a> {
    pub kind: Kind,
    /// What a word counts for in each field, where 1 is usual. A field that is left out does not count.
    pub field_weights: &'a [(Field, f32)],
    /// A document is as alike as the best of these facets, each multiplied by its weight.
    pub facet_weights: &'a [(Facet, f32)],
    /// The facets through which a document can be found by meaning alone.
    pub shortlist_facets: &'a [Facet],
    /// Documents that must not be found.
    pub excluded: &'a [DocumentId],
}

#[derive(Default)]
pub struct Hits {
    /// Best first.
    pub ids: Vec<DocumentId>,
    /// Some document has a word of the query itself. Otherwise these only come close.
    pub is_exact: bool,
}

struct Candidate {
    id: DocumentId,
    words: KeywordScore,
    likeness: f32,
}

impl Candidate {
    fn score(&self) -> f32 {
        KEYWORD_WEIGHT * self.words.share + self.likeness
    }
}

/// The best `limit` documents for a query, or none if nothing comes close.
pub fn rank(db: &Db, query: Query, scope: &Scope<'_>, limit: usize) -> Result<Hits> {
    let keywords = Keywords::new(db, scope.kind, &query.request, scope.field_weights)?;
    let mut ids =
        BTreeSet::from_iter(keywords::shortlist(db, scope.kind, &keywords.terms, KEYWORD_SHORTLIST)?);
    let mut asked = None;
    if let Some(QueryVector { model, vector }) = query.vector
        && let Some(meanings) = Meanings::open(db, scope.kind)?
        && meanings.are_from(&model, vector.bytes().len())
    {
        let point = meanings.center.place(vector);
        for facet in scope.shortlist_facets {
            ids.extend(sketches::nearest(
                db,
                *facet,
                &point,
                MEANING_SHORTLIST / scope.shortlist_facets.len(),
            )?);
        }
        asked = Some((meanings, point));
    }
    for id in scope.excluded {
        ids.remove(id);
    }
    let mut candidates = Vec::new();
    for id in ids {
        let mut likeness = 0.0;
        if let Some((meanings, point)) = &asked {
            for (facet, weight) in scope.facet_weights {
                let stored = meanings.of(db, *facet, id)?;
                likeness =
                    stored.map_or(0.0, |stored| weight * meanings.likeness(point, &stored)).max(likeness);
            }
        }
        candidates.push(Candidate { id, words: keywords.score(db, id)?, likeness });
    }
    if let Some((meanings, point)) = &asked
        && candidates.iter().all(|one| one.words.share == 0.0)
    {
        let clearly = (OVER_BACKGROUND * meanings.background(db, point)?).clamp(CLEARLY_ALIKE, SURELY_ALIKE);
        if candidates.iter().all(|one| one.likeness < clearly) {
            return Ok(Hits::default());
        }
    }
    Ok(Hits { ids: fuse(&candidates, limit), is_exact: candidates.iter().any(|one| one.words.is_exact) })
}

fn fuse(candidates: &[Candidate], limit: usize) -> Vec<DocumentId> {
    let least = SHARE_OF_BEST * candidates.iter().map(Candidate::score).fold(0.0, f32::max);
    let is_close =
        |one: &Candidate| one.score() >= least && (one.words.share > 0.0 || one.likeness >= SOMEWHAT_ALIKE);
    let found = candidates.iter().filter(|one| one.words.is_exact || is_close(one));
    best(found.map(|one| (one.id, one.score())), limit)
}
