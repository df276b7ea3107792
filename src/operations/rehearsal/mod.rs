//! Plays conversations with the configured model on a made-up community, through the real prompt, tools
//! and checks, and reports what it got wrong and what a turn costs.

pub mod script;
pub(super) mod stage;

use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::checks::model_failure;
use crate::config::Settings;
use crate::engine::ModelError;
use script::{Action, Conversation};
use stage::Stage;

/// The share of conversations that a model must get right to be good enough.
const PASS_PERCENT: usize = 90;

#[derive(Clone, Serialize)]
pub struct Report {
    /// Whether it is good enough.
    pub ok: bool,
    pub model: Option<String>,
    /// `tools` or `guided`, as the rehearsal ended.
    pub mode: &'static str,
    pub right: usize,
    /// In how many conversations a reply was turned down. Members see none of those.
    pub caught: usize,
    pub per_turn: Cost,
    /// The findings, in a few sentences.
    pub summary: String,
    pub conversations: Vec<Outcome>,
}

#[derive(Clone, Serialize)]
pub struct Cost {
    pub prompt_tokens: i64,
    pub completion_tokens: i64,
    /// At the prices in the settings, if there are any.
    pub dollars: Option<f64>,
    pub seconds: f64,
}

#[derive(Clone, Serialize)]
pub struct Outcome {
    pub says: Vec<String>,
    /// What the member was sent in each turn, as Markdown.
    pub replies: Vec<String>,
    pub expected: Action,
    pub action: Option<Action>,
    /// What went wrong, if anything did.
    pub mistake: Option<String>,
    /// What was wrong with each reply that was turned down.
    pub caught: Vec<&'static str>,
}

#[derive(Default)]
struct Totals {
    turns: i64,
    prompt_tokens: i64,
    completion_tokens: i64,
    seconds: f64,
}

/// Plays `conversations`, and calls `on_done` after each. It fails if the model cannot be used at all.
pub async fn rehearse(
    client: &reqwest::Client,
    settings: &Settings,
    conversations: &[Conversation],
    on_done: impl Fn(),
) -> Result<Report> {
    ensure!(
        settings.harness.url.is_none(),
        "harnessd calls the model, so it cannot be rehearsed. Unset harness.url, and set model.url to its provider."
    );
    ensure!(
        settings.model.url.is_some(),
        "There is no model to rehearse. Set model.key, or model.url for a local model."
    );
    let stage = Stage::new(client, settings).await?;
    let (mut outcomes, mut totals) = (Vec::new(), Totals::default());
    for conversation in conversations {
        outcomes.push(play(&stage, conversation, &mut totals).await?);
        on_done();
    }
    let is_guided = stage.is_guided().await.map_err(model_failure)?;
    Ok(Report::new(settings, is_guided, outcomes, &totals))
}

async fn play(stage: &Stage, conversation: &Conversation, totals: &mut Totals) -> Result<Outcome> {
    let (says, expected) = (conversation.says.clone(), conversation.action);
    let mut outcome =
        Outcome { says, replies: Vec::new(), expected, action: None, mistake: None, caught: Vec::new() };
    let speaker = stage.enter(conversation.language.clone()).await?;
    for text in &conversation.says {
        let began = Instant::now();
        let played = match stage.say_patiently(&speaker, text).await {
            Ok(played) => played,
            // Once it has answered something, these are the model's own doing.
            Err(
                fault @ (ModelError::Garbled(_)
                | ModelError::Empty
                | ModelError::Rejected(_)
                | ModelError::TimedOut),
            ) if totals.turns > 0 => {
                (outcome.action, outcome.mistake) = (None, Some(fault.to_string()));
                break;
            }
            Err(fault) => return Err(model_failure(fault)),
        };
        totals.turns += 1;
        totals.prompt_tokens += i64::from(played.usage.prompt_tokens);
        totals.completion_tokens += i64::from(played.usage.completion_tokens);
        totals.seconds += began.elapsed().as_secs_f64();

        let reply = played.messages.join("\n\n");
        let (action, shown) = (Action::of(&played.calls, expected), reply.replace('\\', "").to_lowercase());
        let missing = conversation.shows.iter().find(|text| !shown.contains(&text.to_lowercase()));
        outcome.mistake = if action == expected {
            missing.map(|text| format!("did not show {text}"))
        } else {
            Some(format!("chose {}, not {}", action.name(), expected.name()))
        };
        outcome.action = Some(action);
        // A reply and its second try often have the same flaw.
        outcome.caught.extend(played.flaws);
        outcome.caught.dedup();
        outcome.replies.push(reply);
    }
    stage.leave(speaker).await.map(|()| outcome)
}

impl Report {
    fn new(settings: &Settings, is_guided: bool, conversations: Vec<Outcome>, totals: &Totals) -> Self {
        let right = conversations.iter().filter(|outcome| outcome.mistake.is_none()).count();
        let turns = totals.turns.max(1);
        let dollars = settings.limits.cost(totals.prompt_tokens, totals.completion_tokens) / turns as f64;
        let mut report = Self {
            ok: right * 100 >= conversations.len() * PASS_PERCENT,
            model: settings.model.name.clone(),
            mode: if is_guided { "guided" } else { "tools" },
            right,
            caught: conversations.iter().filter(|outcome| !outcome.caught.is_empty()).count(),
            per_turn: Cost {
                prompt_tokens: totals.prompt_tokens / turns,
                completion_tokens: totals.completion_tokens / turns,
                dollars: Some(dollars).filter(|dollars| *dollars > 0.0),
                seconds: totals.seconds / turns as f64,
            },
            summary: String::new(),
            conversations,
        };
        report.summary = report.summarize();
        report
    }

    fn summarize(&self) -> String {
        let Self {
            right, mode, per_turn: Cost { prompt_tokens, completion_tokens, dollars, seconds }, ..
        } = self;
        let (name, count) = (self.model.as_deref().unwrap_or("The model"), self.conversations.len());
        let caught = match self.caught {
            0 => "No reply had to be turned down.".into(),
            1 => "In one, a reply was turned down before the member saw it.".into(),
            many => format!("In {many}, a reply was turned down before the member saw it."),
        };
        let price = dollars.map_or_else(
            || "With the model's prices in the settings, that is given in dollars too.".into(),
            |dollars| {
                format!(
                    "A thousand such turns cost ${:.2}, before any discount for cached prompts.",
                    dollars * 1000.0
                )
            },
        );
        let verdict = match (self.ok, *mode) {
            (true, _) => "It is good enough.",
            (false, "tools") => "It is not good enough like this. Try guided mode, or a larger model.",
            (false, _) => "It is not good enough. Try a larger model.",
        };
        format!(
            "{name} got {right} of {count} conversations right, in {mode} mode. {caught}\n\
             A turn took {seconds:.1} s, with {prompt_tokens} tokens in and {completion_tokens} out. {price}\n{verdict}"
        )
    }
}
