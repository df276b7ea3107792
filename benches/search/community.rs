//! A store and a finder, as the server would set them up.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use appliance::community::made_up;
use appliance::community::members;
use appliance::community::{Author, cards};
use appliance::community::{MemberId, Profile};
use appliance::config::{Config, Flags, Settings};
use appliance::delivery::accounts::Account;
use appliance::health::{Health, State};
use appliance::jobs::{self, Queue};
use appliance::matching::search::Finder;
use appliance::search::EMBED;
use appliance::store::{Store, Tx};
use tokio_util::sync::CancellationToken;

pub struct Community {
    pub store: Store,
    pub finder: Arc<Finder>,
    health: Health,
}

impl Community {
    /// With embeddings from `url`, if there is one.
    pub async fn open(folder: &Path, url: Option<&str>) -> Result<Self> {
        let mut settings = Settings::default();
        if let Some(url) = url {
            settings.embeddings.url = Some(url.to_owned().try_into().map_err(|error| anyhow!("{error}"))?);
            settings.embeddings.model = Some("all-MiniLM-L6-v2".into());
        }
        let (store, health, config) =
            (Store::open(folder)?, Health::default(), Config::new(settings, Flags::default()));
        let finder = Finder::new(store.clone(), config, appliance::http::client()?, health.clone());
        finder.catch_up().await?;
        Ok(Self { store, finder, health })
    }

    /// Runs the queue until everything is embedded.
    pub async fn work_off(&self) -> Result<()> {
        let stop = CancellationToken::new();
        let queue = tokio::spawn(Queue::new(self.store.clone(), self.finder.handlers()).run(stop.clone()));
        while self.store.read(|db| jobs::is_busy(db, EMBED, "")).await? {
            self.check()?;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        stop.cancel();
        Ok(queue.await?)
    }

    /// A search that fell back to keywords must not be reported as hybrid.
    pub fn check(&self) -> Result<()> {
        ensure!(self.health.parts()["embeddings"] != State::Down, "the embeddings endpoint is down");
        Ok(())
    }
}

pub fn join(tx: &Tx<'_>, number: usize, name: &str, card: Option<&Profile>) -> Result<MemberId> {
    let account = Account::new(made_up::PLATFORM.chat(number.to_string()), name.into());
    let member = members::arrive(tx, &account, false)?.member;
    card.map_or(Ok(()), |card| cards::publish(tx, member, card, Author::Member))?;
    Ok(member)
}
