//! HTTPS on the main listener, with a certificate from files or by ACME.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::Uri;
use axum::response::Redirect;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::acme::Acme;
use super::certificate::{Certificate, Presented};
use crate::config::Settings;
use crate::health::{Health, State};
use crate::http::{self, CERTIFICATE, Tls};
use crate::store::Store;

/// `None` if the settings call for plain HTTP.
pub async fn start(
    settings: &Settings,
    store: &Store,
    health: &Health,
    tasks: &mut JoinSet<()>,
) -> Result<Option<Tls>> {
    let (presented, hangups) = (Arc::new(Presented::default()), signal(SignalKind::hangup())?);
    let base_url = settings.base_url(settings.listen.0);
    let redirect = Router::new().fallback(async move |uri: Uri| {
        let path = uri.path_and_query().map(|path| path.as_str()).filter(|path| path.starts_with('/'));
        Redirect::temporary(&format!("{base_url}{}", path.unwrap_or_default()))
    });
    if let (Some(chain), Some(key)) = (settings.tls.certificate.clone(), settings.tls.key.clone()) {
        let host =
            settings.public_url.as_ref().and_then(|url| url.url().host_str()).unwrap_or_default().into();
        let files = Files { chain, key, host };
        presented.set(files.read()?);
        tasks.spawn(files.follow(presented.clone(), hangups));
    } else if let Some(domain) = &settings.domain {
        let acme = Acme::open(domain.as_str(), &settings.acme, store, health, &presented).await?;
        tasks.spawn(acme.keep_fresh(hangups));
        if settings.listen.0.port() == 443 {
            tasks.spawn(serve_port_80(settings.listen.0, redirect.clone()));
        }
    } else {
        return Ok(None);
    }
    health.set(CERTIFICATE, State::Untried);
    tasks.spawn(presented.clone().report(health.clone()));
    // So `appliance health` and a container's probe need no name and no trust, and work before there is a certificate.
    let plain_routes = super::health::routes(store.clone(), health.clone()).merge(redirect);
    Ok(Some(Tls { acceptor: Arc::new(presented.into_config()?).into(), plain_routes }))
}

/// For people who type the bare name. Nothing depends on it.
async fn serve_port_80(address: SocketAddr, redirect: Router) {
    match TcpListener::bind((address.ip(), 80)).await {
        Ok(listener) => http::serve(listener, redirect, CancellationToken::new()).await,
        Err(error) => tracing::info!("port 80 will not redirect to HTTPS: {error}"),
    }
}

struct Files {
    chain: PathBuf,
    key: PathBuf,
    host: String,
}

impl Files {
    fn read(&self) -> Result<Certificate> {
        let read = |path: &Path, key: &str| {
            std::fs::read(path).with_context(|| format!("cannot read {key}, {}", path.display()))
        };
        let certificate =
            Certificate::from_pem(&read(&self.chain, "tls.certificate")?, &read(&self.key, "tls.key")?)
                .with_context(|| {
                    format!(
                        "cannot use tls.certificate, {}, with tls.key, {}",
                        self.chain.display(),
                        self.key.display()
                    )
                })?;
        // Not an error, since a proxy in front may know this server by another name.
        if !certificate.is_for(&self.host) {
            tracing::warn!(
                "tls.certificate does not name {}, so browsers and chat services will refuse it",
                self.host
            );
        }
        Ok(certificate)
    }

    async fn follow(self, presented: Arc<Presented>, mut hangups: Signal) {
        while hangups.recv().await.is_some() {
            match self.read() {
                Ok(certificate) => presented.set(certificate),
                Err(error) => tracing::error!("kept the running certificate: {error:#}"),
            }
        }
    }
}
