//! The Telegram channel: wire formats only, no rules.

mod acknowledge;
pub mod api;
mod delivery;
pub mod format;
mod intake;
mod pace;
mod polling;
mod preparation;
mod preview;
mod setup;
mod update;
mod webhook;

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use axum::Router;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, TelegramMode};
use crate::connector::Connector;
use crate::connector::live::LiveTurns;
use crate::health::{Health, State};
use crate::jobs::{self, Handler};
use crate::store::{self, Store};

pub use intake::prune_seen;

/// Health tracks taking updates apart from sending: either can die while the other works.
const INTAKE: &str = "telegram";
const SENDING: &str = "telegram_sending";

pub struct Telegram {
    api: api::Api,
    store: Store,
    config: Config,
    health: Health,
    /// `None` when polling.
    webhook_secret: Option<String>,
    /// Known once Telegram has answered `getMe`.
    username: OnceLock<String>,
}

impl Telegram {
    /// `None` without a bot token.
    pub async fn new(
        store: Store,
        config: Config,
        client: reqwest::Client,
        health: Health,
    ) -> Result<Option<Arc<Self>>> {
        let settings = config.get().telegram.clone();
        let Some(token) = &settings.token else {
            health.set(INTAKE, State::Off);
            return Ok(None);
        };
        let webhook_secret = match (settings.mode, &settings.webhook_secret) {
            (Some(TelegramMode::Polling), _) => None,
            (_, Some(given)) => Some(given.expose().into()),
            (_, None) => Some(store.write(|tx| store::lasting_secret(tx, "telegram.webhook_secret")).await?),
        };
        health.set(INTAKE, State::Untried);
        health.set(SENDING, State::Untried);
        let api = api::Api::new(client, token.clone(), &settings);
        Ok(Some(Arc::new(Self { api, store, config, health, webhook_secret, username: OnceLock::new() })))
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        webhook::routes(self.clone())
    }

    pub fn handlers(self: &Arc<Self>, connector: Arc<Connector>) -> Vec<Arc<dyn Handler>> {
        vec![
            Arc::new(delivery::Delivery(self.clone())),
            Arc::new(acknowledge::Acknowledger(self.clone())),
            Arc::new(preparation::Preparer { telegram: self.clone(), connector }),
        ]
    }

    /// Registers with Telegram and, without a webhook, polls. Ends at `stop`.
    pub async fn take_updates(self: Arc<Self>, stop: CancellationToken) {
        let work = async {
            self.keep_trying(|| self.identify()).await;
            tokio::join!(self.register_commands(), async {
                match &self.webhook_secret {
                    Some(secret) => self.keep_trying(|| self.register_webhook(secret)).await,
                    None => self.poll().await,
                }
            })
        };
        stop.run_until_cancelled(work).await;
    }

    /// Shows typing and drafts for as long as it is polled.
    pub async fn show_previews(self: Arc<Self>, turns: LiveTurns) {
        preview::run(self, turns).await;
    }

    /// Repeats a step of taking updates until it works. An outage is logged once, and shows in health.
    async fn keep_trying<T, F: Future<Output = Result<T, api::Error>>>(&self, step: impl Fn() -> F) -> T {
        let mut failures = 0;
        loop {
            let error = match step().await {
                Ok(value) => return value,
                Err(error) => error,
            };
            if self.health.set(INTAKE, State::Down) {
                tracing::error!(
                    "cannot take updates from Telegram, and will keep trying: {error}{}",
                    error.hint()
                );
            }
            failures += 1;
            tokio::time::sleep(if let api::Error::Wait(wait) = error {
                wait
            } else {
                jobs::backoff(failures)
            })
            .await;
        }
    }
}
