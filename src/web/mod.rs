//! The pages: the operator's console at `/admin`, and web chat at `/chat`. Wire formats only, no rules.

mod chat;
mod console;
mod fault;
mod guard;
mod pages;
mod sessions;

use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::DefaultBodyLimit;
use axum::response::Redirect;
use axum::routing::get;
use axum::{Router, middleware};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use tokio_util::sync::CancellationToken;

use crate::community::MemberId;
use crate::connector::Connector;
use crate::health::Health;
use crate::mcp::agents::Ports;
use crate::store::{self, Store};

pub use chat::handlers;

const POSTS_A_MINUTE: NonZeroU32 = NonZeroU32::new(90).unwrap();
const BODY_BYTES: usize = 256 << 10;

pub struct Web {
    connector: Arc<Connector>,
    store: Store,
    ports: Arc<Ports>,
    client: reqwest::Client,
    health: Health,
    is_demo: bool,
    /// Ends the chats' event streams, which would otherwise hold up a shutdown.
    stop: CancellationToken,
    /// In cookies' names, since a browser does not keep apart two servers on one host.
    mark: String,
    sign_ins: sessions::Limiter,
    rehearsal: console::rehearsal::Latest,
    /// Telegram holds its users to a pace. In the web chat nothing else would.
    posts: DefaultKeyedRateLimiter<MemberId>,
}

type State = axum::extract::State<Arc<Web>>;

impl Web {
    pub async fn new(
        connector: Arc<Connector>,
        ports: Arc<Ports>,
        client: reqwest::Client,
        health: Health,
        is_demo: bool,
        stop: CancellationToken,
    ) -> Result<Arc<Self>> {
        let store = connector.store.clone();
        let mark = store.read(|db| store::fingerprint(db, "cookies")).await?[..8].into();
        Ok(Arc::new(Self {
            connector,
            store,
            ports,
            client,
            health,
            is_demo,
            stop,
            mark,
            sign_ins: sessions::Limiter::new(),
            rehearsal: Default::default(),
            posts: RateLimiter::keyed(Quota::per_minute(POSTS_A_MINUTE)),
        }))
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/", get(async || Redirect::to("/chat")))
            .route("/static/{name}", get(pages::file))
            .merge(console::routes(self))
            .merge(chat::routes())
            .layer(DefaultBodyLimit::max(BODY_BYTES))
            .route_layer(middleware::from_fn_with_state(self.clone(), guard::guard))
            .with_state(self.clone())
    }
}
