//! Keeps the running server in step with its settings, and its organisers with its health.

use std::sync::Arc;
use std::time::Duration;

use crate::community::alerts;
use crate::config::{Config, Settings};
use crate::connector;
use crate::engine::Engine;
use crate::health::{Health, State};
use crate::matching::rounds;
use crate::matching::search::Finder;
use crate::operations;
use crate::store::{Store, Tx};

/// A part that is back within this was only a hiccup.
const ALERT_AFTER: Duration = Duration::from_secs(10);
const LOOK_AGAIN: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Follower {
    pub store: Store,
    pub config: Config,
    pub finder: Arc<Finder>,
    pub health: Health,
}

impl Follower {
    /// Applies what the settings call for. A full disk must not stop start-up, so a failure is only logged.
    pub async fn apply(&self, before: Option<&Settings>) {
        let settings = self.config.get();
        note_parts(&settings, before, &self.health);
        let schedule = move |tx: &Tx<'_>| {
            rounds::follow_settings(tx, &settings).and_then(|()| connector::follow_settings(tx, &settings))
        };
        let scheduled = [
            self.store.write(schedule).await,
            self.finder.catch_up().await,
            self.store.write(operations::daily::schedule).await,
        ];
        for error in scheduled.into_iter().filter_map(Result::err) {
            tracing::error!("cannot schedule background work: {error:#}");
        }
    }

    /// Does so again after each change.
    pub fn follow_settings(self) -> impl Future<Output = ()> {
        let (mut changes, mut before) = (self.config.changes(), self.config.get());
        async move {
            while changes.changed().await.is_ok() {
                let now = changes.borrow_and_update().clone();
                self.apply(Some(&before)).await;
                before = now;
            }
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
        if store.write(note).await.is_ok() {
            // An outage that began soon after the last is told of later, if it lasts.
            let _ = tokio::time::timeout(LOOK_AGAIN, changes.changed()).await;
        }
    }
}

/// A part keeps its state unless its own settings have changed.
fn note_parts(settings: &Settings, before: Option<&Settings>, health: &Health) {
    let state = |is_on: bool| if is_on { State::Untried } else { State::Off };
    if before.is_none_or(|before| before.safety != settings.safety) {
        health.set("screener", state(settings.safety.url.is_some()));
        settings.safety.url.iter().for_each(|url| tracing::info!("screening with {url}"));
    }
    if before.is_some_and(|before| (&before.model, &before.harness) == (&settings.model, &settings.harness)) {
        return;
    }
    health.set("model", state(Engine::is_configured(settings)));
    match (&settings.harness.url, &settings.model.url) {
        (Some(url), _) => tracing::info!(model = settings.model.name, "using harnessd at {url}"),
        (None, Some(url)) => tracing::info!(model = settings.model.name, "using the model API at {url}"),
        (None, None) => tracing::warn!(
            "only commands work: choose a model in the console, or set OPENAI_API_KEY or OPENAI_BASE_URL"
        ),
    }
}
