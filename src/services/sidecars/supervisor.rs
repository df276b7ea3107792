//! Keeps one service up, and says where it can be reached.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::connection::Endpoint;
use super::connection::expand;
use crate::config::{Settings, WebUrl};
use crate::health::{Health, State};
use crate::services::catalog::Catalog;
use crate::services::instance::{Instance, PASSWORD_VARIABLE};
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

pub struct Supervised {
    name: String,
    settings: Arc<Settings>,
    health: Health,
    pub presence: watch::Sender<Presence>,
    /// Asks for a probe now, after a call has failed.
    pub suspected: Notify,
    /// An endpoint that a link has given up on.
    mute: Mutex<Option<Endpoint>>,
}

/// What the supervisor has seen of its service.
#[derive(Default)]
struct Seen {
    /// As it was when last healthy. A newer container may just be starting.
    last_good: Option<Instance>,
    /// That container passes its probes, but its MCP server is dead.
    is_mute: bool,
}

impl Seen {
    fn container(&self) -> Option<&str> {
        Some(&self.last_good.as_ref()?.container.as_ref()?.id)
    }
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
            mute: Mutex::default(),
        }
    }

    /// Has the container behind `endpoint` replaced, whatever its probes say.
    pub fn condemn(&self, endpoint: &Endpoint) {
        *self.mute.lock() = Some(endpoint.clone());
        self.suspected.notify_one();
    }

    pub async fn keep_up(self: Arc<Self>, services: Services) {
        let name = &self.name;
        let (mut setbacks, mut last_error, mut seen) = (0, String::new(), Seen::default());
        loop {
            let how = Up {
                supervised: true,
                condemned: seen.container(),
                is_mute: seen.is_mute,
                last_good: seen.last_good.as_ref(),
                ..Up::default()
            };
            let outcome = services.up(name, how).await;
            seen.is_mute = false;
            let error = match outcome {
                Ok(change) if change.result == "already_down" => {
                    if self.report(Presence::TakenDown) {
                        tracing::warn!("{name} was taken down, and stays so until `appliance svc up {name}`");
                    }
                    (setbacks, seen) = (0, Seen::default());
                    self.rest().await;
                    continue;
                }
                Err(error) if !self.is_well(&services, &seen).await => error,
                outcome => {
                    if let Err(error) = outcome {
                        tracing::warn!("carrying on with the container that {name} has: {error:#}");
                        sleep(Duration::from_secs(1)).await;
                    }
                    let began = Instant::now();
                    let Err(error) = self.watch_over(&services, &mut seen).await else { continue };
                    if began.elapsed() > STEADY {
                        (setbacks, last_error) = (0, String::new());
                    }
                    error.context(format!("{name} has failed"))
                }
            };
            self.report(Presence::Broken);
            setbacks += 1;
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
            let _ = timeout(wait, self.until_mended(&services, &seen)).await;
        }
    }

    /// Probes until the service fails, which is the error, or is taken down.
    async fn watch_over(&self, services: &Services, seen: &mut Seen) -> Result<()> {
        let mut strikes = 0;
        loop {
            let error = match services.instance(&self.name, seen.last_good.as_ref()).await {
                Ok(instance) if services.is_taken_down(&instance.id()) => return Ok(()),
                Ok(instance) => match services.probe(&instance).await {
                    Ok(()) => {
                        let endpoint = endpoint(&instance);
                        let mute = self.mute.lock().take();
                        *seen = Seen { last_good: Some(instance), is_mute: mute.as_ref() == Some(&endpoint) };
                        if seen.is_mute {
                            bail!("it passes its probes, but its MCP server does not answer");
                        }
                        strikes = 0;
                        self.report(Presence::Up(endpoint));
                        self.rest().await;
                        continue;
                    }
                    Err(error) if instance.running().is_none() => return Err(error),
                    Err(error) => error,
                },
                Err(error) => error,
            };
            strikes += 1;
            if strikes == STRIKES {
                return Err(error);
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn until_mended(&self, services: &Services, seen: &Seen) {
        sleep(self.probe_time()).await;
        while !self.is_well(services, seen).await {
            sleep(self.probe_time()).await;
        }
    }

    /// Whether it is healthy or was taken down, and so needs no repair.
    async fn is_well(&self, services: &Services, seen: &Seen) -> bool {
        let Ok(instance) = services.instance(&self.name, seen.last_good.as_ref()).await else { return false };
        let is_mute = seen.is_mute && instance.running().map(|container| &*container.id) == seen.container();
        services.is_taken_down(&instance.id()) || (!is_mute && services.probe(&instance).await.is_ok())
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
