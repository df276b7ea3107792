//! A guided turn. The model is offered no tools: it answers narrow questions under a schema, and a
//! [`Guide`] turns the answers into one call.

use async_trait::async_trait;
use serde_json::Value;

use super::run::{Run, Step};
use crate::engine::history::Exchange;
use crate::engine::message::{Echo, Function, Message, Role, ToolCall};
use crate::engine::{Fault, Progress};
use crate::text;

/// Decides what the model is asked in a guided turn.
#[async_trait]
pub trait Guide: Send + Sync {
    /// The call that the member's message asks for, if any.
    async fn choose(&self, model: &mut Prompter<'_, '_>) -> Result<Option<Function>, Fault>;

    /// The model's words to the member, once any `call` has been made. Empty if the records say it all.
    async fn conclude(&self, model: &mut Prompter<'_, '_>, call: Option<&Function>) -> Result<String, Fault>;
}

/// Puts questions to the model, each after the system prompt and the conversation so far.
pub struct Prompter<'r, 'a>(&'r mut Run<'a>);

impl Prompter<'_, '_> {
    /// The model's answer to `question`: a JSON object, which follows `schema` where the server enforces that.
    pub async fn ask(&mut self, question: &str, schema: &Value) -> Result<Value, Fault> {
        let reply = self.0.ask(Step::Choice { question, schema }).await?;
        let object = text::json_objects(reply.text()).next();
        object.ok_or_else(|| Fault::Garbled("it is not the JSON that was asked for".into()))
    }

    /// The model's answer to `question` in words, which the member may watch being written.
    pub async fn write(&mut self, question: &str) -> Result<String, Fault> {
        Ok(self.0.ask(Step::Words { question }).await?.text().into())
    }
}

impl Run<'_> {
    /// Takes the turn up to its last message, which has no text if the model has nothing to add.
    pub(super) async fn follow(
        &mut self,
        guide: &dyn Guide,
        progress: &mut Progress,
    ) -> Result<Message, Fault> {
        // A model that has no tools would copy earlier calls into its text.
        for Exchange { work, echo, .. } in &mut self.turn.thread.exchanges {
            (*work, *echo) = (Vec::new(), Echo::new());
        }
        if progress.work.is_empty()
            && let Some(function) = guide.choose(&mut Prompter(self)).await?
        {
            self.add_step(Message::calling(vec![ToolCall::new(function)]), progress).await?;
        }
        self.run_open_calls(progress).await?;
        let call = progress.work.iter().flat_map(|message| &message.tool_calls).last();
        let words = guide.conclude(&mut Prompter(self), call.map(|call| &call.function)).await?;
        Ok(Message::new(Role::Assistant, words))
    }
}
