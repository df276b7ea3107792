//! An MCP client for one server, over HTTP, a Unix socket or a child's standard streams.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{
    ClientRequest, ListToolsRequest, PaginatedRequestParams, ProtocolVersion, ServerResult, Tool,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, Peer, RunningService, serve_client_with_lifecycle,
};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{RoleClient, ServiceError};

use crate::config::Secret;
use crate::config::WebUrl;
use crate::services::catalog::Server;
use crate::{http, text};

const MESSAGE_BYTES: usize = 1 << 20;
const MAX_PAGES: usize = 20;
/// All that a child sees of our environment, which holds the bot's secrets.
const INHERITED: [&str; 5] = ["PATH", "HOME", "LANG", "TMPDIR", "TZ"];

/// Dropping it closes the connection, and ends a child process.
pub type Connection = RunningService<RoleClient, ()>;

/// Where a running service is.
#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub url: String,
    pub socket: Option<PathBuf>,
    pub password: Option<Secret>,
    /// It changes with each container, whose sessions are its own.
    pub(super) generation: String,
}

/// Most servers today expect the `initialize` handshake, and the newest have none.
pub async fn open(server: &Server, endpoint: Option<&Endpoint>) -> Result<Connection> {
    let without_handshake =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    match open_as(server, endpoint, ClientLifecycleMode::Initialize).await {
        Ok(connection) => Ok(connection),
        Err(error) => open_as(server, endpoint, without_handshake).await.map_err(|_| error),
    }
}

async fn open_as(
    server: &Server,
    endpoint: Option<&Endpoint>,
    mode: ClientLifecycleMode,
) -> Result<Connection> {
    let Some(program) = &server.command else {
        return Ok(serve_client_with_lifecycle((), over_http(server, endpoint)?, mode).await?);
    };
    let mut command = tokio::process::Command::new(program);
    command
        .args(&server.args)
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    for (name, value) in &server.env {
        command.env(name, expand(value)?);
    }
    // Its own logging may quote what members asked of it.
    let (child, _) = TokioChildProcess::builder(command)
        .stderr(Stdio::null())
        .max_line_length(MESSAGE_BYTES)
        .spawn()
        .with_context(|| format!("run {program}"))?;
    Ok(serve_client_with_lifecycle((), child, mode).await?)
}

fn over_http(
    server: &Server,
    endpoint: Option<&Endpoint>,
) -> Result<StreamableHttpClientTransport<reqwest::Client>> {
    let url = endpoint.map_or_else(
        || expand(server.url.as_deref().unwrap_or_default()),
        |endpoint| Ok(endpoint.url.clone()),
    )?;
    let mut client = http::builder();
    if endpoint.is_some() || WebUrl::try_from(url.clone()).map_err(anyhow::Error::msg)?.is_loopback() {
        client = client.no_proxy();
    }
    if let Some(socket) = endpoint.and_then(|endpoint| endpoint.socket.clone()) {
        client = client.unix_socket(socket);
    }

    let mut headers = HashMap::new();
    for (name, template) in &server.headers {
        let password = endpoint.and_then(|endpoint| endpoint.password.as_ref());
        if template.contains("{password}") && password.is_none() {
            bail!(
                "the header {name} uses {{password}}, but there is none: the service's client_env must use it, or without a runtime HARNESSED_SVC_PASSWORD be set"
            );
        }
        let value =
            expand(template)?.replace("{password}", password.map_or("", |password| password.expose()));
        let mut value = HeaderValue::try_from(value).with_context(|| format!("the header {name}"))?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name)?, value);
    }
    let config = StreamableHttpClientTransportConfig::with_uri(url)
        .custom_headers(headers)
        .max_concurrent_requests(256)
        .max_json_response_size(MESSAGE_BYTES)
        .max_sse_event_size(MESSAGE_BYTES);
    Ok(StreamableHttpClientTransport::with_client(client.build()?, config))
}

/// Asks the server itself every time, past the library's cache: this is also the probe.
pub async fn list_tools(peer: &Peer<RoleClient>) -> Result<Vec<Tool>> {
    let (mut tools, mut cursor) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let ServerResult::ListToolsResult(page) =
            peer.send_request(ClientRequest::ListToolsRequest(request)).await?
        else {
            bail!("its answer to tools/list is not a list of tools");
        };
        tools.extend(page.tools);
        cursor = page.next_cursor;
        if cursor.is_none() {
            break;
        }
    }
    Ok(tools)
}

/// Replaces each `${NAME}` from the environment, so that a recipe need hold no secret.
pub fn expand(template: &str) -> Result<String> {
    let mut parts = template.split("${");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').context("a ${ in the recipe is not closed")?;
        expanded += &std::env::var(name)
            .map_err(|_| anyhow!("the recipe uses ${{{name}}}, which is not set in the environment"))?;
        expanded += rest;
    }
    Ok(expanded)
}

/// An error of the MCP library, fit for the log: without Rust's type names, or a URL that may hold a key.
pub fn explain(error: &anyhow::Error) -> String {
    let transport = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(ClientInitializeError::TransportError { error, .. }), _)
        | (_, Some(ServiceError::TransportSend(error))) => Some(&error.error),
        _ => None,
    };
    let cause =
        match transport.map(|error| (error, error.downcast_ref::<StreamableHttpError<reqwest::Error>>())) {
            Some((_, Some(StreamableHttpError::Client(error)))) => {
                anyhow::Chain::new(error).last().map(ToString::to_string).unwrap_or_default()
            }
            Some((error, _)) => error.to_string(),
            None => format!("{error:#}"),
        };
    let words: Vec<&str> = cause
        .split_whitespace()
        .map(|word| if word.contains("://") { "(its address)" } else { word })
        .collect();
    text::clip(&words.join(" "), 300)
}
