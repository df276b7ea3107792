//! Each agent's MCP endpoint: `/agents/<name>/mcp` by token, and on request `/mcp` on a loopback port of its own.

mod events;
mod handler;
mod hub;
mod listeners;
mod ports;
mod push;
mod tools;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::response::Response;
use axum::routing::any;
use tokio_util::sync::CancellationToken;

use super::http::Service;
use crate::config::Settings;
use crate::messaging::endpoints;
use hub::Agents;

pub use hub::Hub;
pub use ports::{Ports, change_agent};

/// `stop` ends the event streams, which would otherwise hold up a shutdown.
pub fn routes(hub: Arc<Hub>, settings: &Settings, stop: CancellationToken) -> Router {
    // A proxy decides what Host is here, and a page cannot make a browser send the token.
    let origin = settings.public_url.clone();
    let service = Service::new(Agents { hub: hub.clone(), stop }, None, origin.iter());
    Router::new().route("/agents/{name}/mcp", any(serve)).with_state((hub, service))
}

async fn serve(
    State((hub, service)): State<(Arc<Hub>, Service<Agents>)>,
    Path(name): Path<String>,
    request: Request,
) -> Response {
    let token = crate::http::bearer(request.headers()).to_owned();
    let access = hub.store.read(move |db| endpoints::open(db, &name, &token)).await;
    service
        .serve(
            access,
            request,
            "send `Authorization: Bearer <token>`, with a token from `appliance agent add` or `rotate`\n",
        )
        .await
}
