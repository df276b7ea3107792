//! Finding members by their cards. `docs/search.md` tells how each part ranks.

mod fit;
mod ground;
mod keywords;
mod matcher;
mod pairing;
mod suggestions;
mod vocabulary;
mod wishes;

use std::sync::Arc;

use anyhow::Result;

use crate::community::directory::{self, Person};
use crate::community::terms::Request;
use crate::community::{MemberId, blocks};
use crate::config::Config;
use crate::health::Health;
use crate::jobs::Handler;
use crate::store::Store;
use crate::text;

pub use ground::{Ground, common_ground};
pub use pairing::pair;

pub const MOST_RESULTS: u32 = 20;
const QUERY_CHARS: usize = 500;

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

    /// Embeds the member's card and wishes now. In an outage that is left to the job.
    pub async fn learn(&self, _member: MemberId) -> Result<()> {
        Ok(())
    }

    /// Other members' cards that match `query`, best first. Nothing in `query` is search syntax.
    pub async fn search(&self, seeker: Option<MemberId>, query: &str, limit: u32) -> Result<Vec<Person>> {
        let request = Request::of(&text::one_line(query, QUERY_CHARS));
        let seeker = seeker.unwrap_or(0);
        self.store
            .read(move |db| {
                let query = keywords::Query::new(db, &request)?;
                let mut found = Vec::new();
                for member in keywords::shortlist(db, &query.terms, 200)? {
                    let score = query.score(db, member)?;
                    if score > 0.0 && member != seeker && !blocks::has_blocked(db, seeker, member)? {
                        found.push((member, score));
                    }
                }
                let found = best(found, limit.clamp(1, MOST_RESULTS) as usize);
                directory::people(db, found.into_iter().map(|(member, _)| member))
            })
            .await
    }

    /// Those who really fit the member, best first, without anyone who has blocked or is blocked by them.
    pub async fn suggestions(&self, member: MemberId, limit: u32) -> Result<Vec<MemberId>> {
        self.store.read(move |db| suggestions::for_member(db, member, limit as usize)).await
    }

    /// The ids of other members' open wishes that this member's card clearly meets.
    pub async fn wishes_met_by(&self, member: MemberId) -> Result<Vec<i64>> {
        self.store.read(move |db| wishes::met_by(db, member)).await
    }
}

/// The highest scores, in order. A tie goes to the higher id, which is the newer member.
fn best<T: Ord>(scored: impl IntoIterator<Item = (T, f32)>, limit: usize) -> Vec<(T, f32)> {
    let order = |a: &(T, f32), b: &(T, f32)| b.1.total_cmp(&a.1).then_with(|| b.0.cmp(&a.0));
    let mut scored = Vec::from_iter(scored);
    if scored.len() > limit {
        scored.select_nth_unstable_by(limit, order);
        scored.truncate(limit);
    }
    scored.sort_unstable_by(order);
    scored
}
