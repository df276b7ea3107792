//! A Connector with the operator's model and persona, in a made-up community that goes when it is dropped.

use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use crate::clock::{self, DAY};
use crate::community::made_up::{self, MadeUp};
use crate::community::outbox::{Channel, Route};
use crate::community::{MemberId, Profile, organisers};
use crate::config::{Config, Consent, Flags, Limits, Mcp, Safety, Settings, SideModel};
use crate::connector::data::erasure;
use crate::connector::{self, Connector, Played};
use crate::engine::{Engine, Fault};
use crate::health::Health;
use crate::matching::rounds;
use crate::matching::search::Finder;
use crate::safety::Screener;
use crate::store::Store;
use crate::text;

/// A free tier allows only a few calls a minute, and a turn in service would wait too.
const MAX_WAIT: Duration = Duration::from_secs(65);
const ATTEMPTS: u32 = 3;

pub struct Stage {
    connector: Connector,
    /// Dropped after the store that is in it.
    _folder: TempDir,
}

/// The made-up member who does the talking.
pub struct Speaker {
    member: MemberId,
    route: Route,
}

impl Stage {
    pub async fn new(client: &reqwest::Client, settings: &Settings) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("appliance-rehearsal-").tempdir();
        let folder = folder
            .context("make a folder for the made-up community; set TMPDIR to one that can be written")?;
        // Nothing but the model is called, and nothing stands in its way.
        let mut settings = Settings {
            safety: Safety::default(),
            embeddings: SideModel::default(),
            limits: Limits { member_tokens_per_day: 0, tokens_per_day: 0, ..Limits::default() },
            ..settings.clone()
        };
        settings.community.consent = Consent::Ask;
        settings.rounds.schedule = "monday 10:00".to_owned().try_into().ok();

        let (store, health) = (Store::open(folder.path())?, Health::default());
        let config = Config::new(settings, Flags::default());
        let settings = config.get();
        let connector = Connector {
            engine: Engine::new(store.clone(), client.clone(), health.clone(), &settings),
            finder: Finder::new(store.clone(), config.clone(), client.clone(), health.clone()),
            screener: Screener::new(client.clone(), health),
            mcp_url: Mcp::local_url(settings.mcp.listen.0),
            sidecars: Default::default(),
            listeners: Default::default(),
            live: Default::default(),
            store,
            config,
        };
        let populate = connector.store.write(move |tx| {
            for (number, person) in (0..).zip(made_up::people()?) {
                let member = person.join(tx, number.to_string(), clock::now() - (100 - number) * DAY)?;
                organisers::set(tx, member, number == 0)?;
            }
            rounds::follow_settings(tx, &settings)
        });
        populate.await?;
        Ok(Self { connector, _folder: folder })
    }

    pub async fn is_guided(&self) -> Result<bool, Fault> {
        self.connector.engine.is_guided(&self.connector.config.get()).await
    }

    pub async fn prompt_tokens(&self) -> Result<usize, Fault> {
        self.connector.engine.prompt_tokens(&self.connector.config.get()).await
    }

    /// A new member with a card, who reads `language`.
    pub async fn enter(&self, language: Option<String>) -> Result<Speaker> {
        let card = Profile {
            summary: "Sam is a landscape gardener who has just moved here.".into(),
            ..Profile::default()
        };
        let route = Route {
            channel: Channel::Demo,
            address: text::random_token(),
            topic: None,
            language,
            mirror: None,
        };
        let (person, address) = (MadeUp { name: "Sam Porter".into(), card }, route.address.clone());
        let member = self.connector.store.write(move |tx| person.join(tx, address, clock::now())).await?;
        Ok(Speaker { member, route })
    }

    /// Takes them out again, so that the next conversation finds the same community.
    pub async fn leave(&self, speaker: Speaker) -> Result<()> {
        self.connector.store.write(move |tx| erasure::erase(tx, speaker.member, None)).await
    }

    /// Plays one turn.
    pub async fn say(&self, speaker: &Speaker, text: &str) -> Result<Played, Fault> {
        // Its log would read as if real members were being answered.
        connector::play(&self.connector, speaker.member, &speaker.route, text)
            .with_subscriber(NoSubscriber::new())
            .await
    }

    /// The same, but it tries again after a rate limit or an unusable answer.
    pub async fn say_patiently(&self, speaker: &Speaker, text: &str) -> Result<Played, Fault> {
        for _ in 1..ATTEMPTS {
            match self.say(speaker, text).await {
                Err(Fault::Outage { status: Some(429), retry_after, .. })
                    if retry_after.is_none_or(|wait| wait <= MAX_WAIT) =>
                {
                    tokio::time::sleep(retry_after.unwrap_or(MAX_WAIT / 2)).await;
                }
                Err(fault) if fault.is_unusable_answer() => {}
                played => return played,
            }
        }
        self.say(speaker, text).await
    }
}
