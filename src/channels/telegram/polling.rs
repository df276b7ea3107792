//! Long polling. Asking for the next offset deletes a batch at Telegram, so it is committed first.
//!
//! The offset is not stored: after a restart Telegram repeats what was not confirmed, and intake
//! drops the duplicates.

use std::time::Duration;

use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::api::{Error, Purpose};
use super::bot::{Bot, INTAKE};
use super::update::{KINDS, Update};
use crate::health::State;

/// The least time between empty polls, in case something in between does not hold them open.
const EMPTY_POLL_GAP: Duration = Duration::from_millis(500);

impl Bot {
    pub(super) async fn poll(&self) {
        tracing::info!("polling Telegram for updates");
        self.health.set(INTAKE, State::Ok);
        let mut offset = None;
        loop {
            let began = Instant::now();
            let updates = self.keep_trying(|| self.fetch(offset)).await;
            self.health.set(INTAKE, State::Ok);
            // From the latest batch even when it is lower: after a quiet week, ids restart at random.
            let Some(next) = updates.last().map(|update| update.id.saturating_add(1)) else {
                tokio::time::sleep_until(began + EMPTY_POLL_GAP).await;
                continue;
            };
            match self.take_in(&updates).await {
                Ok(()) => offset = Some(next),
                // The store has logged why. The same batch comes again.
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    }

    async fn fetch(&self, offset: Option<i64>) -> Result<Vec<Update>, Error> {
        let hold = self.api.timeout.min(Duration::from_secs(50));
        let params =
            json!({ "offset": offset.unwrap_or(0), "timeout": hold.as_secs(), "allowed_updates": KINDS });
        let batch = match self.api.call("getUpdates", &params, Purpose::Poll(hold)).await {
            Err(error) if error.says(&["webhook is active"]) => {
                tracing::warn!("removing this bot's webhook, since Telegram allows no polling beside one");
                self.api.call("deleteWebhook", &json!({}), Purpose::Other).await?;
                return Ok(Vec::new());
            }
            other => other?,
        };
        let batch: Vec<&RawValue> = serde_json::from_str(batch.get())
            .map_err(|_| Error::Unknown("getUpdates did not return a list".into()))?;
        Ok(batch.into_iter().filter_map(|raw| Update::parse(raw.get().as_bytes())).collect())
    }
}
