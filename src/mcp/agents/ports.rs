//! The loopback ports of endpoints in trusted-local mode, where whoever connects is the agent.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::routing::any;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::hub::Agents;
use super::hub::Hub;
use crate::http;
use crate::ids::EndpointId;
use crate::mcp::http::Service;
use crate::messaging::endpoints::{self, Role};
use crate::store::{Store, Tx};

pub struct Ports {
    hub: Arc<Hub>,
    stop: CancellationToken,
    /// What closes each endpoint's listener.
    open: Mutex<HashMap<EndpointId, CancellationToken>>,
}

impl Ports {
    pub fn new(hub: Arc<Hub>, stop: CancellationToken) -> Self {
        Self { hub, stop, open: Mutex::default() }
    }

    /// Opens and closes ports until they are those in the store. One that cannot be opened costs only its own agent.
    pub async fn refresh(&self) -> Result<()> {
        let mut open = self.open.lock().await;
        let wanted = self.hub.store.read(endpoints::list).await?;
        open.extract_if(|id, _| !wanted.iter().any(|endpoint| endpoint.id == *id))
            .for_each(|(_, close)| close.cancel());
        for (endpoint, port) in wanted.iter().filter_map(|endpoint| Some((endpoint, endpoint.port?))) {
            if let std::collections::hash_map::Entry::Vacant(slot) = open.entry(endpoint.id) {
                match self.listen(endpoint.id, port).await {
                    Ok(close) => _ = slot.insert(close),
                    Err(error) => tracing::error!("{} has no port of its own: {error:#}", endpoint.name),
                }
            }
        }
        Ok(())
    }

    /// Ends an endpoint's subscription, after its tokens have changed.
    pub fn evict(&self, endpoint: EndpointId) {
        self.hub.listeners.revoke(endpoint);
    }

    async fn listen(&self, endpoint: EndpointId, port: u16) -> Result<CancellationToken> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .with_context(|| format!("cannot listen on port {port}"))?;
        let close = self.stop.child_token();
        let service =
            Service::new(Agents { hub: self.hub.clone(), stop: close.clone() }, Some(Vec::new()), [].iter());
        let serve = async move |State((hub, service)): State<(Arc<Hub>, Service<Agents>)>,
                                request: Request| {
            service
                .serve(
                    hub.store.read(move |db| endpoints::access(db, endpoint, Role::Local)).await,
                    request,
                    "this agent has been removed\n",
                )
                .await
        };
        let routes = Router::new().route("/mcp", any(serve)).with_state((self.hub.clone(), service));
        tokio::spawn(http::serve(listener, routes, close.clone()));
        Ok(close)
    }
}

/// Changes an endpoint, and has a running server follow at once: its listener is evicted, and its port opened or closed.
pub async fn change_agent<T: Send + 'static>(
    store: &Store,
    ports: Option<&Ports>,
    name: String,
    change: impl FnOnce(&Tx<'_>, &str) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (before, result) =
        store.write(move |tx| Ok((endpoints::named(tx, &name).ok(), change(tx, &name)?))).await?;
    if let Some(ports) = ports {
        before.inspect(|access| ports.evict(access.endpoint));
        ports.refresh().await?;
    }
    Ok(result)
}
