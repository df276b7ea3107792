//! What is told to Telegram at start-up. Serving never waits for it.

use serde_json::{Value, json};

use super::api::{Error, Purpose};
use super::update::KINDS;
use super::{INTAKE, Telegram};
use crate::community::invites;
use crate::health::State;
use crate::{connector, http, jobs, store, wording};

impl Telegram {
    pub(super) async fn identify(&self) -> Result<(), Error> {
        let me = self.api.call("getMe", &json!({}), Purpose::Other).await?;
        let me: Value = serde_json::from_str(me.get()).unwrap_or_default();
        let username = self.username.get_or_init(|| me["username"].as_str().unwrap_or_default().into());
        tracing::info!("members can write to https://t.me/{username}");
        // For invites, which are also made while the server is down. A full disk only leaves their links out.
        let username = username.clone();
        let _ = self.store.write(move |tx| store::set_value(tx, invites::BOT_USERNAME, &username)).await;
        if self.health.parts().get(INTAKE) == Some(&State::Down) {
            self.health.set(INTAKE, State::Untried);
        }
        Ok(())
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
