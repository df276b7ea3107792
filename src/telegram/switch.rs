//! Holds the bot that the settings name now, so that a token can be added or changed without a restart.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use axum::Router;
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use super::{Telegram, acknowledge, delivery, preparation, webhook};
use crate::clock::{self, SECOND};
use crate::connector::Connector;
use crate::health::Health;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};

pub struct Switch {
    connector: Arc<Connector>,
    client: reqwest::Client,
    health: Health,
    current: RwLock<Option<Arc<Telegram>>>,
}

impl Switch {
    pub async fn new(
        connector: Arc<Connector>,
        client: reqwest::Client,
        health: Health,
    ) -> Result<Arc<Self>> {
        let switch = Self { connector, client, health, current: RwLock::default() };
        switch.connect().await?;
        Ok(Arc::new(switch))
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        webhook::routes(self.clone())
    }

    pub fn handlers(self: &Arc<Self>) -> Vec<Arc<dyn Handler>> {
        let policies = [delivery::POLICY, acknowledge::POLICY, preparation::POLICY];
        policies.map(|policy| Arc::new(Work { switch: self.clone(), policy }) as _).into()
    }

    /// Runs each bot in turn, until `stop`.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let mut changes = self.connector.config.changes();
        let work = async {
            loop {
                let running = changes.borrow().telegram.clone();
                let bot = async {
                    if let Some(bot) = self.current() {
                        bot.run().await
                    } else {
                        std::future::pending().await
                    }
                };
                tokio::select! {
                    () = bot => {}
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

    pub(super) fn current(&self) -> Option<Arc<Telegram>> {
        self.current.read().clone()
    }

    async fn connect(&self) -> Result<()> {
        let bot = Telegram::new(self.connector.clone(), self.client.clone(), self.health.clone()).await?;
        *self.current.write() = bot;
        Ok(())
    }
}

struct Work {
    switch: Arc<Switch>,
    policy: Policy,
}

#[async_trait]
impl Handler for Work {
    fn policy(&self) -> Policy {
        self.policy
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        match self.switch.current() {
            None => Ok(Next::WaitUntil(clock::now() + 30 * SECOND).into()),
            Some(bot) if job.kind == delivery::POLICY.kind => delivery::Delivery(bot).run(job).await,
            Some(bot) if job.kind == acknowledge::POLICY.kind => {
                acknowledge::Acknowledger(bot).run(job).await
            }
            Some(bot) => preparation::Preparer(bot).run(job).await,
        }
    }
}
