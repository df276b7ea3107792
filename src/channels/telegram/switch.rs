//! Holds the bot that the settings name now, so that a token can be added or changed without a restart.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use super::bot::{Bot, INTAKE, PLATFORM, SENDING};
use crate::config::Config;
use crate::delivery::Channels;
use crate::health::{Health, State};
use crate::jobs;
use crate::store::Store;

pub struct Switch {
    store: Store,
    config: Config,
    channels: Channels,
    client: reqwest::Client,
    health: Health,
    current: RwLock<Option<Arc<Bot>>>,
}

impl Switch {
    pub async fn new(
        store: Store,
        config: Config,
        channels: Channels,
        client: reqwest::Client,
        health: Health,
    ) -> Result<Arc<Self>> {
        let switch = Self { store, config, channels, client, health, current: RwLock::default() };
        switch.connect().await?;
        Ok(Arc::new(switch))
    }

    /// Runs each bot in turn, until `stop`.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let mut changes = self.config.changes();
        let work = async {
            loop {
                let running = changes.borrow().telegram.clone();
                tokio::select! {
                    () = self.run_current() => {}
                    _ = changes.wait_for(|settings| settings.telegram != running) => {}
                }
                while let Err(error) = self.connect().await {
                    tracing::error!("cannot apply the new Telegram settings yet: {error:#}");
                    tokio::time::sleep(jobs::backoff(u32::MAX)).await;
                }
            }
        };
        stop.run_until_cancelled(work).await;
    }

    pub(super) fn current(&self) -> Option<Arc<Bot>> {
        self.current.read().clone()
    }

    /// Registers with Telegram, and polls unless there is a webhook. It never ends.
    async fn run_current(&self) {
        self.channels.keep_recording(&self.store, &PLATFORM).await;
        if let Some(bot) = self.current() {
            bot.keep_trying(|| bot.identify()).await;
            tokio::join!(bot.register_commands(), async {
                match &bot.webhook_secret {
                    Some(secret) => bot.keep_trying(|| bot.register_webhook(secret)).await,
                    None => bot.poll().await,
                }
            });
        }
        std::future::pending().await
    }

    async fn connect(&self) -> Result<()> {
        let Self { store, config, client, health, .. } = self;
        let bot = match config.get().telegram.token.clone() {
            Some(token) => Some(Arc::new(
                Bot::new(token, store.clone(), config.clone(), client.clone(), health.clone()).await?,
            )),
            None => {
                tracing::warn!(
                    "Telegram is off: add a bot in the console, or set TELEGRAM_BOT_TOKEN to a token from @BotFather"
                );
                None
            }
        };
        for part in [INTAKE, SENDING] {
            health.set(part, if bot.is_some() { State::Untried } else { State::Off });
        }
        self.channels.set(store, PLATFORM, bot.clone().map(|bot| bot as _)).await;
        *self.current.write() = bot;
        Ok(())
    }
}
