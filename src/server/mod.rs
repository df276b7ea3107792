//! Wires the parts together, runs them, and drains them.

pub mod control;
mod health;
mod housekeeping;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, Listen, Mcp};
use crate::connector::Connector;
use crate::connector::data::retention;
use crate::engine::Engine;
use crate::health::{Health, State};
use crate::jobs::Queue;
use crate::matching::rounds;
use crate::matching::search::Finder;
use crate::safety::Screener;
use crate::services::sidecars::Sidecars;
use crate::store::{Store, Tx};
use crate::telegram::Telegram;
use crate::{http, matching, mcp, operations};

/// Serves until SIGTERM or SIGINT. SIGHUP reloads the settings.
pub async fn serve(config: Config) -> Result<()> {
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
    note_parts(&config, &health);
    // `finishing` ends by itself after `stop`; `helping` is dropped once that has happened.
    let stop = CancellationToken::new();
    let (mut finishing, mut helping) = (JoinSet::new(), JoinSet::new());
    let sidecars = Sidecars::start(&config, &health, Engine::tool_name_limit(&settings), &mut helping)?;
    let engine = Engine::new(store.clone(), client.clone(), health.clone(), &settings);
    let connector = Arc::new(Connector {
        store: store.clone(),
        config: config.clone(),
        engine,
        sidecars,
        finder: Finder::new(store.clone(), config.clone(), client.clone(), health.clone()),
        screener: Screener::new(client.clone(), health.clone()),
        mcp_url: settings.mcp.url.clone().unwrap_or_else(|| Mcp::local_url(mcp_address)),
        listeners: Default::default(),
        live: Default::default(),
    });
    let mut handlers = connector.handlers();
    handlers.extend(matching::handlers(&store, &config, &connector.finder));
    handlers.extend(operations::handlers(&store, &config, &health));
    follow_settings(&connector).await;
    handlers.push(housekeeping::start(&store).await);
    let mut routes = health::routes(store.clone(), health.clone())
        .merge(operations::routes(&store, &config, &health))
        .merge(mcp::agents::routes(connector.clone(), stop.clone()));
    let ports = Arc::new(mcp::agents::Ports::new(connector.clone(), stop.clone()));
    ports.refresh().await?;
    tracing::info!(address = %listener.local_addr()?, mcp = %mcp_address, data_dir = %settings.data_dir.display(), "appliance {} is listening", env!("CARGO_PKG_VERSION"));

    if let Some(telegram) = Telegram::new(store.clone(), config.clone(), client, health.clone()).await? {
        handlers.extend(telegram.handlers(connector.clone()));
        routes = routes.merge(telegram.routes());
        finishing.spawn(telegram.clone().take_updates(stop.clone()));
        helping.spawn(telegram.show_previews(connector.live.clone()));
    } else {
        tracing::warn!("Telegram is off: set TELEGRAM_BOT_TOKEN to a token from @BotFather");
    }
    finishing.spawn(http::serve(listener, routes, stop.clone()));
    finishing.spawn(Queue::new(store.clone(), handlers).run(stop.clone()));
    // Runs that are being drained still need their tools.
    helping.spawn(http::serve(mcp_listener, mcp::social_routes(connector.clone()), CancellationToken::new()));
    helping.spawn(control.serve(store, ports));

    loop {
        tokio::select! {
            () = signals.stop.requested() => break,
            _ = signals.reload.recv() => {
                reload(&config, &health);
                follow_settings(&connector).await;
            }
            // Carrying on without a part would accept messages and never answer them.
            Some(Err(error)) = finishing.join_next() => return Err(error).context("a part of the server stopped"),
        }
    }
    tracing::info!("stopping");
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

/// Schedules the work that the settings call for. A full disk must not stop start-up.
async fn follow_settings(connector: &Connector) {
    let settings = connector.config.get();
    let schedule = move |tx: &Tx<'_>| {
        rounds::follow_settings(tx, &settings).and_then(|()| retention::follow_settings(tx, &settings))
    };
    let scheduled = [
        connector.store.write(schedule).await,
        connector.finder.catch_up().await,
        operations::follow_settings(&connector.store, &connector.config).await,
    ];
    for error in scheduled.into_iter().filter_map(Result::err) {
        tracing::error!("cannot schedule background work: {error:#}");
    }
}

async fn bind(Listen(address): Listen, key: &str) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; free that port or change the setting {key}"))
}

fn note_parts(config: &Config, health: &Health) {
    let settings = config.get();
    let state = |is_on: bool| if is_on { State::Untried } else { State::Off };
    health.set("model", state(Engine::is_configured(&settings)));
    health.set("screener", state(settings.safety.url.is_some()));
    match (&settings.harness.url, &settings.model.url) {
        (Some(url), _) => tracing::info!(model = settings.model.name, "using harnessd at {url}"),
        (None, Some(url)) => tracing::info!(model = settings.model.name, "using the model API at {url}"),
        (None, None) => {
            tracing::warn!("only commands work: set OPENAI_API_KEY, or OPENAI_BASE_URL for a local model")
        }
    }
    if let Some(url) = &settings.safety.url {
        tracing::info!("screening with {url}");
    }
}

fn reload(config: &Config, health: &Health) {
    match config.reload() {
        Ok(needs_restart) => {
            note_parts(config, health);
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
