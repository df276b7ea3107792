//! Live tests of the model and the bot token, for `doctor` and for set-up.
//!
//! Each error names its cause and its fix in a sentence or two, and holds no secret.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Client;
use serde_json::{Value, json};

use crate::config::Settings;
use crate::engine::{Fault, probe};
use crate::telegram::api::{self, Api, Purpose};

/// Long enough for a local server to load its model.
const MODEL_TIME: Duration = Duration::from_secs(45);
pub(super) const CALL_TIME: Duration = Duration::from_secs(15);

/// The names of the provider's models, sorted.
pub async fn models(client: &Client, settings: &Settings) -> Result<Vec<String>> {
    let mut names = ask_provider(CALL_TIME, probe::models(client, &settings.model)).await?;
    ensure!(
        !names.is_empty(),
        "The provider lists no models. Check model.url, which usually ends in /v1; with Ollama, pull a model first."
    );
    names.sort();
    names.dedup();
    Ok(names)
}

/// Has the model call a tool, and says how that went.
pub async fn model(client: &Client, settings: &Settings) -> Result<String> {
    let began = std::time::Instant::now();
    let name = settings.model.name.as_deref().unwrap_or("The model");
    ensure!(
        ask_provider(MODEL_TIME, probe::calls_tools(client, &settings.model)).await?,
        "{name} answered without calling the tool, so it could not search or relay. Set model.name to a model with tool calling."
    );
    Ok(format!("{name} called a tool in {:.1} s.", began.elapsed().as_secs_f64()))
}

/// The bot's username.
pub async fn telegram_token(client: &Client, settings: &Settings) -> Result<String> {
    let me =
        ask_telegram(&telegram_api(client, settings)?, "getMe", json!({})).await.map_err(telegram_failure)?;
    me["username"]
        .as_str()
        .map(Into::into)
        .context("The answer names no bot. Check that telegram.api_url is a Bot API server.")
}

async fn ask_provider<T>(time: Duration, call: impl Future<Output = Result<T, Fault>>) -> Result<T> {
    let answer = tokio::time::timeout(time, call).await.ok().with_context(|| {
        format!(
            "The model gave no answer in {} s. If it is still loading, try again; otherwise check model.url or choose a faster model.",
            time.as_secs()
        )
    })?;
    answer.map_err(|fault| {
        let fix = match &fault {
            Fault::Outage { status: None, .. } => "Check model.url, and that the server there is running.",
            Fault::Outage { status: Some(429), .. } => "Wait a minute, or raise the account's rate limit.",
            Fault::Outage { .. } => "Try again later, or look at the provider's status or log.",
            Fault::Garbled(_) | Fault::Empty | Fault::Rejected(_) => {
                "Check that model.name is a chat model with tool calling."
            }
            // These name their own fix.
            _ => "",
        };
        failure(fault, fix)
    })
}

pub(super) fn telegram_api(client: &Client, settings: &Settings) -> Result<Api> {
    let token = settings.telegram.token.clone();
    let token = token.context("There is no bot token. Get one from @BotFather, and set telegram.token.")?;
    let mut api = Api::new(client.clone(), token, &settings.telegram);
    api.timeout = api.timeout.min(CALL_TIME);
    Ok(api)
}

pub(super) async fn ask_telegram(api: &Api, method: &str, params: Value) -> Result<Value, api::Error> {
    let result = api.call(method, &params, Purpose::Other).await?;
    Ok(serde_json::from_str(result.get()).unwrap_or_default())
}

pub(super) fn telegram_failure(error: api::Error) -> anyhow::Error {
    match error {
        api::Error::Refused { code: 401 | 404, .. } => anyhow!(
            "Telegram does not know this bot token. Copy it again from @BotFather into telegram.token."
        ),
        api::Error::Unknown(reason) | api::Error::Unreachable(reason) => failure(
            format!("Telegram is unreachable: {reason}"),
            "Check this machine's network, and telegram.api_url if you set it.",
        ),
        api::Error::Failed(reason) => failure(format!("Telegram failed: {reason}"), "Try again later."),
        error => failure(error, "Try again later."),
    }
}

/// A cause, as the rest of the program words it, and a fix, as sentences.
pub(super) fn failure(cause: impl std::fmt::Display, fix: &str) -> anyhow::Error {
    let mut cause = format!("{cause:#}");
    // A setting's name or a path keeps its case.
    let starts_plainly = cause.split(' ').next().is_some_and(|word| !word.contains(['.', '_', '/']));
    if let Some(first) = cause.get_mut(..1).filter(|_| starts_plainly) {
        first.make_ascii_uppercase();
    }
    anyhow!(format!("{}. {fix}", cause.trim_end_matches('.')).trim_end().to_owned())
}
