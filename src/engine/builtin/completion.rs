//! Puts one reply together from the pieces that a provider sends, in all the ways they send them.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::message::{self, Echo, Message, Role, ToolCall};
use crate::engine::{Fault, Usage};

const MOST_CALLS: usize = 32;

/// A frame of a stream, or a whole answer from a server that does not stream.
#[derive(Deserialize)]
pub struct Frame {
    choices: Option<Vec<Choice>>,
    usage: Option<ReportedUsage>,
    pub error: Option<Value>,
}

#[derive(Deserialize)]
struct ReportedUsage {
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    total_tokens: Option<u32>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<Value>,
    refusal: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
    reasoning_content: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    extra_content: Option<Value>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u32>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    arguments: Option<Value>,
}

#[derive(Default)]
pub struct Completion {
    opens_thinking: bool,
    text: String,
    calls: Vec<(Option<u32>, ToolCall)>,
    reasoning: Option<String>,
    reasoning_details: Vec<Value>,
    extra_content: Option<Value>,
    finish_reason: Option<String>,
    usage: Option<Usage>,
}

impl Completion {
    pub fn new(opens_thinking: bool) -> Self {
        Self { opens_thinking, ..Self::default() }
    }

    pub fn add(&mut self, frame: Frame) {
        if let Some(ReportedUsage {
            prompt_tokens: Some(prompt_tokens @ 1..),
            completion_tokens,
            total_tokens,
        }) = frame.usage
        {
            // Gemini counts its thinking in the total only.
            let rest = total_tokens.unwrap_or(0).saturating_sub(prompt_tokens);
            self.usage =
                Some(Usage { prompt_tokens, completion_tokens: completion_tokens.unwrap_or(0).max(rest) });
        }
        let Some(choice) = frame.choices.into_iter().flatten().next() else { return };
        self.finish_reason =
            choice.finish_reason.filter(|reason| !reason.is_empty()).or(self.finish_reason.take());
        let Some(delta) = choice.delta.or(choice.message) else { return };
        match delta.content {
            Some(Value::String(text)) => self.text.push_str(&text),
            Some(Value::Array(parts)) => {
                self.text.extend(parts.iter().filter_map(|part| part["text"].as_str()))
            }
            _ => {}
        }
        self.text.extend(delta.refusal);
        if let Some(reasoning) = delta.reasoning_content {
            self.reasoning.get_or_insert_default().push_str(&reasoning);
        }
        delta.reasoning_details.into_iter().flatten().for_each(|detail| self.add_detail(detail));
        self.extra_content = delta.extra_content.or(self.extra_content.take());
        delta.tool_calls.into_iter().flatten().for_each(|call| self.add_call(call));
    }

    /// `index` alone cannot tell calls apart: Gemini gives parallel calls the same one, or none.
    fn add_call(&mut self, delta: CallDelta) {
        let id = delta.id.unwrap_or_default();
        let function = delta.function.unwrap_or_default();
        let name = function.name.unwrap_or_default();
        let arguments = match function.arguments {
            Some(Value::String(text)) => text,
            Some(object) => object.to_string(),
            None => String::new(),
        };
        let continued = self.calls.iter().rposition(|(index, call)| {
            (delta.index.is_none() || *index == delta.index)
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
            None if self.calls.len() == MOST_CALLS => return,
            None => {
                self.calls.push((delta.index, ToolCall::default()));
                self.calls.len() - 1
            }
        };
        let call = &mut self.calls[at].1;
        if !id.is_empty() {
            call.id = id;
        }
        if !name.is_empty() {
            call.function.name = name;
        }
        call.function.arguments.push_str(&arguments);
        call.extra_content = delta.extra_content.or(call.extra_content.take());
    }

    /// OpenRouter streams a block of reasoning in fragments, and wants it back whole.
    fn add_detail(&mut self, detail: Value) {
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

    pub fn has_ended(&self) -> bool {
        self.finish_reason.is_some()
    }

    pub fn usage(&self, request_bytes: usize) -> Usage {
        let calls: usize = self.calls.iter().map(|(_, call)| call.function.arguments.len()).sum();
        let written = self.text.len() + self.reasoning.as_ref().map_or(0, String::len) + calls;
        self.usage.unwrap_or_else(|| Usage::estimate(request_bytes, written))
    }

    /// The reply, in a form that any provider will accept back as history.
    pub fn into_message(self) -> Result<Message, Fault> {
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
                // Nine letters and digits, the only form that Mistral takes.
                call.id = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
            }
            // Ollama and vLLM parse arguments in history, and reject the request if they cannot.
            let arguments = &mut call.function.arguments;
            if matches!(arguments.trim(), "" | "null") {
                *arguments = "{}".into();
            } else if !is_object(arguments) {
                *arguments = json!({ "invalid_json": crate::text::clip(arguments, 200) }).to_string();
            }
            tool_calls.push(call);
        }
        if text.is_empty() && tool_calls.is_empty() {
            return Err(match self.finish_reason.as_deref() {
                Some("content_filter") => {
                    Fault::Rejected("the provider's content filter stopped the reply".into())
                }
                Some("length") => Fault::Garbled(
                    "it ran out of tokens before writing anything; raise model.reply_tokens".into(),
                ),
                _ => Fault::Empty,
            });
        }

        let details = Some(self.reasoning_details).filter(|details| !details.is_empty()).map(Value::from);
        let echo: Echo = [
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

fn is_object(text: &str) -> bool {
    serde_json::from_str::<Echo>(text).is_ok()
}
