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
pub mod seen;
mod setup;
mod switch;
mod update;
mod webhook;

use std::sync::{Arc, OnceLock};

use anyhow::Result;

use crate::config::{Config, TelegramMode};
use crate::connector::Connector;
use crate::health::{Health, State};
use crate::jobs;
use crate::store::{self, Store};

pub use switch::Switch;

/// Health tracks taking updates apart from sending: either can die while the other works.
const INTAKE: &str = "telegram";
const SENDING: &str = "telegram_sending";

/// One bot, by one version of the settings.
struct Telegram {
    api: api::Api,
    connector: Arc<Connector>,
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
    async fn new(
        connector: Arc<Connector>,
        client: reqwest::Client,
        health: Health,
    ) -> Result<Option<Arc<Self>>> {
        let (store, config) = (connector.store.clone(), connector.config.clone());
        let settings = config.get().telegram.clone();
        let Some(token) = &settings.token else {
            tracing::warn!(
                "Telegram is off: add a bot in the console, or set TELEGRAM_BOT_TOKEN to a token from @BotFather"
            );
            health.set(INTAKE, State::Off);
            health.set(SENDING, State::Off);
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
        Ok(Some(Arc::new(Self {
            api,
            connector,
            store,
            config,
            health,
            webhook_secret,
            username: OnceLock::new(),
        })))
    }

    /// Registers with Telegram, polls unless there is a webhook, and shows typing and drafts. It never ends.
    async fn run(self: Arc<Self>) {
        let work = async {
            self.keep_trying(|| self.identify()).await;
            tokio::join!(self.register_commands(), async {
                match &self.webhook_secret {
                    Some(secret) => self.keep_trying(|| self.register_webhook(secret)).await,
                    None => self.poll().await,
                }
            })
        };
        tokio::join!(work, preview::run(self.clone(), self.connector.live.clone()));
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
