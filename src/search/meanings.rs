//! Reads the stored vectors. Nothing of them stays in memory between searches.

use anyhow::Result;

use super::document::{DocumentId, Facet, Kind};
use super::vector::{Center, Point, Vector};
use crate::store::Db;

/// A likeness beyond what unrelated texts reach.
pub const SURELY_ALIKE: f32 = 0.55;
/// How many documents stand for their whole kind.
const SAMPLE_SIZE: u32 = 128;

/// The stored vectors, as seen from the center of one kind's documents.
pub struct Meanings {
    pub center: Center,
    model: String,
    /// The center is the mean of this facet of these documents.
    sample_facet: Facet,
    sample: Vec<DocumentId>,
}

/// One facet of a document: its whole text, and each of its parts.
pub struct Meaning {
    pub whole: Point,
    parts: Vec<Point>,
}

/// The name of the model that the stored vectors are from, and their size once there are any.
pub(super) fn model(db: &Db) -> Result<Option<(String, Option<u32>)>> {
    db.one("SELECT name, dimensions FROM embedding_model", [], |row| row.try_into())
}

impl Meanings {
    /// Takes the center from the first facet of `kind`. `None` unless it has vectors enough to compare.
    pub fn open(db: &Db, kind: Kind) -> Result<Option<Self>> {
        let Some((model, Some(_))) = model(db)? else { return Ok(None) };
        let Some(sample_facet) = kind.facets().next() else { return Ok(None) };
        let (sample, vectors): (_, Vec<Vector>) = db
            .all(
                "SELECT document_id, vector FROM vectors
                 WHERE kind = ? AND facet = ? AND vector IS NOT NULL ORDER BY document_id LIMIT ?",
                (sample_facet.kind, sample_facet.number, SAMPLE_SIZE),
                |row| Ok((row.get::<_, DocumentId>(0)?, Vector::from_bytes(row.get(1)?))),
            )?
            .into_iter()
            .unzip();
        Ok(Center::of(&vectors).map(|center| Self { center, model, sample_facet, sample }))
    }

    pub fn are_from(&self, model: &str, dimensions: usize) -> bool {
        self.model == model && self.center.dimensions() == dimensions
    }

    /// False if the model has changed since they were opened.
    pub fn are_current(&self, db: &Db) -> Result<bool> {
        Ok(
            matches!(model(db)?, Some((model, Some(dimensions))) if self.are_from(&model, dimensions as usize)),
        )
    }

    /// One facet of a document, if it has been embedded. It may be of another kind than the center's.
    pub fn of(&self, db: &Db, facet: Facet, id: DocumentId) -> Result<Option<Meaning>> {
        let place = |bytes: &[u8]| self.center.place(Vector::from_bytes(bytes.into()));
        db.one(
            "SELECT vector, parts FROM vectors WHERE kind = ? AND facet = ? AND document_id = ? AND vector IS NOT NULL",
            (facet.kind, facet.number, id),
            |row| {
                let parts = row.get_ref(1)?.as_blob()?.chunks_exact(self.center.dimensions());
                Ok(Meaning { whole: place(row.get_ref(0)?.as_blob()?), parts: parts.map(place).collect() })
            },
        )
    }

    /// How alike a document is to what was asked: 0 if unrelated, and 1 if the same. Its best part counts as much
    /// as the whole, so that one topic among many is still found.
    pub fn likeness(&self, asked: &Point, document: &Meaning) -> f32 {
        let whole = self.center.likeness(asked, &document.whole);
        let parts = document.parts.iter().map(|part| self.center.likeness(asked, part));
        whole.midpoint(parts.reduce(f32::max).unwrap_or(whole))
    }

    /// The likeness to `asked` that one document in ten has. It is 0 among too few documents to tell.
    pub fn background(&self, db: &Db, asked: &Point) -> Result<f32> {
        let mut likenesses = Vec::new();
        for id in &self.sample {
            likenesses
                .extend(self.of(db, self.sample_facet, *id)?.map(|document| self.likeness(asked, &document)));
        }
        likenesses.sort_by(|a, b| b.total_cmp(a));
        Ok(likenesses.get((likenesses.len() / 10).max(4)).copied().unwrap_or(0.0))
    }
}
