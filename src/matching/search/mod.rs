//! Finding members by their cards. `docs/search.md` tells how each part ranks.

mod backlog;
mod best;
mod embedder;
mod endpoint;
mod fit;
mod ground;
mod keywords;
mod matcher;
mod meanings;
mod model;
mod pairing;
mod ranking;
mod sketches;
mod suggestions;
mod vector;
mod vocabulary;
mod wishes;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::community::MemberId;
use crate::community::terms::{self, Request};
use crate::config::Config;
use crate::health::Health;
use crate::jobs::Handler;
use crate::store::Store;
use crate::text;

use embedder::Embedder;
use endpoint::Endpoint;
pub use ground::{Ground, common_ground};
pub use model::Model;
pub use pairing::pair;
pub use ranking::Found;
use vector::Vector;
pub use wishes::topic_of;

pub const MOST_RESULTS: u32 = 20;
const QUERY_CHARS: usize = 500;
const QUERY_PATIENCE: Duration = Duration::from_secs(2);

pub struct Finder {
    store: Store,
    embedder: Arc<Embedder>,
}

impl Finder {
    pub fn new(store: Store, config: Config, client: reqwest::Client, health: Health) -> Arc<Self> {
        let embedder = Embedder { store: store.clone(), endpoint: Endpoint::new(config, client, health) };
        Arc::new(Self { store, embedder: Arc::new(embedder) })
    }

    pub fn handlers(self: &Arc<Self>) -> Vec<Arc<dyn Handler>> {
        vec![self.embedder.clone()]
    }

    /// Called at start-up and after the settings change.
    pub async fn catch_up(&self) -> Result<()> {
        self.embedder.catch_up().await
    }

    /// Embeds the member's card and wishes now. In an outage that is left to the job.
    pub async fn learn(&self, member: MemberId) -> Result<()> {
        self.embedder.learn(member).await
    }

    /// Other members' cards that match `query`, best first. Nothing in `query` is search syntax.
    ///
    /// A seeker who is no member costs no embedding call.
    pub async fn search(&self, seeker: Option<MemberId>, query: &str, limit: u32) -> Result<Found> {
        let query = text::one_line(query, QUERY_CHARS);
        let mut request = Request::of(&query);
        let (query, english) = terms::with_english(&query);
        request.words.extend(terms::words(&english.join(" ")).into_iter().filter(|word| !word.is_filler()));
        let meaning =
            if seeker.is_some() && request.has_meaning() { self.meaning_of(&query).await? } else { None };
        let limit = limit.clamp(1, MOST_RESULTS) as usize;
        self.store.read(move |db| ranking::rank(db, seeker, &request, meaning, limit)).await
    }

    /// Those who really fit the member, best first, without anyone who has blocked or is blocked by them.
    pub async fn suggestions(&self, member: MemberId, limit: u32) -> Result<Vec<MemberId>> {
        self.store.read(move |db| suggestions::for_member(db, member, limit as usize)).await
    }

    /// The ids of other members' open wishes that this member's card clearly meets.
    pub async fn wishes_met_by(&self, member: MemberId) -> Result<Vec<i64>> {
        self.store.read(move |db| wishes::met_by(db, member)).await
    }

    /// The query's vector and its model, unless embeddings are off or out.
    async fn meaning_of(&self, query: &str) -> Result<Option<(String, Vector)>> {
        let endpoint = &self.embedder.endpoint;
        let Some(model) = endpoint.model_if_up() else { return Ok(None) };
        let answer = endpoint.embed(&model, &[query], QUERY_PATIENCE).await;
        let Some(vector) = answer.ok().and_then(|mut vectors| vectors.pop()) else { return Ok(None) };
        let dimensions = vector.bytes().len() as u32;
        if matches!(self.store.read(meanings::model).await?, Some((_, Some(known))) if known != dimensions) {
            let model = model.id.clone();
            self.store.write(move |tx| backlog::confirm(tx, &model, dimensions)).await?;
        }
        Ok(Some((model.id, vector)))
    }
}
