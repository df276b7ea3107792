//! Reads the stored vectors. Nothing of them stays in memory between searches.

use anyhow::Result;

use super::vector::{Center, Point, Vector};
use crate::community::MemberId;
use crate::community::terms::Side;
use crate::store::Db;

/// Beyond what unrelated texts reach.
pub const SURELY_ALIKE: f32 = 0.55;
/// How many cards stand for the whole community.
const SAMPLE: u32 = 128;

/// The vectors of one model.
pub struct Meanings {
    pub center: Center,
    model: String,
    sample: Vec<MemberId>,
}

/// One side of a card: all of it, and each of its sentences and interests.
pub struct Meaning {
    pub whole: Point,
    parts: Vec<Point>,
}

/// The name of the model that the stored vectors are from, and their size once there are any.
pub fn model(db: &Db) -> Result<Option<(String, Option<u32>)>> {
    db.one("SELECT name, dimensions FROM embedding_model", [], |row| row.try_into())
}

impl Meanings {
    /// `None` unless there are vectors enough to compare.
    pub fn open(db: &Db) -> Result<Option<Self>> {
        let Some((model, Some(_))) = model(db)? else { return Ok(None) };
        let (sample, vectors): (_, Vec<Vector>) = db
            .all(
                "SELECT card_id, vector FROM vectors WHERE card_id IS NOT NULL AND side = 0 AND vector IS NOT NULL ORDER BY card_id LIMIT ?",
                [SAMPLE],
                |row| Ok((row.get::<_, MemberId>(0)?, Vector::from_bytes(row.get(1)?))),
            )?
            .into_iter()
            .unzip();
        Ok(Center::of(&vectors).map(|center| Self { center, model, sample }))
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

    pub fn of_card(&self, db: &Db, member: MemberId, side: Side) -> Result<Option<Meaning>> {
        let place = |bytes: &[u8]| self.center.place(Vector::from_bytes(bytes.into()));
        db.one(
            "SELECT vector, parts FROM vectors WHERE card_id = ? AND side = ? AND vector IS NOT NULL",
            (member, side as u8),
            |row| {
                let parts = row.get_ref(1)?.as_blob()?.chunks_exact(self.center.dimensions());
                Ok(Meaning { whole: place(row.get_ref(0)?.as_blob()?), parts: parts.map(place).collect() })
            },
        )
    }

    pub fn of_wish(&self, db: &Db, wish: i64) -> Result<Option<Point>> {
        let bytes =
            db.value("SELECT vector FROM vectors WHERE wish_id = ? AND vector IS NOT NULL", [wish])?;
        Ok(bytes.map(|bytes| self.center.place(Vector::from_bytes(bytes))))
    }

    /// The best part counts as much as the whole, so that one interest among many is still found.
    pub fn likeness(&self, asked: &Point, card: &Meaning) -> f32 {
        let whole = self.center.likeness(asked, &card.whole);
        let parts = card.parts.iter().map(|part| self.center.likeness(asked, part));
        whole.midpoint(parts.reduce(f32::max).unwrap_or(whole))
    }

    /// The likeness to `asked` that one card in ten has. It is 0 among too few cards to tell.
    pub fn background(&self, db: &Db, asked: &Point) -> Result<f32> {
        let mut likenesses = Vec::new();
        for member in &self.sample {
            likenesses
                .extend(self.of_card(db, *member, Side::Offers)?.map(|card| self.likeness(asked, &card)));
        }
        likenesses.sort_by(|a, b| b.total_cmp(a));
        Ok(likenesses.get((likenesses.len() / 10).max(4)).copied().unwrap_or(0.0))
    }
}
