//! What is told to Telegram at start-up. Serving never waits for it.

use serde_json::{Value, json};

use super::api::{Error, Purpose};
use super::update::KINDS;
use super::{INTAKE, Telegram};
use crate::health::State;
use crate::{connector, jobs};

impl Telegram {
    pub(super) async fn identify(&self) -> Result<(), Error> {
        let me = self.api.call("getMe", &json!({}), Purpose::Other).await?;
        let me: Value = serde_json::from_str(me.get()).unwrap_or_default();
        let username = self.username.get_or_init(|| me["username"].as_str().unwrap_or_default().into());
        tracing::info!("members can write to https://t.me/{username}");
        if self.health.parts().get(INTAKE) == Some(&State::Down) {
            self.health.set(INTAKE, State::Untried);
        }
        Ok(())
    }

    /// The menu is a convenience, so a failure is not an outage.
    pub(super) async fn register_commands(&self) {
        let commands: Vec<Value> = connector::menu()
            .into_iter()
            .flatten()
            .map(|entry| json!({ "command": entry.name, "description": entry.about }))
            .collect();
        let params = json!({ "commands": commands, "scope": { "type": "all_private_chats" } });
        for attempt in 1..=5 {
            match self.api.call("setMyCommands", &params, Purpose::Other).await {
                Ok(_) => return,
                Err(Error::Wait(wait)) => tokio::time::sleep(wait).await,
                Err(_) => tokio::time::sleep(jobs::backoff(attempt)).await,
            }
        }
        tracing::warn!(
            "could not register the command menu with Telegram; the commands still work when typed"
        );
    }

    pub(super) async fn register_webhook(&self, secret: &str) -> Result<(), Error> {
        let Some(public_url) = self.config.get().public_url.clone() else {
            tracing::info!(
                "waiting for updates at /webhook/telegram; set public_url to have it registered for you"
            );
            return Ok(());
        };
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
