//! Obtains and renews the certificate for `domain`. The authority checks the domain on the HTTPS port itself.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::body::Bytes;
use instant_acme::{
    Account, AuthorizationStatus, BodyWrapper, BytesResponse, ChallengeType, Error, HttpClient, Identifier,
    NewAccount, NewOrder, Order, OrderStatus, RetryPolicy,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::signal::unix::Signal;

use super::certificate::{Certificate, Presented, sleep_until};
use crate::clock::{self, HOUR, MINUTE, Millis};
use crate::config;
use crate::health::{Health, State};
use crate::http::{self, CERTIFICATE, RENEWAL};
use crate::store::{self, Store};

/// Let's Encrypt's limit for one name.
const FAILURES_AN_HOUR: usize = 5;
/// Its name in the store, which is no domain's.
const ACCOUNT: &str = "(account)";
const LONGEST_WAIT: Millis = 6 * HOUR;
const CALL_TIME: Duration = Duration::from_secs(30);
const POLLING: RetryPolicy = RetryPolicy::new().backoff(1.5).timeout(Duration::from_secs(180));

pub struct Acme {
    domain: String,
    settings: config::Acme,
    client: Client,
    store: Store,
    health: Health,
    presented: Arc<Presented>,
}

/// What is kept for one domain at one authority.
#[derive(Default, Deserialize, Serialize)]
struct Kept {
    /// The chain and its key, as PEM.
    issued: Option<(String, String)>,
    /// The latest few, so that restarts cannot run into the authority's limit either.
    failed_at: Vec<Millis>,
}

impl Kept {
    fn next_allowed_at(&self) -> Millis {
        self.failed_at.iter().nth_back(FAILURES_AN_HOUR - 1).map_or(0, |at| clock::now().min(*at) + HOUR)
    }
}

impl Acme {
    /// Presents the certificate from an earlier run, if there is one.
    pub async fn open(
        domain: &str,
        settings: &config::Acme,
        store: &Store,
        health: &Health,
        presented: &Arc<Presented>,
    ) -> Result<Self> {
        let acme = Self {
            domain: domain.into(),
            settings: settings.clone(),
            client: Client::new(settings)?,
            store: store.clone(),
            health: health.clone(),
            presented: presented.clone(),
        };
        if let Some(Kept { issued: Some((chain, key)), .. }) = acme.load(domain).await?
            && let Ok(certificate) = Certificate::from_pem(chain.as_bytes(), key.as_bytes())
        {
            presented.set(certificate);
        }
        Ok(acme)
    }

    /// After a failure it waits ever longer. SIGHUP cuts that short, for an operator who has mended the cause.
    pub async fn keep_fresh(self, mut hangups: Signal) {
        let mut kept: Kept = self.load(&self.domain).await.ok().flatten().unwrap_or_default();
        let (mut retry_at, mut wait) = (0, MINUTE);
        loop {
            let allowed_at = kept.next_allowed_at();
            if allowed_at > clock::now() {
                self.note_failure();
                tracing::warn!(
                    "after {FAILURES_AN_HOUR} failures in an hour, no certificate is asked for before {}",
                    clock::date_time(allowed_at)
                );
            }
            let renew_at = self.presented.get().map_or(0, |current| current.renew_at());
            tokio::select! {
                () = sleep_until(renew_at.max(retry_at).max(allowed_at)) => {}
                _ = hangups.recv() => {
                    retry_at = 0;
                    continue;
                }
            }
            tracing::info!("asking {} for a certificate for {}", self.settings.url, self.domain);
            let outcome = self.obtain().await;
            self.presented.end_challenge();
            let certificate = match outcome {
                Ok((certificate, issued)) => {
                    (kept.issued, wait) = (Some(issued), MINUTE);
                    Some(certificate)
                }
                Err(error) => {
                    kept.failed_at.push(clock::now());
                    kept.failed_at.drain(..kept.failed_at.len().saturating_sub(FAILURES_AN_HOUR));
                    retry_at = clock::now() + wait;
                    wait = (wait * 2).min(LONGEST_WAIT);
                    self.note_failure();
                    let next = clock::date_time(retry_at.max(kept.next_allowed_at()));
                    tracing::error!(
                        "no certificate for {}; the next try is at {next}: {error:#}",
                        self.domain
                    );
                    None
                }
            };
            if let Err(error) = self.save(&self.domain, &kept).await {
                tracing::error!(
                    "cannot store the certificate, so the next start asks for another: {error:#}"
                );
            }
            if let Some(certificate) = certificate {
                self.presented.set(certificate);
                self.health.set(RENEWAL, State::Ok);
            }
        }
    }

    fn note_failure(&self) {
        self.health.set(if self.presented.get().is_some() { RENEWAL } else { CERTIFICATE }, State::Down);
    }

    async fn obtain(&self) -> Result<(Certificate, (String, String))> {
        let mut order = self.new_order().await?;
        self.prove(&mut order).await.with_context(|| {
            format!(
                "check that the A record of {} (and AAAA, if it has one) is this machine's address, \
                 and that port 443 there reaches `listen` through any firewall, with no proxy between",
                self.domain
            )
        })?;
        let key = order.finalize().await?;
        let chain = order.poll_certificate(&POLLING).await?;
        let certificate = Certificate::from_pem(chain.as_bytes(), key.as_bytes())?;
        // Or it would ask again at once, without end.
        ensure!(
            certificate.renew_at() > clock::now(),
            "the new one is already due for renewal; check this machine's clock"
        );
        Ok((certificate, (chain, key)))
    }

    async fn new_order(&self) -> Result<Order> {
        let names = [Identifier::Dns(self.domain.clone())];
        let contact = self.settings.email.as_ref().map(|email| format!("mailto:{email}"));
        let contact = Vec::from_iter(contact.as_deref());
        let builder = || Account::builder_with_http(Box::new(self.client.clone()));
        if let Some(credentials) = self.load(ACCOUNT).await? {
            let account = builder().from_credentials(credentials).await?;
            let order = async {
                if !contact.is_empty() {
                    account.update_contacts(&contact).await?;
                }
                account.new_order(&NewOrder::new(&names)).await
            };
            match order.await {
                Err(Error::Api(problem))
                    if problem.r#type.as_ref().is_some_and(|kind| kind.ends_with(":accountDoesNotExist")) => {
                }
                order => return Ok(order?),
            }
        }
        let new =
            NewAccount { contact: &contact, terms_of_service_agreed: true, only_return_existing: false };
        let (account, credentials) =
            builder().create(&new, self.settings.url.url().to_string(), None).await?;
        self.save(ACCOUNT, &credentials).await?;
        Ok(account.new_order(&NewOrder::new(&names)).await?)
    }

    async fn prove(&self, order: &mut Order) -> Result<()> {
        if let Some(mut authorization) = order.authorizations().next().await.transpose()?
            && authorization.status == AuthorizationStatus::Pending
        {
            let mut challenge = authorization
                .challenge(ChallengeType::TlsAlpn01)
                .context("the authority does not offer TLS-ALPN-01")?;
            self.presented.answer_challenge(&self.domain, challenge.key_authorization().digest().as_ref())?;
            challenge.set_ready().await?;
        }
        let status = order.poll_ready(&POLLING).await;
        if matches!(status, Ok(OrderStatus::Ready)) {
            return Ok(());
        }
        // The order says only that it failed. The challenge says why.
        if let Some(Ok(mut authorization)) = order.authorizations().next().await
            && let Ok(state) = authorization.refresh().await
            && let Some(problem) = state.challenges.iter().find_map(|challenge| challenge.error.as_ref())
        {
            bail!("{problem}");
        }
        bail!("the order is {:?}", status?)
    }

    /// In the database, so that backups have it.
    async fn save(&self, what: &str, value: &impl Serialize) -> Result<()> {
        let (name, value) = (self.name_of(what), serde_json::to_string(value)?);
        self.store.write(move |tx| store::set_value(tx, &name, &value)).await
    }

    async fn load<T: DeserializeOwned>(&self, what: &str) -> Result<Option<T>> {
        let name = self.name_of(what);
        let value = self.store.read(move |db| store::value(db, &name)).await?;
        Ok(value.and_then(|value| serde_json::from_str(&value).ok()))
    }

    fn name_of(&self, what: &str) -> String {
        format!("acme {} {what}", self.settings.url.url())
    }
}

/// Ours rather than the library's, for the embedded roots and the time limit.
#[derive(Clone)]
struct Client(reqwest::Client);

impl Client {
    fn new(settings: &config::Acme) -> Result<Self> {
        let mut builder = http::builder().timeout(CALL_TIME);
        if let Some(path) = &settings.ca_file {
            let pem = std::fs::read(path)
                .with_context(|| format!("cannot read acme.ca_file, {}", path.display()))?;
            let roots = reqwest::Certificate::from_pem_bundle(&pem).unwrap_or_default();
            ensure!(!roots.is_empty(), "acme.ca_file, {}, holds no PEM certificate", path.display());
            builder = builder.tls_certs_merge(roots);
        }
        Ok(Self(builder.build().context("set up the client for acme.url")?))
    }
}

impl HttpClient for Client {
    fn request(
        &self,
        request: hyper::Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let client = self.0.clone();
        Box::pin(async move {
            let send = async {
                let (head, body) = request.into_parts();
                let Ok(body) = http_body_util::BodyExt::collect(body).await;
                client.execute(hyper::Request::from_parts(head, body.to_bytes()).try_into()?).await
            };
            let response = send.await.map_err(|error| {
                Error::Other(
                    anyhow!(
                        "check acme.url, and acme.ca_file for a private authority: {}",
                        http::describe(error)
                    )
                    .into(),
                )
            })?;
            Ok(hyper::Response::from(response).into())
        })
    }
}
