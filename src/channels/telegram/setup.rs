//! What is told to Telegram at start-up. Serving never waits for it.

use serde_json::{Value, json};

use super::api::{Error, Purpose};
use super::bot::{self, Bot, INTAKE, PLATFORM};
use super::update::KINDS;
use crate::delivery::{platforms, reply_targets};
use crate::health::State;
use crate::{connector, http, jobs, store, wording};

/// The name under which format 2 stored the bot's username.
const EARLIER_USERNAME: &str = "telegram.username";

impl Bot {
    pub(super) async fn identify(&self) -> Result<(), Error> {
        let me = self.api.call("getMe", &json!({}), Purpose::Other).await?;
        let me: Value = serde_json::from_str(me.get()).unwrap_or_default();
        let username = me["username"].as_str().unwrap_or_default();
        // For invites, which are also made while the server is down. A full disk only leaves their links out.
        let (id, listing) = (bot::channel_id(&self.api), bot::listing(username));
        let record = self.store.write(move |tx| {
            if store::value(tx, EARLIER_USERNAME)?.as_ref() == Some(&listing.username) {
                reply_targets::adopt(tx, &PLATFORM, &id)?;
            }
            platforms::describe(tx, &id, &listing)
        });
        let _ = record.await;
        if self.username.set(username.into()).is_ok() {
            tracing::info!("members can write to https://t.me/{username}");
        }
        if self.health.parts().get(INTAKE) == Some(&State::Down) {
            self.health.set(INTAKE, State::Untried);
        }
        Ok(())
    }

    /// Whether a reply can be told from one to another bot. After an upgrade from format 2, that takes this bot's name.
    pub(super) async fn knows_its_messages(&self) -> bool {
        self.username.get().is_some()
            || matches!(self.store.read(|db| store::value(db, EARLIER_USERNAME)).await, Ok(None))
            || self.identify().await.is_ok()
    }

    /// The menu is a convenience, so a failure is not an outage.
    pub(super) async fn register_commands(&self) {
        let menu = |language: Option<&str>, only: &[&str]| -> Vec<Value> {
            let entries = connector::menu(language, false).into_iter().flatten();
            let entries = entries.filter(|entry| only.is_empty() || only.contains(&entry.name));
            entries.map(|entry| json!({ "command": entry.name, "description": entry.about })).collect()
        };
        // Telegram knows languages by two letters, and the menu without one is for all the rest.
        let languages = wording::languages();
        let named =
            languages.iter().filter(|language| language.len() == 2).map(|language| Some(language.as_str()));
        for language in [None].into_iter().chain(named) {
            for (scope, only) in [("all_private_chats", &[][..]), ("all_group_chats", &["find", "help"])] {
                let params = json!({ "commands": menu(language, only), "scope": { "type": scope }, "language_code": language.unwrap_or_default() });
                if !self.register_menu(&params).await {
                    return tracing::warn!(
                        "could not register the command menu with Telegram; the commands still work when typed"
                    );
                }
            }
        }
    }

    async fn register_menu(&self, params: &Value) -> bool {
        for attempt in 1..=5 {
            match self.api.call("setMyCommands", params, Purpose::Other).await {
                Ok(_) => return true,
                Err(Error::Wait(wait)) => tokio::time::sleep(wait).await,
                Err(_) => tokio::time::sleep(jobs::backoff(attempt)).await,
            }
        }
        false
    }

    pub(super) async fn register_webhook(&self, secret: &str) -> Result<(), Error> {
        let Some(public_url) = self.config.get().public_url.clone() else {
            tracing::info!(
                "waiting for updates at /webhook/telegram; set domain or public_url to have it registered for you"
            );
            return Ok(());
        };
        // Telegram would back off from an address that fails its handshake.
        let mut health = self.health.changes();
        let _ = health
            .wait_for(|parts| parts.get(http::CERTIFICATE).is_none_or(|state| *state == State::Ok))
            .await;
        let url = public_url.join(&["webhook", "telegram"]);
        self.api
            .call(
                "setWebhook",
                &json!({ "url": url.as_str(), "secret_token": secret, "allowed_updates": KINDS }),
                Purpose::Other,
            )
            .await?;
        tracing::info!("Telegram posts updates to {public_url}/webhook/telegram");
        self.health.set(INTAKE, State::Ok);
        Ok(())
    }
}
