//! A real store and finder, without the server around them.

use std::sync::Arc;

use appliance::community::{Author, cards};
use appliance::community::{MemberId, Profile};
use appliance::community::{made_up, members};
use appliance::config::{Config, Flags, Settings, SideModel};
use appliance::delivery::accounts::Account;
use appliance::matching::search::Finder;
use appliance::store::{Store, Tx};

use super::endpoint::{Endpoint, KEY};
use crate::support::client;

pub struct Community {
    pub store: Store,
    pub finder: Arc<Finder>,
    pub folder: tempfile::TempDir,
}

impl Community {
    pub async fn new(embeddings: Option<(&Endpoint, &str)>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let embeddings = embeddings.map_or_else(SideModel::default, |(endpoint, model)| SideModel {
            url: Some(endpoint.url.clone().try_into().unwrap()),
            key: Some(KEY.to_owned().try_into().unwrap()),
            model: Some(model.into()),
        });
        let config = Config::new(Settings { embeddings, ..Settings::default() }, Flags::default());
        let finder = Finder::new(store.clone(), config, client(), Default::default());
        finder.catch_up().await.unwrap();
        Self { store, finder, folder }
    }

    pub async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Tx<'_>) -> anyhow::Result<T> + Send + 'static,
    ) -> T {
        self.store.write(change).await.unwrap()
    }

    /// New members with these typed cards. An empty one is not published.
    pub async fn join_all(&self, summaries: Vec<String>) -> Vec<MemberId> {
        let join = |tx: &Tx<'_>, summary: &str| {
            let member = members::arrive(tx, &account(), false)?.member;
            if !summary.is_empty() {
                cards::publish(tx, member, &typed(summary), Author::Member)?;
            }
            Ok(member)
        };
        let members: Vec<MemberId> =
            self.write(move |tx| summaries.iter().map(|summary| join(tx, summary)).collect()).await;
        for member in &members {
            self.finder.learn(*member).await.unwrap();
        }
        members
    }

    pub async fn join<const N: usize>(&self, summaries: [&str; N]) -> [MemberId; N] {
        self.join_all(summaries.map(String::from).into()).await.try_into().unwrap()
    }

    pub async fn wish(&self, member: MemberId, wish: &'static str) -> i64 {
        let id = self.write(move |tx| appliance::matching::wishes::insert(tx, member, wish)).await;
        self.finder.learn(member).await.unwrap();
        id
    }

    pub async fn find(&self, seeker: Option<MemberId>, query: &str) -> Vec<MemberId> {
        self.finder.search(seeker, query, 10).await.unwrap().people.iter().map(|person| person.id).collect()
    }
}

/// Someone new, called Sam.
pub fn account() -> Account {
    let address = appliance::text::random_token();
    Account::new(made_up::PLATFORM.chat(address), "Sam".into())
}

pub fn typed(summary: &str) -> Profile {
    Profile::bounded(summary, [], "")
}
