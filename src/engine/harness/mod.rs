//! harnessd as the engine, through its public HTTP API: what each run is asked, and seeing it through once.

mod api;
mod follow;
mod transcript;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::backend::Backend;
use super::history::{self, Exchange, Remote};
use super::work::{Started, deadline, within};
use super::{Answer, CallContext, Compaction, ModelError, Progress, Task, Turn, tools, window};
use crate::clock::{self, MINUTE};
use crate::config::Settings;
use crate::store::Store;
use crate::{assets, text};

pub use api::Api;
use api::Refusal;
use follow::{Ending, Follower};

/// An empty `allowed_tools` grants every tool, a shell among them. A made-up name grants none.
const NO_TOOLS: &str = "no_tools";
/// About what the rules and the tools take of a prompt.
const OVERHEAD_TOKENS: usize = 2000;
const ID_CHARS: usize = 16;
pub(super) const PREFIX_CHARS: usize = "mcp_social__".len() + ID_CHARS;
const CONTEXT_TOOLS: [&str; 2] = ["compact_history", "context_status"];

struct Order<'a> {
    conversation: String,
    remote: &'a Remote,
    system: &'a str,
    prompt: &'a str,
    has_outside_tools: bool,
}

struct Completed {
    id: String,
    conversation: String,
    output: String,
    last_prompt_tokens: u32,
}

pub(super) struct Harness {
    client: reqwest::Client,
    slots: Arc<Semaphore>,
}

#[async_trait]
impl Backend for Harness {
    async fn answer(
        &self,
        store: &Store,
        context: CallContext<'_>,
        turn: Turn<'_>,
        progress: &mut Progress,
    ) -> Result<Answer, ModelError> {
        let (thread, limit) = (&turn.thread, context.settings.model.context_tokens.get());
        let mut remote = thread.remote.clone();
        // A reply that was not shown stays in harnessd's conversation, so its correction starts another.
        if remote.is_stale || turn.correction.is_some() {
            let from_seq = thread.exchanges.last().map_or(0, |last| last.seq + 1);
            remote = Remote {
                conversation: Some(text::random_token()),
                from_seq,
                last_run: remote.last_run,
                ..Remote::default()
            };
        }
        let room = (limit as usize).saturating_sub(OVERHEAD_TOKENS).max(500);
        let system = carrying_on(&turn, remote.from_seq, room)?;
        let conversation = remote.conversation.as_deref().unwrap_or(context.uid).into();
        let has_outside_tools = context.host.tools().iter().any(|tool| tool.is_outside());
        match self
            .run(
                context,
                Order {
                    conversation,
                    remote: &remote,
                    system: &system,
                    prompt: &turn.corrected(turn.asked),
                    has_outside_tools,
                },
                progress,
            )
            .await
        {
            // harnessd's own compaction is unmetered, and providers refuse it once a history has a
            // tool call. So a long conversation is left behind, and our own notes carry it on.
            Ok(run) => {
                let (tokens, is_stale) = (run.last_prompt_tokens, run.last_prompt_tokens > limit);
                Ok(Answer {
                    exchange: progress.conclude(turn.asked, run.output),
                    compaction: is_stale.then_some(Compaction {
                        room,
                        keep: window::KEPT,
                        crowded_from: None,
                    }),
                    remote: Some(Remote {
                        conversation: Some(run.conversation),
                        last_run: Some(run.id),
                        tokens,
                        is_stale,
                        ..remote
                    }),
                })
            }
            // Either would otherwise fail every later turn as well.
            Err(fault @ (ModelError::TooLong | ModelError::NotOurs)) if !thread.remote.is_stale => {
                let member = context.member;
                store.write(move |tx| history::set_remote(tx, member, &remote.stale())).await?;
                Err(ModelError::Garbled(format!("{fault}; starting a new conversation")))
            }
            Err(fault) => Err(fault),
        }
    }

    /// Each summary has a conversation of its own, so none is sent the transcripts of the earlier ones.
    async fn complete(
        &self,
        context: CallContext<'_>,
        task: Task<'_>,
        progress: &mut Progress,
    ) -> Result<String, ModelError> {
        let conversation = format!("summary-{}-{}", context.uid, &text::random_token()[..12]);
        let order = Order {
            conversation,
            remote: &Remote::default(),
            system: task.instructions,
            prompt: task.input,
            has_outside_tools: false,
        };
        let run = self.run(context, order, progress).await?;
        // Best effort: harnessd drops idle conversations by itself in the end.
        let _ = timeout(Duration::from_secs(5), self.forget(context.settings, &run.conversation)).await;
        Ok(run.output)
    }

    async fn recent(
        &self,
        context: CallContext<'_>,
        conversation: Option<&str>,
    ) -> Result<Vec<Exchange>, ModelError> {
        // Its copy also has the replies that the screener blocked.
        if context.settings.safety.replies {
            return Ok(Vec::new());
        }
        let transcript = self.api(context.settings)?.transcript(conversation.unwrap_or(context.uid)).await?;
        let mut exchanges = transcript.unwrap_or_default().exchanges;
        Ok(exchanges.split_off(exchanges.len().saturating_sub(history::RECENT as usize)))
    }

    async fn forget(&self, settings: &Settings, conversation: &str) -> Result<(), ModelError> {
        self.api(settings)?.delete_conversation(conversation).await
    }

    async fn abandon(&self, settings: &Settings, progress: &Progress) {
        if let (Ok(api), Some(Started { id: Some(id), .. })) = (self.api(settings), &progress.run)
            && let Err(fault) = api.cancel(id).await
        {
            tracing::warn!("a run that is no longer wanted goes on: {fault}");
        }
    }

    async fn prompt_tokens(&self, settings: &Settings) -> Result<usize, ModelError> {
        Ok(settings.model.context_tokens.get() as usize)
    }

    /// A run cannot be held to a schema.
    async fn is_guided(&self, _: &Settings) -> Result<bool, ModelError> {
        Ok(false)
    }

    fn note_honesty(&self, _: &Settings, _: bool) {}
}

impl Harness {
    pub fn new(client: reqwest::Client, slots: Arc<Semaphore>) -> Self {
        Self { client, slots }
    }

    fn api<'a>(&'a self, settings: &'a Settings) -> Result<Api<'a>, ModelError> {
        Api::new(&self.client, settings)
            .ok_or_else(|| ModelError::Misconfigured("harness.url is not set".into()))
    }

    /// Sees one run to its end. While it may still be going, it stays in `progress`.
    async fn run(
        &self,
        context: CallContext<'_>,
        mut order: Order<'_>,
        progress: &mut Progress,
    ) -> Result<Completed, ModelError> {
        let (api, deadline) = (self.api(context.settings)?, deadline(context.settings));
        let _slot =
            within(deadline, async { Ok(self.slots.acquire().await.map_err(anyhow::Error::new)?) }).await?;
        loop {
            let (id, conversation) = attach(api, context, &order, progress).await?;

            let mut follower = Follower::new(api, &id, context.host);
            let ending = match within(deadline, follower.follow()).await {
                Ok(Ending::WantsInput) => follower.cancel().await.unwrap_or(Ending::WantsInput),
                Err(ModelError::TimedOut) => follower.cancel().await.unwrap_or(Ending::TimedOut),
                other => other?,
            };
            progress.run = None;
            let was_cancelled = matches!(ending, Ending::Cancelled);
            let tools: usize = context.host.tools().iter().map(|tool| tool.wire.get().len()).sum();
            let earlier = (order.remote.tokens as usize * 4).max(order.system.len() + tools);
            let (usage, last_prompt_tokens) = follower.usage(earlier + order.prompt.len(), &ending);
            context.meter.add(usage);
            match ending.into_output(&context.settings.model, order.prompt) {
                // The request was fine at first, so it is the run's own steps that the provider objects to.
                Err(ModelError::Rejected(reason)) if usage.prompt_tokens > 0 && !was_cancelled => {
                    return Err(ModelError::Garbled(reason));
                }
                Err(fault @ ModelError::Rejected(_)) if order.has_outside_tools && !was_cancelled => {
                    tools::log_withheld(&fault);
                    order.has_outside_tools = false;
                }
                output => return Ok(Completed { id, conversation, output: output?, last_prompt_tokens }),
            }
        }
    }
}

/// The system prompt, with what was said before harnessd's conversation began. It keeps no system prompt, so this goes with every run.
fn carrying_on(turn: &Turn<'_>, from_seq: i64, room: usize) -> anyhow::Result<String> {
    let exchanges = &turn.thread.exchanges;
    let earlier = &exchanges[..exchanges.partition_point(|exchange| exchange.seq < from_seq)];
    let carried = &earlier[window::to_fold(earlier, usize::MAX, room).min(earlier.len().saturating_sub(1))..];
    let system = turn.system_with_notes()?;
    if carried.is_empty() {
        return Ok(system.into());
    }
    Ok(format!(
        "{system}\n{}",
        assets::prompt(
            "carried",
            json!({ "transcript": window::transcript(carried, room / 2).to_string() })
        )?
    ))
}

/// The id and conversation of the run that does this work, starting it only if there is none.
async fn attach(
    api: Api<'_>,
    context: CallContext<'_>,
    order: &Order<'_>,
    progress: &mut Progress,
) -> Result<(String, String), ModelError> {
    let found = match progress.run.clone() {
        Some(Started { id: Some(id), conversation, .. }) => return Ok((id, conversation)),
        // Starting a run is not idempotent, so look for the one whose answer we never got.
        Some(Started { conversation, at, .. }) => {
            let is_ours = |run: &api::Listed| {
                run.prompt == order.prompt.trim()
                    && Some(&run.id) != order.remote.last_run.as_ref()
                    && run.created_at > at - MINUTE
            };
            api.newest_run(&conversation).await?.filter(is_ours).map(|run| (run.id, conversation))
        }
        None => None,
    };
    let (id, conversation) = match found {
        Some(found) => found,
        None => (start(api, context, order, progress).await?, order.conversation.clone()),
    };
    progress.run =
        Some(Started { conversation: conversation.clone(), at: clock::now(), id: Some(id.clone()) });
    context.host.checkpoint(progress).await?;
    Ok((id, conversation))
}

async fn start(
    api: Api<'_>,
    context: CallContext<'_>,
    order: &Order<'_>,
    progress: &mut Progress,
) -> Result<String, ModelError> {
    progress.run = Some(Started { conversation: order.conversation.clone(), at: clock::now(), id: None });
    let tools_url = context.host.lend_tools(progress).await?;
    api.start_run(&request(context, order, tools_url)).await.map_err(|Refusal { fault, may_have_started }| {
        if !may_have_started {
            progress.run = None;
        }
        fault
    })
}

fn request(context: CallContext<'_>, order: &Order<'_>, tools_url: Option<String>) -> Value {
    let settings = context.settings;
    let mut request = json!({
        "prompt": order.prompt.trim(),
        "conversation_id": order.conversation,
        "system_prompt": order.system,
        "max_steps": settings.model.max_steps,
        "permissions": { "sandbox": "workspace", "approval": "none" },
        "allowed_tools": [NO_TOOLS],
        "denied_tools": ["AskUserQuestion"],
    });
    if let Some(url) = tools_url {
        // Runs that share a server name get each other's tools, so each member has a name that no one can guess.
        let server = format!("social_{}", &context.uid[..ID_CHARS]);
        let social = context
            .host
            .tools()
            .into_iter()
            .filter(|tool| order.has_outside_tools || !tool.is_outside())
            .map(|tool| format!("mcp_{server}_{}", tool.name))
            .filter(|name| name.len() <= 64);
        request["allowed_tools"] = CONTEXT_TOOLS.into_iter().map(String::from).chain(social).collect();
        request["mcp_servers"] = json!([{ "name": server, "url": url }]);
    }
    if let Some(model) = &settings.model.name {
        request["model"] = model.as_str().into();
    }
    // A key has a tenant of its own, and harnessd refuses any other.
    if settings.harness.key.is_none() {
        request["tenant_id"] = order.remote.tenant.as_deref().unwrap_or(context.uid).into();
    }
    request
}
