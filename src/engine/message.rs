//! Chat messages, in the shape that the API takes and the store keeps.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Fields that a provider sent and wants back unchanged, such as reasoning and thought signatures.
/// They are never shown to anyone.
pub type Echo = Map<String, Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Message {
    pub role: Role,
    pub content: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    #[serde(flatten)]
    pub echo: Echo,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ToolCall {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: CallKind,
    pub function: Function,
    /// Gemini's thought signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_content: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CallKind {
    #[default]
    Function,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Function {
    pub name: String,
    pub arguments: String,
}

impl ToolCall {
    /// A call that no provider made.
    pub fn new(function: Function) -> Self {
        Self { id: Self::new_id(), function, ..Self::default() }
    }

    /// Nine letters and digits, the only form that Mistral takes.
    pub fn new_id() -> String {
        std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
    }
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self {
            role,
            content: Some(content.into()),
            tool_calls: Vec::new(),
            tool_call_id: None,
            echo: Echo::new(),
        }
    }

    pub fn calling(tool_calls: Vec<ToolCall>) -> Self {
        Self { content: None, tool_calls, ..Self::new(Role::Assistant, "") }
    }

    pub fn result_of(call: &ToolCall, content: String) -> Self {
        Self { tool_call_id: Some(call.id.clone()), ..Self::new(Role::Tool, content) }
    }

    pub fn text(&self) -> &str {
        self.content.as_deref().unwrap_or_default()
    }

    pub fn tokens(&self) -> usize {
        let calls =
            self.tool_calls.iter().map(|call| tokens(&call.function.name) + tokens(&call.function.arguments));
        tokens(self.text()) + calls.sum::<usize>() + echo_tokens(&self.echo)
    }
}

/// An estimate, with a message's framing. Counting bytes keeps it fair to scripts beyond Latin.
pub fn tokens(text: &str) -> usize {
    text.len().div_ceil(4) + 4
}

pub fn echo_tokens(echo: &Echo) -> usize {
    echo.values().map(|value| tokens(&value.to_string())).sum()
}

/// A reply so far, less the reasoning that some servers leave at its start.
pub fn without_reasoning(text: &str) -> &str {
    let text = text.trim();
    for (open, close) in [("<think>", "</think>"), ("<thought>", "</thought>")] {
        if text.starts_with(open) || open.starts_with(text) {
            return text.split_once(close).map_or("", |(_, reply)| reply.trim_start());
        }
    }
    text
}

/// What follows a `</think>` that nothing opened, because the chat template did. One in backticks is just a word.
pub fn after_thought(text: &str) -> Option<&str> {
    let (before, reply) = text.split_once("</think>")?;
    (!before.contains("<think>") && !before.ends_with('`')).then(|| reply.trim())
}

/// A whole reply, less its reasoning.
pub fn final_text(text: &str) -> &str {
    after_thought(text).unwrap_or_else(|| without_reasoning(text))
}
