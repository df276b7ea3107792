//! Puts one reply together from the pieces that a provider sends, in all the ways they send them.

use serde_json::{Value, json};

use crate::engine::error::mentions;
use crate::engine::message::{self, Echo, Message, Role, ToolCall};
use crate::engine::{ModelError, Usage};

/// The field of a message's echo that keeps the Responses API's encrypted reasoning.
pub const REASONING_ITEMS: &str = "reasoning_items";
const MAX_CALLS: usize = 32;
/// Parts of a `finish_reason` which say that this one reply went wrong, whatever came before it.
const BROKEN_OFF: &[&str] = &["malformed", "error", "abort", "insufficient_system_resource"];

/// A tool call, or a piece of one. Its texts are empty where they are missing.
pub struct CallPart<'a> {
    pub index: Option<i64>,
    pub id: &'a str,
    pub name: &'a str,
    pub arguments: &'a Value,
    pub extra_content: Option<&'a Value>,
}

#[derive(Default)]
pub struct Completion {
    /// The Responses API has sent its text in pieces, so its whole messages only repeat them.
    pub is_streamed: bool,
    pub reasoning_items: Vec<Value>,
    pub extra_content: Option<Value>,
    opens_thinking: bool,
    text: String,
    calls: Vec<(Option<i64>, ToolCall)>,
    reasoning: Option<String>,
    reasoning_details: Vec<Value>,
    finish_reason: Option<String>,
    usage: Option<Usage>,
}

impl Completion {
    pub fn new(opens_thinking: bool) -> Self {
        Self { opens_thinking, ..Self::default() }
    }

    pub fn add_text(&mut self, text: &str) {
        self.text.push_str(text);
    }

    pub fn add_reasoning(&mut self, reasoning: &str) {
        self.reasoning.get_or_insert_default().push_str(reasoning);
    }

    /// Takes the provider's token counts, unless they are missing or zero.
    pub fn set_usage(&mut self, prompt: &Value, completion: &Value, total: &Value) {
        let count = |value: &Value| value.as_f64().map_or(0, |count| count as u32);
        let prompt_tokens = count(prompt);
        if prompt_tokens > 0 {
            // Gemini counts its thinking in the total only.
            let completion_tokens = count(completion).max(count(total).saturating_sub(prompt_tokens));
            self.usage = Some(Usage { prompt_tokens, completion_tokens });
        }
    }

    /// Notes why the reply ended. Some servers send an empty reason, or the word null, while it has not.
    pub fn finish(&mut self, reason: &str) {
        if !matches!(reason, "" | "null") {
            self.finish_reason = Some(reason.to_lowercase());
        }
    }

    /// `index` alone cannot tell calls apart: Gemini gives parallel calls the same one, or none.
    pub fn add_call(&mut self, part: CallPart<'_>) {
        let CallPart { id, name, .. } = part;
        let arguments = match part.arguments {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            object => object.to_string(),
        };
        let continued = self.calls.iter().rposition(|(index, call)| {
            (part.index.is_none() || *index == part.index)
                && (id.is_empty() || call.id.is_empty() || call.id == id)
        });
        let starts_anew = |call: &ToolCall| {
            let known = &call.function;
            !name.is_empty()
                && !known.name.is_empty()
                && (name != known.name || (!arguments.is_empty() && is_object(&known.arguments)))
        };
        let at = match continued.filter(|at| !starts_anew(&self.calls[*at].1)) {
            Some(at) => at,
            None if self.calls.len() == MAX_CALLS => return,
            None => {
                self.calls.push((part.index, ToolCall::default()));
                self.calls.len() - 1
            }
        };
        let call = &mut self.calls[at].1;
        if !id.is_empty() {
            call.id = id.into();
        }
        if !name.is_empty() {
            call.function.name = name.into();
        }
        call.function.arguments.push_str(&arguments);
        call.extra_content = part.extra_content.cloned().or(call.extra_content.take());
    }

    /// OpenRouter streams a block of reasoning in fragments, and wants it back whole.
    pub fn add_detail(&mut self, detail: Value) {
        let Value::Object(fragment) = detail else { return };
        let is_same_block = |last: &&mut serde_json::Map<String, Value>| {
            !fragment.contains_key("data")
                && ["type", "index"].iter().all(|field| last.get(*field) == fragment.get(*field))
        };
        let Some(block) =
            self.reasoning_details.last_mut().and_then(Value::as_object_mut).filter(is_same_block)
        else {
            return self.reasoning_details.push(fragment.into());
        };
        for (field, value) in fragment {
            match (block.get_mut(&field), value) {
                (Some(Value::String(text)), Value::String(more)) if field == "text" || field == "summary" => {
                    text.push_str(&more)
                }
                (_, Value::Null) => {}
                (_, value) => _ = block.insert(field, value),
            }
        }
    }

    /// The text that a member may see so far.
    pub fn visible(&self) -> &str {
        if self.opens_thinking {
            message::after_thought(&self.text).unwrap_or_default()
        } else {
            message::without_reasoning(&self.text)
        }
    }

    pub fn began_in_thought(&self) -> bool {
        message::after_thought(&self.text).is_some()
    }

    pub fn is_blank(&self) -> bool {
        self.text.is_empty() && self.calls.is_empty()
    }

    pub fn has_ended(&self) -> bool {
        self.finish_reason.is_some()
    }

    /// Whether it reached its limit with nothing but reasoning written.
    pub fn ran_out_in_thought(&self) -> bool {
        self.finish_reason.as_deref() == Some("length") && self.visible().is_empty() && self.calls.is_empty()
    }

    pub fn usage(&self, request_bytes: usize) -> Usage {
        let calls: usize = self.calls.iter().map(|(_, call)| call.function.arguments.len()).sum();
        let written = self.text.len() + self.reasoning.as_ref().map_or(0, String::len) + calls;
        self.usage.unwrap_or_else(|| Usage::estimate(request_bytes, written))
    }

    /// The reply, in a form that any provider will accept back as history.
    pub fn into_message(self) -> Result<Message, ModelError> {
        if let Some(reason) = self.finish_reason.as_ref().filter(|reason| mentions(reason, BROKEN_OFF)) {
            return Err(ModelError::Garbled(format!(
                "it was broken off with {}",
                crate::text::one_line(reason, 60)
            )));
        }
        let mut text = message::final_text(&self.text).to_owned();
        if !text.is_empty() && self.finish_reason.as_deref() == Some("length") {
            tracing::warn!(
                "a reply was cut off at its limit; raise model.reply_tokens, or the server's own limit"
            );
            text.push_str(" […]");
        }
        let mut tool_calls: Vec<ToolCall> = Vec::new();
        for (_, mut call) in self.calls.into_iter().filter(|(_, call)| !call.function.name.is_empty()) {
            if call.id.is_empty() || tool_calls.iter().any(|earlier| earlier.id == call.id) {
                call.id = ToolCall::new_id();
            }
            call.function.arguments = as_object(call.function.arguments);
            tool_calls.push(call);
        }
        if text.is_empty() && tool_calls.is_empty() {
            return Err(match self.finish_reason.as_deref() {
                Some("content_filter") => {
                    ModelError::Rejected("the provider's content filter stopped the reply".into())
                }
                Some("length") => ModelError::Garbled(
                    "it ran out of tokens before writing anything; raise model.reply_tokens".into(),
                ),
                _ => ModelError::Empty,
            });
        }

        let details = Some(self.reasoning_details).filter(|details| !details.is_empty()).map(Value::from);
        // Only the results of its calls need it, and it is large.
        let items = Some(self.reasoning_items).filter(|items| !items.is_empty() && !tool_calls.is_empty());
        let echo: Echo = [
            (REASONING_ITEMS, items.map(Value::from)),
            ("reasoning_content", self.reasoning.map(Value::from)),
            ("reasoning_details", details),
            ("extra_content", self.extra_content),
        ]
        .into_iter()
        .filter_map(|(field, value)| Some((field.into(), value?)))
        .collect();
        Ok(Message {
            role: Role::Assistant,
            content: Some(text).filter(|text| !text.is_empty()),
            tool_calls,
            tool_call_id: None,
            echo,
        })
    }
}

/// A call's arguments as a JSON object. Ollama and vLLM reject a history that holds anything else.
fn as_object(arguments: String) -> String {
    // Some models write the object as a JSON string.
    let arguments = serde_json::from_str(&arguments).unwrap_or(arguments);
    if matches!(arguments.trim(), "" | "null") {
        "{}".into()
    } else if is_object(&arguments) {
        arguments
    } else {
        json!({ "invalid_json": crate::text::clip(&arguments, 200) }).to_string()
    }
}

fn is_object(text: &str) -> bool {
    serde_json::from_str::<Echo>(text).is_ok()
}
