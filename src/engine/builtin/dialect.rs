//! What one provider does differently, learned from the requests that it rejects.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::provider::Request;
use crate::engine::message::Message;

/// Every field starts at the most widely accepted choice and only ever moves away from it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dialect {
    /// The model's name, when the operator gave none and the server offers just one.
    pub found_name: Option<String>,
    /// Its chat template opens `<think>` itself, so a reply starts as reasoning with nothing to say so.
    pub opens_thinking: bool,
    reply_limit: ReplyLimit,
    json: JsonMode,
    no_stream_options: bool,
    no_temperature: bool,
    no_tool_choice: bool,
    no_tools: bool,
    no_echo: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum ReplyLimit {
    #[default]
    MaxTokens,
    MaxCompletionTokens,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum JsonMode {
    #[default]
    Schema,
    Object,
    None,
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a RawValue>,
    messages: &'a [Message],
}

impl Dialect {
    pub fn body(&self, model: &str, reply_tokens: u32, request: &Request<'_>) -> serde_json::Result<Vec<u8>> {
        let tools: Vec<&RawValue> =
            request.tools.iter().filter(|_| !self.no_tools).map(|tool| &*tool.wire).collect();
        let reply_tokens = request.max_reply_tokens.map_or(reply_tokens, |cap| cap.min(reply_tokens));
        let mut messages = (request.messages)();
        messages.iter_mut().filter(|_| self.no_echo).for_each(|message| message.echo.clear());
        serde_json::to_vec(&Body {
            model,
            stream: true,
            stream_options: (!self.no_stream_options).then(|| json!({ "include_usage": true })),
            max_tokens: (self.reply_limit == ReplyLimit::MaxTokens).then_some(reply_tokens),
            max_completion_tokens: (self.reply_limit == ReplyLimit::MaxCompletionTokens).then_some(reply_tokens),
            temperature: request.temperature.filter(|_| !self.no_temperature),
            response_format: request.schema.and_then(|schema| match self.json {
                JsonMode::Schema => Some(json!({ "type": "json_schema", "json_schema": { "name": "reply", "strict": true, "schema": schema } })),
                JsonMode::Object => Some(json!({ "type": "json_object" })),
                JsonMode::None => None,
            }),
            tool_choice: (!request.may_call && !tools.is_empty() && !self.no_tool_choice).then_some("none"),
            tools,
            messages: &messages,
        })
    }

    /// Adapts to a complaint about a request made in the dialect `used`, and says what changed.
    /// `None` means that the complaint is not about anything we can change.
    pub fn learn(&mut self, used: &Self, request: &Request<'_>, complaint: &str) -> Option<&'static str> {
        let names = |phrases: &[&str]| phrases.iter().any(|phrase| complaint.contains(phrase));
        let lacks_tools = [
            "not support tools",
            "support tool use",
            "enable-auto-tool-choice",
            "requires --jinja",
            "not support function calling",
        ];
        let is_unwanted = names(&[
            "unsupported",
            "not permitted",
            "extra_forbidden",
            "unknown",
            "unrecognized",
            "not allowed",
        ]);

        if used.reply_limit == ReplyLimit::MaxTokens
            && names(&["max_tokens"])
            && (is_unwanted || names(&["use 'max_completion_tokens'"]))
        {
            self.reply_limit = ReplyLimit::MaxCompletionTokens;
            Some("using max_completion_tokens")
        } else if used.reply_limit != ReplyLimit::None && names(&["max_tokens", "max_completion_tokens"]) {
            self.reply_limit = ReplyLimit::None;
            Some("leaving the reply's length to the provider")
        } else if !used.no_stream_options && names(&["stream_options", "include_usage"]) {
            self.no_stream_options = true;
            Some("estimating token usage")
        } else if !used.no_temperature && request.temperature.is_some() && names(&["temperature"]) {
            self.no_temperature = true;
            Some("leaving the temperature to the provider")
        } else if !used.no_tools && !request.tools.is_empty() && names(&lacks_tools) {
            self.no_tools = true;
            Some(
                "chatting without tools, so the Connector cannot search or relay; choose a model with tool calling",
            )
        } else if !used.no_tool_choice && !request.may_call && names(&["tool_choice"]) {
            self.no_tool_choice = true;
            Some("leaving out tool_choice")
        } else if used.json != JsonMode::None
            && request.schema.is_some()
            && names(&["response_format", "json_schema", "json_object", "json mode"])
        {
            self.json = if used.json == JsonMode::Schema { JsonMode::Object } else { JsonMode::None };
            Some("asking for JSON less strictly")
        } else if !used.no_echo && is_unwanted && names(&["reasoning_content", "reasoning_details"]) {
            self.no_echo = true;
            Some("not sending reasoning back")
        } else {
            None
        }
    }
}
