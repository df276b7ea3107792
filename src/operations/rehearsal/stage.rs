//! A Connector with the operator's model and persona, in a made-up community that goes when it is dropped.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use crate::clock::{self, DAY};
use crate::community::made_up::{self, MadeUp};
use crate::community::{MemberId, Profile, organisers};
use crate::config::{Config, Consent, Flags, Limits, Mcp, Safety, Settings, SideModel};
use crate::connector::data::erasure;
use crate::connector::{self, Connector, Dependencies, Played};
use crate::delivery::Route;
use crate::engine::{Engine, ModelError};
use crate::health::Health;
use crate::lifecycle::Registry;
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
    store: Store,
    engine: Arc<Engine>,
    registry: Registry,
    settings: Arc<Settings>,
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
        let (engine, registry) = (
            Arc::new(Engine::new(store.clone(), client.clone(), health.clone(), &settings)),
            connector::registry(&[]),
        );
        let connector = Connector::new(Dependencies {
            finder: Finder::new(store.clone(), config.clone(), client.clone(), health.clone()),
            screener: Screener::new(client.clone(), health),
            mcp_url: Mcp::local_url(settings.mcp.listen.0),
            sidecars: Default::default(),
            channels: Default::default(),
            live: Default::default(),
            engine: engine.clone(),
            registry: registry.clone(),
            store: store.clone(),
            config,
        });
        let stage = Self { connector, store, engine, registry, settings: settings.clone(), _folder: folder };
        let populate = stage.store.write(move |tx| {
            for (number, person) in (0..).zip(made_up::people()?) {
                let member = person.join(tx, number.to_string(), clock::now() - (100 - number) * DAY)?;
                organisers::set(tx, member, number == 0)?;
            }
            rounds::follow_settings(tx, &settings)
        });
        populate.await?;
        Ok(stage)
    }

    pub async fn is_guided(&self) -> Result<bool, ModelError> {
        self.engine.is_guided(&self.settings).await
    }

    pub async fn prompt_tokens(&self) -> Result<usize, ModelError> {
        self.engine.prompt_tokens(&self.settings).await
    }

    /// A new member with a card, who reads `language`.
    pub async fn enter(&self, language: Option<String>) -> Result<Speaker> {
        let card = Profile {
            summary: "Sam is a landscape gardener who has just moved here.".into(),
            ..Profile::default()
        };
        let chat = made_up::PLATFORM.chat(text::random_token());
        let (person, address) = (MadeUp { name: "Sam Porter".into(), card }, chat.address.clone());
        let member = self.store.write(move |tx| person.join(tx, address, clock::now())).await?;
        Ok(Speaker { member, route: Route { member: Some(member), ..Route::to_chat(chat, language) } })
    }

    /// Takes them out again, so that the next conversation finds the same community.
    pub async fn leave(&self, speaker: Speaker) -> Result<()> {
        let registry = self.registry.clone();
        self.store.write(move |tx| erasure::erase(tx, &registry, speaker.member, None)).await
    }

    /// Plays one turn.
    pub async fn say(&self, speaker: &Speaker, text: &str) -> Result<Played, ModelError> {
        // Its log would read as if real members were being answered.
        connector::play(&self.connector, speaker.member, &speaker.route, text)
            .with_subscriber(NoSubscriber::new())
            .await
    }

    /// The same, but it tries again after a rate limit or an unusable answer.
    pub async fn say_patiently(&self, speaker: &Speaker, text: &str) -> Result<Played, ModelError> {
        for _ in 1..ATTEMPTS {
            match self.say(speaker, text).await {
                Err(ModelError::Outage { status: Some(429), retry_after, .. })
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
