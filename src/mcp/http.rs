//! Stateless Streamable HTTP behind a credential, for every MCP endpoint.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{BoxStream, Stream, StreamExt};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::config::WebUrl;
use rmcp::model::{Implementation, ServerCapabilities, ServerConfig};

const BODY_BYTES: usize = 256 << 10;

type Messages = BoxStream<'static, Value>;

#[derive(Clone)]
pub struct Service<H>(Arc<StreamableHttpService<H, NeverSessionManager>>);

impl<H: ServerHandler + Clone> Service<H> {
    /// Checking Host and Origin keeps a web page from reaching a port through a visitor's browser.
    /// Host must be loopback or one of `hosts`; with `None` it may be anything.
    pub fn new<'a>(handler: H, hosts: Option<Vec<&str>>, origins: impl Iterator<Item = &'a WebUrl>) -> Self {
        let origins = origins.map(WebUrl::url).filter_map(|url| {
            Some(format!("{}://{}:{}", url.scheme(), url.host_str()?, url.port_or_known_default()?))
        });
        // harnessd's client sends no session id, and takes the first event of a stream for the reply.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_sse_keep_alive(None)
            .with_allowed_origins(origins)
            .enforce_origin_validation()
            .with_max_request_body_bytes(BODY_BYTES);
        let config = match hosts {
            Some(hosts) => {
                config.with_allowed_hosts(["localhost", "127.0.0.1", "::1"].into_iter().chain(hosts))
            }
            None => config.disable_allowed_hosts(),
        };
        Self(Arc::new(StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config)))
    }

    /// Serves a request for whoever its credential turned out to be, or answers 401 with `advice`.
    pub async fn serve<C: Clone + Send + Sync + 'static>(
        &self,
        caller: anyhow::Result<Option<C>>,
        mut request: Request,
        advice: &'static str,
    ) -> Response {
        match caller {
            Ok(Some(caller)) => {
                let (handover, mut handed) = mpsc::channel::<Messages>(1);
                request.extensions_mut().insert(caller);
                request.extensions_mut().insert(handover);
                let response = self.0.handle(request).await;
                let Ok(messages) = handed.try_recv() else { return response.map(Body::new) };
                let events = Sse::new(messages.map(|message| Event::default().json_data(message)));
                // Or nginx would hold the events back.
                ([("x-accel-buffering", "no")], events).into_response()
            }
            Ok(None) => {
                (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], advice).into_response()
            }
            Err(error) => {
                tracing::error!("cannot check an MCP token: {error:#}");
                StatusCode::SERVICE_UNAVAILABLE.into_response()
            }
        }
    }
}

/// The caller that [`Service::serve`] was given.
pub fn credential<C: Send + Sync + 'static>(context: &RequestContext<RoleServer>) -> Result<&C, ErrorData> {
    let caller = context.extensions.get::<Parts>().and_then(|parts| parts.extensions.get());
    caller.ok_or_else(|| ErrorData::internal_error("the caller is unknown", None))
}

/// Sends `messages` in place of the handler's result. rmcp has checked the request by now, and its
/// own streams would keep some 30 KB of tasks and channels alive for each idle listener.
pub fn answer_with_stream(
    context: &RequestContext<RoleServer>,
    messages: impl Stream<Item = Value> + Send + 'static,
) -> Result<(), ErrorData> {
    let handover: &mpsc::Sender<Messages> = credential(context)?;
    handover.try_send(messages.boxed()).map_err(|_| ErrorData::internal_error("the caller has gone", None))
}

/// What a server says of itself. `instructions` is the path of an embedded file.
pub fn introduction(capabilities: ServerCapabilities, instructions: &str) -> ServerConfig {
    ServerConfig::new(capabilities)
        .with_server_info(Implementation::new("appliance", env!("CARGO_PKG_VERSION")))
        .with_instructions(crate::assets::file(instructions).trim())
}
