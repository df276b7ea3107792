//! Keeps the running server in step with its settings, and its organisers with its health.

use std::sync::Arc;
use std::time::Duration;

use crate::community::alerts;
use crate::config::Settings;
use crate::connector::Connector;
use crate::connector::data::retention;
use crate::engine::Engine;
use crate::health::{Health, State};
use crate::matching::rounds;
use crate::operations;
use crate::store::{Store, Tx};

/// A part that is back within this was only a hiccup.
const ALERT_AFTER: Duration = Duration::from_secs(10);

/// Applies what the settings call for. A full disk must not stop start-up, so a failure is only logged.
pub async fn apply(connector: &Connector, health: &Health) {
    let settings = connector.config.get();
    note_parts(&settings, health);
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

/// Does so again after each change.
pub fn settings(connector: Arc<Connector>, health: Health) -> impl Future<Output = ()> {
    let mut changes = connector.config.changes();
    async move {
        while changes.changed().await.is_ok() {
            apply(&connector, &health).await;
        }
    }
}

pub async fn health(store: Store, health: Health) {
    let mut changes = health.changes();
    loop {
        let before = changes.borrow_and_update().clone();
        tokio::time::sleep(ALERT_AFTER).await;
        let mut lasting = health.parts();
        lasting.retain(|part, state| {
            matches!(state, State::Ok | State::Down) && before.get(part) == Some(state)
        });
        let note = move |tx: &Tx<'_>| {
            lasting.iter().try_for_each(|(part, state)| alerts::part_changed(tx, part, *state == State::Down))
        };
        if store.write(note).await.is_ok() && changes.changed().await.is_err() {
            return;
        }
    }
}

fn note_parts(settings: &Settings, health: &Health) {
    let state = |is_on: bool| if is_on { State::Untried } else { State::Off };
    health.set("model", state(Engine::is_configured(settings)));
    health.set("screener", state(settings.safety.url.is_some()));
    match (&settings.harness.url, &settings.model.url) {
        (Some(url), _) => tracing::info!(model = settings.model.name, "using harnessd at {url}"),
        (None, Some(url)) => tracing::info!(model = settings.model.name, "using the model API at {url}"),
        (None, None) => tracing::warn!(
            "only commands work: choose a model in the console, or set OPENAI_API_KEY or OPENAI_BASE_URL"
        ),
    }
    if let Some(url) = &settings.safety.url {
        tracing::info!("screening with {url}");
    }
}
