//! Keeps one service up, and says where it can be reached.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::connection::expand;
use crate::config::{Secret, Settings, WebUrl};
use crate::health::{Health, State};
use crate::services::catalog::Catalog;
use crate::services::instance::{Instance, PASSWORD_VARIABLE, down_file};
use crate::services::{Services, Up};

/// One bad probe may be a busy moment.
const STRIKES: u32 = 3;
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// A service that stays up this long is forgiven its earlier restarts.
const STEADY: Duration = Duration::from_secs(120);

#[derive(Clone, PartialEq)]
pub enum Presence {
    Starting,
    Up(Endpoint),
    Broken,
    TakenDown,
}

#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub url: String,
    pub socket: Option<PathBuf>,
    pub password: Option<Secret>,
    /// It changes with each container, whose sessions are its own.
    generation: String,
}

pub struct Supervised {
    name: String,
    settings: Arc<Settings>,
    health: Health,
    pub presence: watch::Sender<Presence>,
    /// Asks for a probe now, after a call has failed.
    pub suspected: Notify,
}

impl Supervised {
    pub fn new(name: &str, settings: Arc<Settings>, health: Health) -> Self {
        health.set(&format!("service:{name}"), State::Untried);
        Self {
            name: name.into(),
            settings,
            health,
            presence: watch::Sender::new(Presence::Starting),
            suspected: Notify::new(),
        }
    }

    pub async fn keep_up(self: Arc<Self>, services: Services) {
        let name = &self.name;
        let (mut setbacks, mut last_error) = (0, String::new());
        let mut watched = None;
        loop {
            let began = Instant::now();
            let error = match services
                .up(name, Up { supervised: true, condemned: watched.take().as_deref(), ..Up::default() })
                .await
            {
                Ok(change) if change.result == "already_down" => {
                    if self.report(Presence::TakenDown) {
                        tracing::warn!("{name} was taken down, and stays so until `appliance svc up {name}`");
                    }
                    setbacks = 0;
                    self.rest().await;
                    continue;
                }
                Ok(_) => match self.watch_over(&services, &mut watched).await {
                    Ok(()) => continue,
                    Err(error) => error.context(format!("{name} has failed")),
                },
                Err(error) => error,
            };
            self.report(Presence::Broken);
            setbacks = if began.elapsed() > STEADY + 2 * services.health_time() { 0 } else { setbacks + 1 };
            let wait = Duration::from_secs(2u64.saturating_pow(setbacks) / 2).min(LONGEST_BACKOFF);
            let error = format!("{error:#}").trim_end().to_owned();
            if error != last_error {
                tracing::error!(
                    "{error}\ntrying again in {} s, and then less and less often",
                    wait.as_secs()
                );
            }
            last_error = error;
            // The operator may mend it by hand meanwhile.
            let _ = timeout(wait, self.until_mended(&services)).await;
        }
    }

    /// Probes until the service fails, which is the error, or is taken down.
    /// `watched` is the container last seen healthy; a newer one may just be starting.
    async fn watch_over(&self, services: &Services, watched: &mut Option<String>) -> Result<()> {
        let mut strikes = 0;
        loop {
            let instance = services.instance(&self.name).await?;
            if services.state.read(&down_file(&instance.id()))?.is_some() {
                return Ok(());
            }
            match services.probe(&instance).await {
                Ok(()) => {
                    strikes = 0;
                    *watched = instance.running().map(|container| container.id.clone());
                    self.report(Presence::Up(endpoint(&instance)));
                    self.rest().await;
                }
                Err(error) if instance.running().is_none() || strikes + 1 == STRIKES => return Err(error),
                Err(_) => {
                    strikes += 1;
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    async fn until_mended(&self, services: &Services) {
        loop {
            sleep(self.probe_time()).await;
            if let Ok(instance) = services.instance(&self.name).await
                && (services.probe(&instance).await.is_ok()
                    || services.state.path(&down_file(&instance.id())).exists())
            {
                return;
            }
        }
    }

    /// Without a runtime, someone else runs the service: at `url`, or else under its own name on our network.
    pub async fn only_probe(self: Arc<Self>, catalog: Catalog, url: Option<String>) {
        loop {
            match self.attach(&catalog, url.as_deref()).await {
                Ok(endpoint) => _ = self.report(Presence::Up(endpoint)),
                Err(error) if self.report(Presence::Broken) => {
                    tracing::error!("cannot reach {}, and will keep trying: {error:#}", self.name)
                }
                Err(_) => {}
            }
            self.rest().await;
        }
    }

    async fn attach(&self, catalog: &Catalog, url: Option<&str>) -> Result<Endpoint> {
        let url = match url {
            Some(url) => expand(url)?,
            None => format!(
                "http://{}:{}/mcp",
                self.name,
                catalog
                    .service(&self.name)?
                    .port
                    .context("it has no port; give its server a url in the recipe")?
            ),
        };
        let checked = WebUrl::try_from(url.clone()).map_err(anyhow::Error::msg)?;
        let address = format!(
            "{}:{}",
            checked.url().host_str().unwrap_or_default(),
            checked.url().port_or_known_default().unwrap_or(0)
        );
        timeout(Duration::from_secs(10), TcpStream::connect(&address))
            .await?
            .with_context(|| format!("connect to {address}"))?;
        let password = std::env::var(PASSWORD_VARIABLE).ok().and_then(|password| password.try_into().ok());
        Ok(Endpoint { url, socket: None, password, generation: String::new() })
    }

    /// Returns whether this is news.
    fn report(&self, presence: Presence) -> bool {
        self.health.set(&format!("service:{}", self.name), presence.state());
        self.presence.send_if_modified(|known| std::mem::replace(known, presence.clone()) != presence)
    }

    /// Failed calls can bring a probe forward, but not make them come without pause.
    async fn rest(&self) {
        let least = Duration::from_secs(1);
        sleep(least).await;
        let _ = timeout(self.probe_time() - least, self.suspected.notified()).await;
    }

    fn probe_time(&self) -> Duration {
        Duration::from_secs(self.settings.svc.probe_seconds.get().into())
    }
}

impl Presence {
    pub fn state(&self) -> State {
        match self {
            Self::Starting => State::Untried,
            Self::Up(_) => State::Ok,
            Self::Broken => State::Down,
            Self::TakenDown => State::Off,
        }
    }
}

fn endpoint(instance: &Instance) -> Endpoint {
    let host = instance
        .host_port()
        .filter(|_| instance.socket().is_none())
        .map_or_else(|| "localhost".into(), |port| format!("127.0.0.1:{port}"));
    let generation =
        instance.running().map(|container| format!("{} {}", container.id, container.pid)).unwrap_or_default();
    Endpoint {
        url: format!("http://{host}/mcp"),
        socket: instance.socket(),
        password: instance.password.clone(),
        generation,
    }
}
