//! The running part of search: its background jobs, and its calls to the embeddings endpoint.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::document::{DocumentId, Kind, Source, Sources};
use super::embedder::Embedder;
use super::endpoint::Endpoint;
use super::ranking::{Query, QueryVector};
use super::reindex::{self, Reindexer};
use super::terms::{self, Request};
use super::{backlog, meanings};
use crate::config::Config;
use crate::health::Health;
use crate::jobs::Handler;
use crate::store::Store;
use crate::text;

const MAX_QUERY_CHARS: usize = 500;
const QUERY_TIMEOUT: Duration = Duration::from_secs(2);

/// A store has one of these, which must be given the source of every kind of document in it.
pub struct Searcher {
    store: Store,
    sources: Sources,
    embedder: Arc<Embedder>,
}

impl Searcher {
    pub fn new(
        store: Store,
        config: Config,
        client: reqwest::Client,
        health: Health,
        sources: Vec<Box<dyn Source>>,
    ) -> Self {
        let (sources, endpoint) = (Sources::new(sources), Endpoint::new(config, client, health));
        let embedder = Arc::new(Embedder { store: store.clone(), sources: sources.clone(), endpoint });
        Self { store, sources, embedder }
    }

    pub fn handlers(&self) -> Vec<Arc<dyn Handler>> {
        vec![self.embedder.clone(), Arc::new(Reindexer(self.sources.clone()))]
    }

    /// Schedules whatever the index needs to suit the configured embedding model and this release's word lists.
    /// Call it at start-up and after the settings change.
    pub async fn catch_up(&self) -> Result<()> {
        self.embedder.catch_up().await?;
        let sources = self.sources.clone();
        self.store.write(move |tx| reindex::start_if_stale(tx, &sources)).await
    }

    /// Whether an embedding model is configured. It may still be down.
    pub fn has_embeddings(&self) -> bool {
        self.embedder.endpoint.model().is_some()
    }

    /// Embeds these documents now, if they are waiting for it. In an outage that is left to the job.
    pub async fn embed_now(&self, documents: Vec<(Kind, DocumentId)>) -> Result<()> {
        self.embedder.embed_now(documents.into()).await
    }

    /// Reads what someone typed as a query by words alone, which calls no endpoint. Nothing in it is syntax.
    pub fn keyword_query(&self, typed: &str) -> Query {
        parse(typed).0
    }

    /// The same with the query's meaning too, unless embeddings are off or down, or it is nonsense.
    pub async fn hybrid_query(&self, typed: &str) -> Result<Query> {
        let (mut query, text) = parse(typed);
        if query.request.has_meaning() {
            query.vector = self.embed_query(&text).await?;
        }
        Ok(query)
    }

    async fn embed_query(&self, text: &str) -> Result<Option<QueryVector>> {
        let endpoint = &self.embedder.endpoint;
        let Some(model) = endpoint.model_if_up() else { return Ok(None) };
        let answer = endpoint.embed(&model, &[text], QUERY_TIMEOUT).await;
        let Some(vector) = answer.ok().and_then(|mut vectors| vectors.pop()) else { return Ok(None) };
        // Where no document changes, a query is the only way to learn that the model has been swapped.
        let dimensions = vector.bytes().len() as u32;
        if matches!(self.store.read(meanings::model).await?, Some((_, Some(known))) if known != dimensions) {
            let model = model.id.clone();
            self.store.write(move |tx| backlog::confirm(tx, &model, dimensions)).await?;
        }
        Ok(Some(QueryVector { model: model.id, vector }))
    }
}

/// Returns the query without a vector, and the text to embed for one. Both include the English for foreign words.
fn parse(typed: &str) -> (Query, String) {
    let typed = text::one_line(typed, MAX_QUERY_CHARS);
    let mut request = Request::of(&typed);
    let (text, english) = terms::with_english(&typed);
    request.words.extend(terms::words(&english.join(" ")).into_iter().filter(|word| !word.is_filler()));
    (Query { request, vector: None }, text)
}
