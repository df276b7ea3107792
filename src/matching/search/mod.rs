//! Finding members by their cards: searches, suggestions, pairs and wishes. `docs/search.md` tells how each ranks.
//!
//! The index itself is `crate::search`, which knows nothing of people.

mod fit;
mod ground;
mod matcher;
mod pairing;
mod people;
mod suggestions;
mod wishes;

use std::sync::Arc;

use anyhow::Result;

use crate::community::MemberId;
use crate::community::index::{CARDS, CardSource};
use crate::config::Config;
use crate::health::Health;
use crate::jobs::Handler;
use crate::search::{Searcher, Source};
use crate::store::Store;

pub use ground::{Ground, common_ground};
pub use pairing::pair;
pub use people::Found;
pub use wishes::{put_wish, remove_wish, topic_of};

pub const MAX_RESULTS: u32 = 20;

pub struct Finder {
    store: Store,
    searcher: Searcher,
}

impl Finder {
    pub fn new(store: Store, config: Config, client: reqwest::Client, health: Health) -> Arc<Self> {
        let sources: Vec<Box<dyn Source>> = vec![Box::new(CardSource), Box::new(wishes::WishSource)];
        Arc::new(Self { searcher: Searcher::new(store.clone(), config, client, health, sources), store })
    }

    pub fn handlers(self: &Arc<Self>) -> Vec<Arc<dyn Handler>> {
        self.searcher.handlers()
    }

    /// Called at start-up and after the settings change.
    pub async fn catch_up(&self) -> Result<()> {
        self.searcher.catch_up().await
    }

    /// Embeds the member's card and wishes now. In an outage that is left to the job.
    pub async fn learn(&self, member: MemberId) -> Result<()> {
        if !self.searcher.has_embeddings() {
            return Ok(());
        }
        let wishes = self.store.read(move |db| wishes::ids_of(db, member)).await?;
        let mut documents = vec![(CARDS, member.0)];
        documents.extend(wishes.into_iter().map(|id| (wishes::WISHES, id)));
        self.searcher.embed_now(documents).await
    }

    /// Other members' cards that match `query`, best first. Nothing in `query` is search syntax.
    ///
    /// A seeker who is no member costs no embedding call.
    pub async fn search(&self, seeker: Option<MemberId>, query: &str, limit: u32) -> Result<Found> {
        self.find(seeker, seeker.is_some(), query, limit).await
    }

    /// The same on behalf of a whole group, so that no one's blocks apply.
    pub async fn search_for_all(&self, is_by_member: bool, query: &str, limit: u32) -> Result<Found> {
        self.find(None, is_by_member, query, limit).await
    }

    async fn find(
        &self,
        seeker: Option<MemberId>,
        may_embed: bool,
        query: &str,
        limit: u32,
    ) -> Result<Found> {
        let query = if may_embed {
            self.searcher.hybrid_query(query).await?
        } else {
            self.searcher.keyword_query(query)
        };
        let limit = limit.clamp(1, MAX_RESULTS) as usize;
        self.store.read(move |db| people::find(db, seeker, query, limit)).await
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
