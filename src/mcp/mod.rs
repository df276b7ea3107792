//! MCP: the social tools for harnessd's runs and members' own hosts, and an endpoint for each agent.

pub mod agents;
mod http;
mod tools;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::response::Response;
use axum::routing::any;

use crate::config::{Settings, WebUrl};
use crate::connector::{Caller, Connector};
use crate::store::Store;
use http::Service;
use tools::SocialTools;

const ADVICE: &str = "send `Authorization: Bearer <token>`; the bot's /token command gives you one\n";

type Social = State<(Store, Service<SocialTools>)>;

pub fn social_routes(connector: Arc<Connector>, store: Store, settings: &Settings, url: &WebUrl) -> Router {
    let known = || [Some(url), settings.mcp.public_url.as_ref()].into_iter().flatten();
    let service = Service::new(
        SocialTools(connector),
        Some(known().filter_map(|url| url.url().host_str()).collect()),
        known(),
    );
    Router::new()
        .route("/mcp", any(as_member))
        .route("/mcp/{token}", any(as_run))
        .with_state((store, service))
}

async fn as_run(State((store, service)): Social, Path(token): Path<String>, request: Request) -> Response {
    service.serve(store.read(move |db| Caller::with_run_token(db, &token)).await, request, ADVICE).await
}

/// A lasting token is taken from the header only, since URLs end up in logs.
async fn as_member(State((store, service)): Social, request: Request) -> Response {
    let token = crate::http::bearer(request.headers()).to_owned();
    service.serve(store.read(move |db| Caller::with_personal_token(db, &token)).await, request, ADVICE).await
}
