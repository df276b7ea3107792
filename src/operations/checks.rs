//! Live tests of the model, for `doctor` and for set-up.
//!
//! Each error names its cause and its fix in a sentence or two, and holds no secret.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::Client;

use super::rehearsal::stage::Stage;
use crate::config::Settings;
use crate::diagnosis::{CALL_TIME, failure};
use crate::engine::{self, Engine, ModelError};

const PROBE: &str = "Is there anyone here who repairs bicycles?";
pub(super) const RAISE_CONTEXT: &str =
    "Ollama's OLLAMA_CONTEXT_LENGTH or llama.cpp's --ctx-size gives it more.";

/// The names of the provider's models, sorted.
pub async fn models(client: &Client, settings: &Settings) -> Result<Vec<String>> {
    let mut names = ask_provider(CALL_TIME, engine::models(client, settings)).await?;
    ensure!(
        !names.is_empty(),
        "The provider lists no models. Check model.url, which usually ends in /v1; with Ollama, pull a model first."
    );
    names.sort();
    names.dedup();
    Ok(names)
}

/// How the model did in one turn.
pub struct Probed {
    pub finding: String,
    /// The most tokens that a prompt can have on its server.
    pub prompt_tokens: usize,
}

/// Plays one turn with the real prompt and tools, in which the model has to search.
pub async fn model(client: &Client, settings: &Settings) -> Result<Probed> {
    let mut settings = settings.clone();
    // Set-up saves this model for search and voice, even beside harnessd.
    settings.harness.url = None;
    let (stage, time) = (
        Stage::new(client, &settings).await?,
        Duration::from_secs(settings.model.silence_seconds.get().into()),
    );
    let prompt_tokens = ask_provider(time, stage.prompt_tokens()).await?;
    ensure!(
        settings.leaves_room_in(prompt_tokens),
        "The model's server leaves {prompt_tokens} tokens for a prompt, and the persona, rules and tools would push out the conversation. {RAISE_CONTEXT}"
    );
    let (speaker, began) = (stage.enter(None).await?, Instant::now());
    let has_searched = async || {
        let played = ask_provider(time, stage.say(&speaker, PROBE)).await?;
        anyhow::Ok(played.calls.iter().any(|call| call == "search_users"))
    };
    let was_guided = stage.is_guided().await.map_err(model_failure)?;
    let mut works = has_searched().await?;
    // The provider may have turned out to take no tools.
    let is_guided = stage.is_guided().await.map_err(model_failure)?;
    if !works && is_guided && !was_guided {
        works = has_searched().await?;
    }
    let name = settings.model.name.as_deref().unwrap_or("The model");
    let fix = if is_guided {
        "Set model.name to a larger model."
    } else {
        "Set model.name to a model with tool calling, or model.mode to guided."
    };
    ensure!(works, "{name} answered without calling the tool, so it could not search or relay. {fix}");
    let how = if is_guided { "chose to search, in guided mode," } else { "called a tool" };
    Ok(Probed { finding: format!("{name} {how} in {:.1} s.", began.elapsed().as_secs_f64()), prompt_tokens })
}

/// Refuses a persona that the model's server has no room for. A server that does not answer is not held against it.
pub async fn persona(engine: &Engine, settings: &Settings) -> Result<()> {
    if settings.model.url.is_some()
        && let Ok(Ok(tokens)) = tokio::time::timeout(CALL_TIME, engine.prompt_tokens(settings)).await
    {
        ensure!(
            settings.leaves_room_in(tokens),
            "The model's server leaves {tokens} tokens for a prompt, so that much text would push out the conversation. Shorten it. {RAISE_CONTEXT}"
        );
    }
    Ok(())
}

async fn ask_provider<T>(time: Duration, call: impl Future<Output = Result<T, ModelError>>) -> Result<T> {
    let answer = tokio::time::timeout(time, call).await.ok().with_context(|| {
        format!(
            "The model gave no answer in {} s. If it is still loading, try again; otherwise check model.url or choose a faster model.",
            time.as_secs()
        )
    })?;
    answer.map_err(model_failure)
}

/// A model's fault, with its fix.
pub(super) fn model_failure(fault: ModelError) -> anyhow::Error {
    let fix = match &fault {
        ModelError::Outage { status: None, .. } => "Check model.url, and that the server there is running.",
        ModelError::Outage { status: Some(429), .. } => "Wait a minute, or raise the account's rate limit.",
        ModelError::Outage { .. } => "Try again later, or look at the provider's status or log.",
        ModelError::Garbled(_) | ModelError::Empty | ModelError::Rejected(_) => {
            "Check that model.name is a chat model with tool calling."
        }
        // These name their own fix.
        _ => "",
    };
    failure(fault, fix)
}
