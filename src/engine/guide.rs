//! What steers a guided turn, and how it questions the model.

use async_trait::async_trait;
use serde_json::Value;

use super::{Function, ModelError};

/// Decides what the model is asked in a guided turn.
#[async_trait]
pub trait Guide: Send + Sync {
    /// The call that the member's message asks for, if any.
    async fn choose(&self, model: &mut dyn Prompter) -> Result<Option<Function>, ModelError>;

    /// The model's words to the member, once any `call` has been made. Empty if the records say it all.
    async fn conclude(&self, model: &mut dyn Prompter, call: Option<&Function>)
    -> Result<String, ModelError>;
}

/// Puts questions to the model, each after the system prompt and the conversation so far.
#[async_trait]
pub trait Prompter: Send {
    /// The model's answer to `question`: a JSON object, which follows `schema` where the server enforces that.
    async fn ask(&mut self, question: &str, schema: &Value) -> Result<Value, ModelError>;

    /// The model's answer to `question` in words, which the member may watch being written.
    async fn write(&mut self, question: &str) -> Result<String, ModelError>;
}
