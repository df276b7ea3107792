//! A guided turn. The model is offered no tools: it answers narrow questions under a schema, and a
//! [`Guide`] turns the answers into one call.

use async_trait::async_trait;
use serde_json::Value;

use super::run::{Run, Step};
use crate::engine::history::Exchange;
use crate::engine::message::{Echo, Message, Role, ToolCall};
use crate::engine::{Guide, ModelError, Progress, Prompter};
use crate::text;

#[async_trait]
impl Prompter for Run<'_> {
    async fn ask(&mut self, question: &str, schema: &Value) -> Result<Value, ModelError> {
        let reply = self.request(Step::Choice { question, schema }).await?;
        let object = text::json_objects(reply.text()).next();
        object.ok_or_else(|| ModelError::Garbled("it is not the JSON that was asked for".into()))
    }

    async fn write(&mut self, question: &str) -> Result<String, ModelError> {
        Ok(self.request(Step::Words { question }).await?.text().into())
    }
}

impl Run<'_> {
    /// Takes the turn up to its last message, which has no text if the model has nothing to add.
    pub(super) async fn follow(
        &mut self,
        guide: &dyn Guide,
        progress: &mut Progress,
    ) -> Result<Message, ModelError> {
        // A model that has no tools would copy earlier calls into its text.
        for Exchange { work, echo, .. } in &mut self.turn.thread.exchanges {
            (*work, *echo) = (Vec::new(), Echo::new());
        }
        if progress.work.is_empty()
            && let Some(function) = guide.choose(self).await?
        {
            self.add_step(Message::calling(vec![ToolCall::new(function)]), progress).await?;
        }
        self.run_open_calls(progress).await?;
        let call = progress.work.iter().flat_map(|message| &message.tool_calls).last();
        let words = guide.conclude(self, call.map(|call| &call.function)).await?;
        Ok(Message::new(Role::Assistant, words))
    }
}
