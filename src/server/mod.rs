//! Wires the parts together, runs them, and drains them.

mod acme;
mod certificate;
pub mod control;
mod demo;
mod following;
mod health;
mod housekeeping;
mod https;
pub mod systemd;
pub mod welcome;

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::channels::telegram::Switch;
use crate::channels::web::Browsers;
use crate::community::made_up;
use crate::config::{Config, Listen, Mcp};
use crate::connector::live::LiveTurns;
use crate::connector::{self, Connector, Dependencies, previews};
use crate::delivery::Channels;
use crate::engine::Engine;
use crate::health::Health;
use crate::jobs::Queue;
use crate::lifecycle::Registry;
use crate::matching::search::Finder;
use crate::mcp::agents::{Hub, Ports};
use crate::safety::Screener;
use crate::services::sidecars::Sidecars;
use crate::store::{self, Store};
use crate::web::{self, Web};
use crate::{channels, console, http, import, matching, mcp, operations};
pub use demo::Demo;
use following::Follower;

/// What every table and kind of job has declared of its data.
pub fn registry() -> Registry {
    connector::registry(&[housekeeping::PARTS, operations::daily::PARTS, channels::PARTS, import::PARTS])
}

/// Serves until SIGTERM or SIGINT. SIGHUP reloads the settings.
pub async fn serve(config: Config, demo: Option<Demo>, notify_socket: Option<String>) -> Result<()> {
    let mut signals = Signals::listen()?;
    // Each listening agent holds a socket, and the usual soft limit is 1,024.
    let most_files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files });
    let settings = config.get();
    settings.wording()?.install();
    let store = Store::open(&settings.data_dir)?;
    let listener = bind(settings.listen, "listen").await?;
    let mcp_listener = bind(settings.mcp.listen, "mcp.listen").await?;
    let mcp_address = mcp_listener.local_addr()?;
    let control = control::Listener::bind(&store)?;

    let (client, health) = (http::client()?, Health::default());
    // `finishing` ends by itself after `stop`; `helping` is dropped once that has happened.
    let stop = CancellationToken::new();
    let (mut finishing, mut helping) = (JoinSet::new(), JoinSet::new());
    let tls = https::start(&settings, &store, &health, &mut helping).await?;
    operations::status::note_https_address(&store, tls.is_some().then_some(listener.local_addr()?)).await;
    let sidecars = Sidecars::start(&config, &health, Engine::tool_name_limit(&settings), &mut helping)?;
    let (registry, channels, live) = (registry(), Channels::default(), LiveTurns::default());
    let engine = Arc::new(Engine::new(store.clone(), client.clone(), health.clone(), &settings));
    let finder = Finder::new(store.clone(), config.clone(), client.clone(), health.clone());
    let mcp_url = settings.mcp.url.clone().unwrap_or_else(|| Mcp::local_url(mcp_address));
    let connector = Arc::new(Connector::new(Dependencies {
        store: store.clone(),
        config: config.clone(),
        registry: registry.clone(),
        channels: channels.clone(),
        engine: engine.clone(),
        finder: finder.clone(),
        screener: Screener::new(client.clone(), health.clone()),
        sidecars,
        mcp_url: mcp_url.clone(),
        live: live.clone(),
    }));
    let mut handlers = connector.handlers();
    handlers.extend(matching::handlers(&store, &config, &finder));
    handlers.push(Arc::new(operations::daily::Daily::new(store.clone(), config.clone(), health.clone())));
    handlers.push(housekeeping::start(&store, registry.clone()).await);
    for platform in channels::PLATFORMS.into_iter().chain(demo.iter().map(|_| made_up::PLATFORM)) {
        handlers.extend(connector.handlers_for(&platform));
        helping.spawn(previews::run(platform, channels.clone(), live.clone()));
    }
    for kind in handlers.iter().map(|handler| handler.policy().kind) {
        ensure!(
            registry.knows_job(kind),
            "the job {kind} does not say what erasure does to it; declare it as a lifecycle::Part"
        );
    }
    let follower = Follower {
        store: store.clone(),
        config: config.clone(),
        finder: finder.clone(),
        health: health.clone(),
    };
    helping.spawn(follower.clone().follow_settings());
    helping.spawn(following::health(store.clone(), health.clone()));
    follower.apply(None).await;
    if let Some(demo) = &demo {
        demo.start(&store, &config, &channels, &finder).await?;
    }

    let hub =
        Arc::new(Hub { store: store.clone(), connector: connector.clone(), listeners: Default::default() });
    let ports = Arc::new(Ports::new(hub.clone(), stop.clone()));
    ports.refresh().await?;
    let browsers = Arc::<Browsers>::default();
    channels.set(&store, channels::web::PLATFORM, Some(browsers.clone())).await;
    let telegram =
        Switch::new(store.clone(), config.clone(), channels, client.clone(), health.clone()).await?;
    let web = Arc::new(Web {
        store: store.clone(),
        config: config.clone(),
        registry,
        live,
        engine,
        finder,
        ports: ports.clone(),
        client,
        health: health.clone(),
        is_demo: demo.is_some(),
        stop: stop.clone(),
        cookie_mark: store.read(|db| store::fingerprint(db, "cookies")).await?[..8].into(),
        link_uses: Default::default(),
    });
    let routes = health::routes(store.clone(), health.clone())
        .merge(operations::metrics::routes(store.clone(), config.clone(), health.clone()))
        .merge(mcp::agents::routes(hub, &settings, stop.clone()))
        .merge(channels::telegram::routes(telegram.clone()))
        .merge(web::routes(&web, console::routes(&web).merge(channels::web::routes(browsers))));
    if let Err(error) = welcome::greet(&store, &settings, listener.local_addr()?, demo.is_some()).await {
        tracing::error!("cannot make a sign-in link: {error:#}");
    }
    tracing::info!(address = %listener.local_addr()?, mcp = %mcp_address, data_dir = %settings.data_dir.display(), "appliance {} is listening", env!("CARGO_PKG_VERSION"));

    finishing.spawn(telegram.run(stop.clone()));
    finishing.spawn(http::serve_with(listener, tls, routes, stop.clone()));
    finishing.spawn(Queue::new(store.clone(), handlers).run(stop.clone()));
    // Runs that are being drained still need their tools.
    helping.spawn(http::serve(
        mcp_listener,
        mcp::social_routes(connector, store.clone(), &settings, &mcp_url),
        CancellationToken::new(),
    ));
    helping.spawn(control.serve(store.clone(), ports));
    let systemd = systemd::Notifier::new(notify_socket);
    systemd.tell("READY=1");
    helping.spawn(systemd.clone().feed_watchdog(store));

    loop {
        tokio::select! {
            () = signals.stop.requested() => break,
            _ = signals.reload.recv() => reload(&config),
            // Carrying on without a part would accept messages and never answer them.
            Some(Err(error)) = finishing.join_next() => return Err(error).context("a part of the server stopped"),
        }
    }
    tracing::info!("stopping");
    systemd.tell("STOPPING=1");
    stop.cancel();
    let grace = Duration::from_secs(config.get().shutdown_seconds.into());
    tokio::select! {
        _ = finishing.join_all() => return Ok(()),
        () = tokio::time::sleep(grace) => {}
        () = signals.stop.requested() => {}
    }
    tracing::warn!("unfinished work resumes at the next start");
    Ok(())
}

async fn bind(Listen(address): Listen, key: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        let fix = if error.kind() == ErrorKind::PermissionDenied {
            let program = std::env::current_exe().unwrap_or_else(|_| "appliance".into());
            format!(
                "allow it with `sudo setcap cap_net_bind_service=+ep {}` (under systemd, AmbientCapabilities=CAP_NET_BIND_SERVICE),",
                program.display()
            )
        } else {
            "free that port".into()
        };
        anyhow::Error::new(error).context(format!("cannot listen on {address}; {fix} or change the setting {key}"))
    })
}

fn reload(config: &Config) {
    match config.reload() {
        Ok(needs_restart) => {
            tracing::info!(
                "reloaded the settings{}",
                if needs_restart { "; some of the changes need a restart" } else { "" }
            );
        }
        Err(error) => tracing::error!("kept the running settings: {error:#}"),
    }
}

struct Signals {
    stop: Stop,
    reload: Signal,
}

struct Stop([Signal; 2]);

impl Signals {
    fn listen() -> Result<Self> {
        Ok(Self {
            stop: Stop([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]),
            reload: signal(SignalKind::hangup())?,
        })
    }
}

impl Stop {
    async fn requested(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
