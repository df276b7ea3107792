//! Finding members by their cards.

use std::sync::Arc;

use anyhow::Result;

use crate::community::directory::{self, Person};
use crate::community::{MemberId, terms};
use crate::config::Config;
use crate::health::Health;
use crate::jobs::Handler;
use crate::store::{Db, Store};

pub const MOST_RESULTS: u32 = 20;
const MOST_TERMS: usize = 24;

/// Words that frame a request and say nothing of who is wanted.
const FILLER: &[&str] = &[
    "a",
    "about",
    "an",
    "and",
    "any",
    "anybody",
    "anyone",
    "are",
    "as",
    "at",
    "be",
    "can",
    "do",
    "does",
    "find",
    "for",
    "from",
    "has",
    "have",
    "here",
    "i",
    "i'm",
    "in",
    "interested",
    "into",
    "is",
    "know",
    "knows",
    "like",
    "likes",
    "looking",
    "me",
    "my",
    "of",
    "on",
    "or",
    "people",
    "person",
    "somebody",
    "someone",
    "that",
    "the",
    "there",
    "to",
    "want",
    "who",
    "who's",
    "with",
];

pub struct Finder {
    store: Store,
}

impl Finder {
    pub fn new(store: Store, _config: Config, _client: reqwest::Client, _health: Health) -> Arc<Self> {
        Arc::new(Self { store })
    }

    pub fn handlers(self: &Arc<Self>) -> Vec<Arc<dyn Handler>> {
        Vec::new()
    }

    /// Called at start-up and after the settings change.
    pub async fn catch_up(&self) -> Result<()> {
        Ok(())
    }

    /// Other members' cards that match `query`, best first. Nothing in `query` is search syntax.
    pub async fn search(&self, seeker: Option<MemberId>, query: &str, limit: u32) -> Result<Vec<Person>> {
        let query = query.to_owned();
        self.store.read(move |db| search(db, seeker.unwrap_or(0), &query, limit)).await
    }
}

fn search(db: &Db, seeker: MemberId, query: &str, limit: u32) -> Result<Vec<Person>> {
    let Some(terms) = any_of(query) else { return Ok(Vec::new()) };
    // What a person is into counts for more than what they ask of others.
    let ids = db.all(
        "SELECT rowid FROM card_index WHERE card_index MATCH ? AND rowid != ?
         ORDER BY bm25(card_index, 2.0, 1.5, 3.0, 0.7) LIMIT ?",
        (terms, seeker, limit.clamp(1, MOST_RESULTS)),
        |row| row.get(0),
    )?;
    directory::people(db, ids)
}

/// An FTS5 query for any of the terms, each quoted.
fn any_of(query: &str) -> Option<String> {
    let all = terms::of_query(query);
    let mut wanted: Vec<&String> =
        all.iter().filter(|term| !FILLER.contains(&term.as_str())).take(MOST_TERMS).collect();
    if wanted.is_empty() {
        wanted = all.iter().take(MOST_TERMS).collect();
    }
    let quoted: Vec<String> =
        wanted.iter().map(|term| format!("\"{}\"", term.replace('"', "\"\""))).collect();
    (!quoted.is_empty()).then(|| quoted.join(" OR "))
}
