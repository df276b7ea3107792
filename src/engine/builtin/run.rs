//! The tool-calling loop of one turn.

use super::context_tools;
use super::provider::Request;
use crate::engine::history::Exchange;
use crate::engine::message::{self, Echo, Message, Role, ToolCall};
use crate::engine::tools::{self, Effect, Tool};
use crate::engine::{Answer, Compaction, Engine, Errand, Fault, Progress, Turn, window};

/// Calls past this many in one step get an error instead of being run.
const CALLS_PER_STEP: usize = 8;
/// After this many failed attempts, the fault may lie with the request and not the provider.
const SUSPECT_AFTER: u32 = 3;

pub struct Run<'a> {
    pub engine: &'a Engine,
    pub errand: Errand<'a>,
    pub turn: Turn<'a>,
    /// The most tokens in a prompt. It shrinks if the provider says that it holds less.
    pub limit: usize,
    is_suspect: bool,
    tools: Vec<&'a Tool>,
}

impl<'a> Run<'a> {
    pub fn new(engine: &'a Engine, errand: Errand<'a>, turn: Turn<'a>) -> Self {
        let tools = errand.host.tools().into_iter().chain(context_tools::TOOLS.iter()).collect();
        let limit = errand.settings.model.context_tokens.get() as usize;
        Self { engine, errand, is_suspect: turn.failures >= SUSPECT_AFTER, turn, limit, tools }
    }

    pub async fn finish(mut self, progress: &mut Progress) -> Result<Answer, Fault> {
        loop {
            self.run_open_calls(progress).await?;
            let steps = progress.work.iter().filter(|message| message.role == Role::Assistant).count();
            let is_last = steps + 1 >= usize::from(self.errand.settings.model.max_steps.get());
            let reply = match self.ask(&progress.work, is_last).await {
                // Many models answer beside their last call, and then have nothing to add.
                Err(Fault::Empty) if !said(&progress.work, "").is_empty() => {
                    Message::new(Role::Assistant, "")
                }
                Err(Fault::Empty) if steps > 0 && !is_last => self.ask(&progress.work, true).await?,
                reply => reply?,
            };
            if reply.tool_calls.is_empty() {
                return Ok(self.conclude(reply, progress));
            }
            if is_last {
                return Err(Fault::Looped);
            }
            // A tool that was not on offer may have come back since.
            let has_effect = reply
                .tool_calls
                .iter()
                .any(|call| self.tool(call).is_none_or(|tool| tool.effect != Effect::None));
            progress.work.push(reply);
            // Asked again, the model would word its call differently and the effect would happen
            // twice. A step that only reads costs no commit.
            if has_effect {
                self.errand.host.checkpoint(progress).await?;
            }
        }
    }

    /// Answers the calls of the last step that have no result yet.
    async fn run_open_calls(&mut self, progress: &mut Progress) -> Result<(), Fault> {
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
                    self.call_context_tool(tool, &call.function.arguments).await?
                }
                _ => self.errand.host.call(&call.function.name, &call.function.arguments).await?,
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
    async fn ask(&mut self, work: &[Message], is_last: bool) -> Result<Message, Fault> {
        loop {
            let needed = self.fixed_tokens() + work_tokens(work);
            let past = window::fit(&self.turn.thread.exchanges, self.limit.saturating_sub(needed));
            let system = self.turn.system_with_notes()?;
            let messages = || {
                let mut messages = vec![Message::new(Role::System, &*system)];
                messages.extend(window::messages(past));
                messages.push(Message::new(Role::User, self.turn.asked));
                messages.extend_from_slice(work);
                messages
            };
            let request = Request {
                messages: &messages,
                tools: &self.tools,
                may_call: !is_last,
                schema: None,
                temperature: None,
                max_reply_tokens: None,
                is_suspect: self.is_suspect,
            };
            let before = said(work, "");
            let show = |draft: &str| {
                if before.is_empty() {
                    self.errand.host.show(draft)
                } else {
                    self.errand.host.show(&format!("{before}\n\n{draft}"))
                }
            };
            let result = self
                .engine
                .provider
                .chat(&self.errand.settings.model, &request, self.errand.meter, &show)
                .await;
            let is_own = |exchange: &Exchange| !exchange.work.is_empty() || !exchange.echo.is_empty();
            match result {
                Err(Fault::TooLong) if !past.is_empty() => {
                    tracing::warn!("{}; dropping older history for now", Fault::TooLong);
                    self.limit = needed + past.iter().map(Exchange::tokens).sum::<usize>() / 2;
                }
                // After a change of provider, the old one's tool calls and reasoning may be refused
                // for ever. What was said is acceptable to all.
                Err(Fault::Rejected(_)) if past.iter().any(is_own) => {
                    for exchange in &mut self.turn.thread.exchanges {
                        (exchange.work, exchange.echo) = (Vec::new(), Echo::new());
                    }
                }
                Err(fault @ (Fault::Rejected(_) | Fault::TooLong))
                    if self.tools.iter().any(|tool| tool.is_outside()) =>
                {
                    tools::log_withheld(&fault);
                    self.tools.retain(|tool| !tool.is_outside());
                }
                other => return other,
            }
        }
    }

    fn conclude(mut self, reply: Message, progress: &mut Progress) -> Answer {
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
    pub fn fixed_tokens(&self) -> usize {
        let texts =
            [self.turn.system, self.turn.asked, self.turn.thread.digest.as_deref().unwrap_or_default()];
        texts.into_iter().chain(self.tools.iter().map(|tool| tool.wire.get())).map(message::tokens).sum()
    }

    pub fn history_room(&self) -> usize {
        self.limit.saturating_sub(self.fixed_tokens() - message::tokens(self.turn.asked)).max(200)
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
