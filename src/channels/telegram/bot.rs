//! One bot, by one version of the settings.

use std::sync::OnceLock;

use anyhow::Result;

use super::api::{self, Api};
use crate::config::{Config, Secret, TelegramMode};
use crate::delivery::platforms::Listing;
use crate::delivery::{ChannelId, Platform};
use crate::health::{Health, State};
use crate::jobs;
use crate::store::{self, Store};

pub const PLATFORM: Platform = Platform::new("telegram");

/// Health tracks taking updates apart from sending: either can die while the other works.
pub const INTAKE: &str = "telegram";
pub const SENDING: &str = "telegram_sending";

pub struct Bot {
    pub api: Api,
    pub store: Store,
    pub config: Config,
    pub health: Health,
    /// `None` when polling.
    pub webhook_secret: Option<String>,
    /// Known once Telegram has answered `getMe`.
    pub username: OnceLock<String>,
}

/// What tells a bot's message ids from another's.
pub fn channel_id(api: &Api) -> ChannelId {
    ChannelId(format!("{}:{}", PLATFORM.name(), api.bot_id()))
}

/// How people find the bot that is called `username`.
pub fn listing(username: &str) -> Listing {
    let link = format!("https://t.me/{username}");
    Listing {
        platform: PLATFORM,
        username: username.into(),
        start_link: format!("{link}?start="),
        link,
        is_on: true,
    }
}

impl Bot {
    pub async fn new(
        token: Secret,
        store: Store,
        config: Config,
        client: reqwest::Client,
        health: Health,
    ) -> Result<Self> {
        let settings = config.get().telegram.clone();
        let webhook_secret = match (settings.mode, &settings.webhook_secret) {
            (Some(TelegramMode::Polling), _) => None,
            (_, Some(given)) => Some(given.expose().into()),
            (_, None) => Some(store.write(|tx| store::lasting_secret(tx, "telegram.webhook_secret")).await?),
        };
        let api = Api::new(client, token, &settings);
        Ok(Self { api, store, config, health, webhook_secret, username: OnceLock::new() })
    }

    /// Repeats a step of taking updates until it works. An outage is logged once, and shows in health.
    pub async fn keep_trying<T, F: Future<Output = Result<T, api::Error>>>(&self, step: impl Fn() -> F) -> T {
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
