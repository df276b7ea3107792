//! The social tools over MCP: stateless Streamable HTTP, for harnessd's runs and members' own hosts.

mod tools;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};

use crate::connector::{Caller, Connector};
use crate::store::Store;

const BODY_BYTES: usize = 256 << 10;

#[derive(Clone)]
struct Endpoint {
    store: Store,
    service: StreamableHttpService<tools::SocialTools, NeverSessionManager>,
}

pub fn routes(connector: Arc<Connector>) -> Router {
    let settings = connector.config.get();
    let known = || {
        [Some(&connector.mcp_url), settings.mcp.public_url.as_ref()]
            .into_iter()
            .flatten()
            .map(|url| url.url())
    };
    // Checking both keeps a web page from reaching this port through a visitor's browser.
    let hosts = ["localhost", "127.0.0.1", "::1"].into_iter().chain(known().filter_map(|url| url.host_str()));
    let origins = known().filter_map(|url| {
        Some(format!("{}://{}:{}", url.scheme(), url.host_str()?, url.port_or_known_default()?))
    });
    // harnessd's client sends no session id, and takes the first event of a stream for the reply.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_allowed_hosts(hosts)
        .with_allowed_origins(origins)
        .with_max_request_body_bytes(BODY_BYTES);

    let (store, tools) = (connector.store.clone(), tools::SocialTools(connector));
    let service = StreamableHttpService::new(move || Ok(tools.clone()), Arc::default(), config);
    Router::new()
        .route("/mcp", any(as_member))
        .route("/mcp/{token}", any(as_run))
        .with_state(Endpoint { store, service })
}

async fn as_run(State(endpoint): State<Endpoint>, Path(token): Path<String>, request: Request) -> Response {
    let caller = endpoint.store.read(move |db| Caller::with_run_token(db, &token)).await;
    endpoint.serve(caller, request).await
}

/// A lasting token is taken from the header only, since URLs end up in logs.
async fn as_member(State(endpoint): State<Endpoint>, request: Request) -> Response {
    let credentials =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let token = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, token)| token.trim())
        .to_owned();
    let caller = endpoint.store.read(move |db| Caller::with_personal_token(db, &token)).await;
    endpoint.serve(caller, request).await
}

impl Endpoint {
    async fn serve(&self, caller: anyhow::Result<Option<Caller>>, mut request: Request) -> Response {
        match caller {
            Ok(Some(caller)) => {
                request.extensions_mut().insert(caller);
                self.service.handle(request).await.map(Body::new)
            }
            Ok(None) => {
                let advice = "send `Authorization: Bearer <token>`; the bot's /token command gives you one\n";
                (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], advice).into_response()
            }
            Err(error) => {
                tracing::error!("cannot check an MCP token: {error:#}");
                StatusCode::SERVICE_UNAVAILABLE.into_response()
            }
        }
    }
}
