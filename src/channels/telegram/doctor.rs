//! The token, the way that updates arrive, and the community's group.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Client;
use serde_json::{Value, json};
use url::Url;

use super::api::{Api, Error, Purpose};
use super::bot;
use crate::clock::{self, MINUTE, SECOND};
use crate::config::{Settings, TelegramMode};
use crate::delivery::ChannelId;
use crate::delivery::platforms::Listing;
use crate::diagnosis::{CALL_TIME, Finding, Running, failure, off, ok, warning};
use crate::http::CERTIFICATE;
use crate::text;

/// Long enough for another poller, which our poll has just cut off, to come back and cut off ours.
const RIVAL_TIME: Duration = Duration::from_secs(5);
/// Telegram goes on showing its last error long after the cause has gone.
const RECENT: i64 = 10 * MINUTE;
const STOP_RIVAL: &str = "Stop the other program, or have @BotFather revoke the token.";

pub async fn examine(
    client: &Client,
    settings: &Settings,
    server: Running<'_>,
) -> Vec<(&'static str, Finding)> {
    let Ok(api) = telegram_api(client, settings) else {
        return vec![(
            "telegram",
            off("There is no bot token. Get one from @BotFather, and set telegram.token."),
        )];
    };
    let username = match find_bot(client, settings).await {
        Ok((_, bot)) => bot.username,
        Err(error) => return vec![("telegram", Err(error))],
    };
    let (updates, group) = tokio::join!(updates(&api, settings, server), group(&api, settings));
    vec![("telegram", ok(format!("The token is @{username}'s."))), ("updates", updates), ("group", group)]
}

async fn updates(api: &Api, settings: &Settings, server: Running<'_>) -> Finding {
    let info = ask_telegram(api, "getWebhookInfo", json!({})).await.map_err(telegram_failure)?;
    let registered = info["url"].as_str().and_then(|url| Url::parse(url).ok());
    let lacks_certificate = matches!(server, Running::Answering(parts) if parts.get(CERTIFICATE).is_some_and(|state| state != "ok"));
    match (settings.telegram.mode, registered) {
        (Some(TelegramMode::Webhook), _) if lacks_certificate => {
            warning("The webhook waits for a certificate.")
        }
        (Some(TelegramMode::Webhook), Some(registered)) => webhook(settings, &registered, &info),
        (Some(TelegramMode::Webhook), None) => match (&settings.public_url, server) {
            (Some(_), Running::No) => warning("No webhook is registered yet. `appliance serve` does that."),
            (Some(_), _) => bail!(
                "No webhook is registered, so no message arrives. Restart the server, and see its log if that stays so."
            ),
            (None, _) => bail!(
                "No webhook is registered, so no message arrives. Set public_url or domain, or set telegram.mode to polling."
            ),
        },
        (_, Some(registered)) => bail!(
            "telegram.mode is polling, but Telegram posts to a webhook at {}. Stop what runs there: `appliance serve` removes the webhook.",
            host(&registered)
        ),
        (_, None) => polling(api, server).await,
    }
}

fn webhook(settings: &Settings, registered: &Url, info: &Value) -> Finding {
    if let Some(ours) = &settings.public_url {
        ensure!(
            ours.join(&["webhook", "telegram"]) == *registered,
            "Telegram posts to another address, at {}, and not to {ours}/webhook/telegram. Restart the server to register that.",
            host(registered)
        );
    }
    let fine = format!("Telegram posts to the webhook at {}.", host(registered));
    let Some(error) = info["last_error_message"].as_str() else { return ok(fine) };
    let error = settings.telegram.token.as_ref().map_or_else(|| error.into(), |token| token.scrub(error));
    let error = text::one_line(&error, 200);
    let at = info["last_error_date"].as_i64().unwrap_or(0).saturating_mul(SECOND);
    let waiting = info["pending_update_count"].as_u64().unwrap_or(0);
    if waiting == 0 && at < clock::now() - RECENT {
        return ok(format!("{fine} Its last error was at {}: {error}", clock::date_time(at)));
    }
    let fix = if error.contains("401") {
        "Telegram has another secret than telegram.webhook_secret, so register the webhook again."
    } else {
        "Check that the server is running, and that its HTTPS address reaches `listen`."
    };
    Err(failure(format!("Telegram cannot deliver to the webhook, and holds {waiting} updates: {error}"), fix))
}

async fn polling(api: &Api, server: Running<'_>) -> Finding {
    match server {
        // A poll from here would cut off the server's own, so its word is taken.
        Running::Answering(parts) => match parts.get("telegram").map(String::as_str) {
            Some("down") => bail!(
                "The token works, but the server's polls fail: most likely another program polls with it. {STOP_RIVAL}"
            ),
            Some("off") | None => {
                warning("The running server has no bot token. Restart it with these settings.")
            }
            Some(_) => ok("The server is polling."),
        },
        Running::Silent => warning("Another poller cannot be ruled out until the server's /health answers."),
        Running::No => {
            // Without an offset nothing is confirmed, and without `allowed_updates` that setting stays.
            let hold = api.timeout.min(RIVAL_TIME);
            let params = json!({ "limit": 1, "timeout": hold.as_secs() });
            match api.call("getUpdates", &params, Purpose::Poll(hold)).await {
                Ok(_) => ok("Polling is possible, and no other poller showed itself."),
                Err(Error::Refused { code: 409, .. }) => {
                    bail!("Another program is polling with this token, and takes its messages. {STOP_RIVAL}")
                }
                Err(error) => Err(telegram_failure(error)),
            }
        }
    }
}

async fn group(api: &Api, settings: &Settings) -> Finding {
    let Some(group) = settings.community.group else { return off("community.group is not set.") };
    let params = json!({ "chat_id": group, "user_id": api.bot_id().parse::<i64>()? });
    let member = ask_telegram(api, "getChatMember", params).await.map_err(|error| match error {
        Error::Refused { moved_to: Some(id), .. } => {
            failure("the group has become a supergroup", &format!("Set community.group to {id}."))
        }
        Error::Refused { description, .. } => failure(
            format!("the bot cannot see the group {group}: {description}"),
            "Add it to the group, and send /id there to check community.group.",
        ),
        error => telegram_failure(error),
    })?;
    ensure!(
        member["status"] == "administrator",
        "The bot is not an admin of the group, so it cannot tell who is in it. Make it one in the group's settings."
    );
    ok("The bot is an admin of the group.")
}

/// The rest of someone else's webhook address often holds a secret.
fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default()
}

/// The bot whose token is in `settings`.
pub async fn find_bot(client: &Client, settings: &Settings) -> Result<(ChannelId, Listing)> {
    let api = telegram_api(client, settings)?;
    let me = ask_telegram(&api, "getMe", json!({})).await.map_err(telegram_failure)?;
    let username = me["username"]
        .as_str()
        .context("The answer names no bot. Check that telegram.api_url is a Bot API server.")?;
    Ok((bot::channel_id(&api), bot::listing(username)))
}

fn telegram_api(client: &Client, settings: &Settings) -> Result<Api> {
    let token = settings.telegram.token.clone();
    let token = token.context("There is no bot token. Get one from @BotFather, and set telegram.token.")?;
    let mut api = Api::new(client.clone(), token, &settings.telegram);
    api.timeout = api.timeout.min(CALL_TIME);
    Ok(api)
}

async fn ask_telegram(api: &Api, method: &str, params: Value) -> Result<Value, Error> {
    let result = api.call(method, &params, Purpose::Other).await?;
    Ok(serde_json::from_str(result.get()).unwrap_or_default())
}

fn telegram_failure(error: Error) -> anyhow::Error {
    match error {
        Error::Refused { code: 401 | 404, .. } => anyhow!(
            "Telegram does not know this bot token. Copy it again from @BotFather into telegram.token."
        ),
        Error::Unknown(reason) | Error::Unreachable(reason) => failure(
            format!("Telegram is unreachable: {reason}"),
            "Check this machine's network, and telegram.api_url if you set it.",
        ),
        Error::Failed(reason) => failure(format!("Telegram failed: {reason}"), "Try again later."),
        error => failure(error, "Try again later."),
    }
}
