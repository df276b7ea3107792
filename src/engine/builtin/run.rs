//! One turn of the built-in engine: its prompts, and the tool-calling loop.

use serde_json::Value;

use super::context_tools::{self, History};
use super::written_calls;
use crate::config::Settings;
use crate::engine::backend::Backend;
use crate::engine::history::Exchange;
use crate::engine::message::{self, Echo, Message, Role, ToolCall};
use crate::engine::provider::{Provider, Request};
use crate::engine::tools::{self, Effect, Tool};
use crate::engine::{Answer, CallContext, Compaction, ModelError, Progress, Turn, window};
use crate::store::Store;

/// Calls past this many in one step get an error instead of being run.
const CALLS_PER_STEP: usize = 8;
/// After this many failed attempts, the fault may lie with the request and not the provider.
const SUSPECT_AFTER: u32 = 3;
/// Low enough for a model to keep to its rules, and high enough that a second try differs.
const TEMPERATURE: f32 = 0.3;

/// The share of a local server's context that is kept for the reply, and for the error in our token estimate.
const REPLY_SHARE: u32 = 4;

pub struct Run<'a> {
    store: &'a Store,
    backend: &'a dyn Backend,
    provider: &'a Provider,
    pub context: CallContext<'a>,
    pub turn: Turn<'a>,
    /// The most tokens in a prompt. It shrinks if the provider says that it holds less.
    limit: usize,
    /// The server's whole context, if it says. It may cut a longer prompt without a word.
    held: Option<u32>,
    is_suspect: bool,
    tools: Vec<&'a Tool>,
}

/// What one request to the model ends with.
#[derive(Clone, Copy)]
pub(super) enum Step<'s> {
    /// The member's message and this turn's calls, with the tools on offer.
    Tools { work: &'s [Message], may_call: bool },
    /// A guide's question, to be answered in JSON.
    Choice { question: &'s str, schema: &'s Value },
    /// A guide's request for words to the member.
    Words { question: &'s str },
}

impl<'a> Run<'a> {
    pub fn new(
        store: &'a Store,
        backend: &'a dyn Backend,
        provider: &'a Provider,
        context: CallContext<'a>,
        turn: Turn<'a>,
        held: Option<u32>,
    ) -> Self {
        let tools = context.host.tools().into_iter().chain(context_tools::TOOLS.iter()).collect();
        let (limit, is_suspect) = (prompt_tokens(context.settings, held), turn.failures >= SUSPECT_AFTER);
        Self { store, backend, provider, context, turn, limit, held, is_suspect, tools }
    }

    /// Runs the model's calls until it gives a message without any.
    pub async fn call_tools(&mut self, progress: &mut Progress) -> Result<Message, ModelError> {
        loop {
            self.run_open_calls(progress).await?;
            let work = &progress.work;
            let steps = work.iter().filter(|message| message.role == Role::Assistant).count();
            let may_call = steps + 1 < usize::from(self.context.settings.model.max_steps.get());
            let mut reply = match self.request(Step::Tools { work, may_call }).await {
                // Many models answer beside their last call, and then have nothing to add.
                Err(ModelError::Empty) if !said(work, "").is_empty() => Message::new(Role::Assistant, ""),
                Err(ModelError::Empty) if steps > 0 && may_call => {
                    self.request(Step::Tools { work, may_call: false }).await?
                }
                reply => reply?,
            };
            self.lift_written_calls(&mut reply, work);
            if reply.tool_calls.is_empty() {
                return Ok(reply);
            }
            if !may_call {
                return Err(ModelError::Looped);
            }
            self.add_step(reply, progress).await?;
        }
    }

    /// Makes real calls of those that the reply has as text. Any that cannot be read stay, for the host to refuse.
    fn lift_written_calls(&self, reply: &mut Message, work: &[Message]) {
        let Some(start) = written_calls::call_start(reply.text()) else { return };
        // A call that came in a card or a message is someone else's, however the model repeats it.
        let earlier = self.turn.thread.exchanges.iter().flat_map(|exchange| &exchange.work);
        let results = || earlier.clone().chain(work).filter(|message| message.role == Role::Tool);
        let is_own = |call: &ToolCall| {
            self.tool(call).is_some()
                && !results().any(|result| {
                    result.text().contains(&format!("{}\\\"", call.function.name))
                        || result.text().contains(&format!("<function={}", call.function.name))
                })
        };
        if reply.tool_calls.is_empty() {
            let calls = written_calls::parse(&reply.text()[start..]);
            if calls.is_empty() || !calls.iter().all(is_own) {
                return;
            }
            reply.tool_calls = calls;
        }
        // What stands around a written call is markup, or a guess at its result.
        reply.content = None;
    }

    /// Adds a message with calls to the turn.
    pub(super) async fn add_step(&self, step: Message, progress: &mut Progress) -> Result<(), ModelError> {
        // A tool that was not on offer may have come back since.
        let has_effect =
            step.tool_calls.iter().any(|call| self.tool(call).is_none_or(|tool| tool.effect != Effect::None));
        progress.work.push(step);
        // Asked again, the model would word its call differently and the effect would happen
        // twice. A step that only reads costs no commit.
        if has_effect {
            self.context.host.checkpoint(progress).await?;
        }
        Ok(())
    }

    /// Answers the calls of the last step that have no result yet.
    pub(super) async fn run_open_calls(&mut self, progress: &mut Progress) -> Result<(), ModelError> {
        let Some(step) = progress.work.iter().rposition(|message| message.role == Role::Assistant) else {
            return Ok(());
        };
        let answered = progress.work.len() - step - 1;
        for (index, call) in progress.work[step].tool_calls.clone().iter().enumerate().skip(answered) {
            let mut result = match self.tool(call) {
                _ if index >= CALLS_PER_STEP => {
                    tools::error(format!("at most {CALLS_PER_STEP} calls at once"))
                }
                Some(tool) if context_tools::TOOLS.iter().any(|own| own.name == tool.name) => {
                    self.history().call(tool, &call.function.arguments).await?
                }
                _ => self.context.host.call(&call.function.name, &call.function.arguments).await?,
            };
            // Each result takes at most half of what is left, so that there is always room to answer.
            let room = self.limit.saturating_sub(self.fixed_tokens() + work_tokens(&progress.work));
            let most_bytes = (room * 2).max(400);
            if result.len() > most_bytes {
                result.truncate(result.floor_char_boundary(most_bytes));
                result.push_str("… (cut short)");
            }
            progress.work.push(Message::result_of(call, result));
        }
        Ok(())
    }

    /// One step, with as much history as the provider will take.
    pub(super) async fn request(&mut self, step: Step<'_>) -> Result<Message, ModelError> {
        let (question, work) = match step {
            Step::Tools { work, .. } => (self.turn.asked, work),
            Step::Choice { question, .. } | Step::Words { question } => (question, &[][..]),
        };
        let schema = if let Step::Choice { schema, .. } = step { Some(schema) } else { None };
        let question = if schema.is_some() { question.into() } else { self.turn.corrected(question) };
        loop {
            let needed = self.standing_tokens() + message::tokens(&question) + work_tokens(work);
            if self.held.is_some_and(|held| needed > (held - held / (2 * REPLY_SHARE)) as usize) {
                if self.withhold_outside_tools(&ModelError::TooLong) {
                    continue;
                }
                return Err(ModelError::TooLong);
            }
            let past = window::fit(&self.turn.thread.exchanges, self.limit.saturating_sub(needed));
            let system = self.turn.system_with_notes()?;
            let messages = || {
                let mut messages = vec![Message::new(Role::System, &*system)];
                messages.extend(window::messages(past));
                messages.push(Message::new(Role::User, &*question));
                messages.extend_from_slice(work);
                messages
            };
            let request = Request {
                messages: &messages,
                tools: self.offered(),
                may_call: !matches!(step, Step::Tools { may_call: false, .. }),
                schema,
                temperature: Some(if schema.is_some() { 0.0 } else { TEMPERATURE }),
                max_reply_tokens: self.held.map(|held| held / REPLY_SHARE),
                is_suspect: self.is_suspect,
            };
            let before = said(work, "");
            let show = |draft: &str| match (schema, before.as_str()) {
                (Some(_), _) => {}
                (None, "") => self.context.host.show(draft),
                (None, before) => self.context.host.show(&format!("{before}\n\n{draft}")),
            };
            let result =
                self.provider.chat(&self.context.settings.model, &request, self.context.meter, &show).await;
            let is_own = |exchange: &Exchange| !exchange.work.is_empty() || !exchange.echo.is_empty();
            match result {
                Err(ModelError::TooLong) if !past.is_empty() => {
                    tracing::warn!("{}; dropping older history for now", ModelError::TooLong);
                    self.limit = needed + past.iter().map(Exchange::tokens).sum::<usize>() / 2;
                }
                // After a change of provider, the old one's tool calls and reasoning may be refused
                // for ever. What was said is acceptable to all.
                Err(ModelError::Rejected(_)) if past.iter().any(is_own) => {
                    for exchange in &mut self.turn.thread.exchanges {
                        (exchange.work, exchange.echo) = (Vec::new(), Echo::new());
                    }
                }
                Err(fault @ (ModelError::Rejected(_) | ModelError::TooLong)) => {
                    if !self.withhold_outside_tools(&fault) {
                        return Err(fault);
                    }
                }
                other => return other,
            }
        }
    }

    /// Stops offering outside tools, in case one is the cause of `fault`. Returns whether there were any.
    fn withhold_outside_tools(&mut self, fault: &ModelError) -> bool {
        let has_any = self.offered().iter().any(|tool| tool.is_outside());
        if has_any {
            tools::log_withheld(fault);
            self.tools.retain(|tool| !tool.is_outside());
        }
        has_any
    }

    /// The tools that a request lists.
    fn history(&mut self) -> History<'_> {
        let (fixed_tokens, room) = (self.fixed_tokens(), self.history_room());
        let Self { store, backend, context, limit, .. } = *self;
        History { store, backend, context, thread: &mut self.turn.thread, limit, fixed_tokens, room }
    }

    fn offered(&self) -> &[&'a Tool] {
        if self.turn.guide.is_some() { &[] } else { &self.tools }
    }

    pub fn conclude(mut self, reply: Message, progress: &mut Progress) -> Answer {
        let answer = said(&progress.work, reply.text());
        for step in progress.work.iter_mut().filter(|message| message.role == Role::Assistant) {
            step.content = None;
        }
        let exchange = Exchange { echo: reply.echo, ..progress.conclude(self.turn.asked, answer) };
        let room = self.history_room();
        self.turn.thread.exchanges.push(exchange.clone());
        let compaction = window::is_crowded(&self.turn.thread.exchanges, room).then_some(Compaction {
            room,
            keep: window::KEPT,
            crowded_from: Some(self.turn.thread.first_seq),
        });
        let remote = &self.turn.thread.remote;
        Answer { exchange, compaction, remote: (!remote.is_stale).then(|| remote.stale()) }
    }

    fn tool(&self, call: &ToolCall) -> Option<&'a Tool> {
        self.tools.iter().find(|tool| tool.name == call.function.name).copied()
    }

    /// Everything in a prompt but past exchanges and this turn's tool traffic.
    fn fixed_tokens(&self) -> usize {
        self.standing_tokens() + message::tokens(self.turn.asked)
    }

    /// What every prompt starts with: the system prompt, the notes and the tools.
    fn standing_tokens(&self) -> usize {
        let texts = [self.turn.system, self.turn.thread.digest.as_deref().unwrap_or_default()];
        texts.into_iter().chain(self.offered().iter().map(|tool| tool.wire.get())).map(message::tokens).sum()
    }

    fn history_room(&self) -> usize {
        self.limit.saturating_sub(self.standing_tokens()).max(200)
    }
}

fn work_tokens(work: &[Message]) -> usize {
    work.iter().map(Message::tokens).sum()
}

/// Everything that the model has said to the member in this turn, ending with `last`, without repeats.
fn said(work: &[Message], last: &str) -> String {
    let texts: Vec<&str> = work
        .iter()
        .filter(|message| message.role == Role::Assistant)
        .map(Message::text)
        .chain([last])
        .collect();
    let is_new = |(at, text): &(usize, &&str)| {
        !text.is_empty() && !texts[at + 1..].iter().any(|later| later.contains(**text))
    };
    texts.iter().enumerate().filter(is_new).map(|(_, text)| *text).collect::<Vec<_>>().join("\n\n")
}

/// The most tokens in a prompt, for a server that holds `held` if it says.
pub fn prompt_tokens(settings: &Settings, held: Option<u32>) -> usize {
    let allowed = settings.model.context_tokens.get();
    held.map_or(allowed, |held| allowed.min(held - held / REPLY_SHARE)) as usize
}
