//! What one provider does differently, learned from the requests that it rejects.

use serde_json::Value;

use super::request::Request;
use crate::config::Model;
use crate::engine::error::{Complaint, mentions};
use crate::engine::tools::Tool;
use crate::text;

const UNWANTED: &[&str] =
    &["unsupported", "not permitted", "extra_forbidden", "unknown", "unrecognized", "not allowed"];
const NO_TOOLS: &[&str] = &[
    "not support tools",
    "support tool use",
    "enable-auto-tool-choice",
    "requires --jinja",
    "not support function calling",
];
const NO_STREAMING: &[&str] = &[
    "verified to stream",
    "'stream' does not support",
    "not support streaming",
    "streaming is not supported",
    "tools with stream",
];
const JSON_FORMAT: &[&str] = &["response_format", "text.format", "json_schema", "json_object", "json mode"];
const REPLY_LIMIT: &[&str] = &["max_tokens", "max_completion_tokens", "max_output_tokens"];

/// Every field starts at the most widely accepted choice and only ever moves away from it.
#[derive(Clone, Debug, Default)]
pub struct Dialect {
    /// The model's name, when the operator gave none and the server offers just one.
    pub found_name: Option<String>,
    /// Its chat template opens `<think>` itself, so a reply starts as reasoning with nothing to say so.
    pub opens_thinking: bool,
    /// It has spent all of a request's own reply limit on reasoning.
    pub reasons_at_length: bool,
    pub api: Api,
    pub reply_limit: ReplyLimit,
    pub reasoning: Reasoning,
    pub no_stream_options: bool,
    /// The Responses API is left to choose how hard the model reasons.
    pub no_effort: bool,
    /// The account's tokens per minute, where a request's reply limit counts against them.
    tokens_per_minute: Option<u32>,
    json: JsonMode,
    streaming: Streaming,
    no_temperature: bool,
    no_tool_choice: bool,
    pub no_tools: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Api {
    #[default]
    Chat,
    /// Chat completions with `reasoning_effort: "none"`, without which some models take no tools.
    ChatWithoutReasoning,
    Responses,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplyLimit {
    #[default]
    MaxTokens,
    MaxCompletionTokens,
    None,
}

/// What the provider wants of the reasoning behind earlier replies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reasoning {
    #[default]
    Echoed,
    /// Every reply must have some, even one that another model wrote.
    Required,
    Refused,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum JsonMode {
    #[default]
    Schema,
    Object,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Streaming {
    #[default]
    Always,
    ExceptJson,
    Never,
}

/// A request's options as this provider takes them, for either API to spell out.
pub struct Options<'a> {
    pub stream: bool,
    pub reply_tokens: Option<u32>,
    pub temperature: Option<f32>,
    pub format: Option<Format<'a>>,
    pub tools: &'a [&'a Tool],
    pub tool_choice: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub enum Format<'a> {
    Schema(&'a Value),
    AnyObject,
}

impl Dialect {
    pub fn options<'a>(&self, model: &Model, request: &Request<'a>) -> Options<'a> {
        let tools = if self.no_tools { &[] } else { request.tools };
        let limits = [
            Some(model.reply_tokens.get()),
            request.max_reply_tokens.filter(|_| !self.reasons_at_length),
            self.tokens_per_minute.map(reply_share),
        ];
        Options {
            stream: match self.streaming {
                Streaming::Always => true,
                Streaming::ExceptJson => request.schema.is_none(),
                Streaming::Never => false,
            },
            reply_tokens: limits.into_iter().flatten().min().filter(|_| self.reply_limit != ReplyLimit::None),
            temperature: request.temperature.filter(|_| !self.no_temperature),
            format: request.schema.and_then(|schema| match self.json {
                JsonMode::Schema => Some(Format::Schema(schema)),
                JsonMode::Object => Some(Format::AnyObject),
                JsonMode::None => None,
            }),
            tools,
            tool_choice: (!request.may_call && !tools.is_empty() && !self.no_tool_choice).then_some("none"),
        }
    }

    /// Adapts to a complaint about a request that was `sent` in the dialect `used`, and says what changed.
    /// `None` means that the complaint is not about anything we can change.
    pub fn learn(&mut self, used: &Self, sent: &Options<'_>, complaint: &Complaint) -> Option<&'static str> {
        if let Some(allowance) = complaint.exceeded_allowance() {
            return sent.reply_tokens.filter(|tokens| *tokens > reply_share(allowance)).map(|_| {
                self.tokens_per_minute = Some(allowance);
                "asking for shorter replies, to fit the account's tokens per minute"
            });
        }
        if !matches!(complaint.status, 400 | 404 | 422 | 500 | 501) || complaint.is_about_one_sample() {
            return None;
        }
        // Only its start: the rest may quote a member, whose words must not change a setting.
        let said = text::clip(&complaint.body, 500).to_lowercase();
        self.learn_api(used, &said)
            .or_else(|| self.learn_option(used, sent, &said))
            .or_else(|| self.learn_reasoning(used, &said))
    }

    fn learn_api(&mut self, used: &Self, said: &str) -> Option<&'static str> {
        let (api, change) = match used.api {
            Api::Chat if said.contains("reasoning_effort to 'none'") => {
                (Api::ChatWithoutReasoning, "turning reasoning off")
            }
            // The newest models give that advice too, and then refuse it.
            Api::ChatWithoutReasoning if said.contains("reasoning_effort") => {
                (Api::Responses, "using the Responses API")
            }
            Api::Chat | Api::ChatWithoutReasoning if mentions(said, &["v1/responses", "responses api"]) => {
                (Api::Responses, "using the Responses API")
            }
            _ => return None,
        };
        self.api = self.api.max(api);
        Some(change)
    }

    fn learn_option(&mut self, used: &Self, sent: &Options<'_>, said: &str) -> Option<&'static str> {
        let names = |phrases: &[&str]| mentions(said, phrases);
        if used.reply_limit == ReplyLimit::MaxTokens
            && names(&["max_tokens"])
            && (names(UNWANTED) || names(&["use 'max_completion_tokens'"]))
        {
            self.reply_limit = ReplyLimit::MaxCompletionTokens;
            Some("using max_completion_tokens")
        } else if sent.reply_tokens.is_some() && names(REPLY_LIMIT) {
            self.reply_limit = ReplyLimit::None;
            Some("leaving the reply's length to the provider")
        } else if !used.no_stream_options && names(&["stream_options", "include_usage"]) {
            self.no_stream_options = true;
            Some("estimating token usage")
        } else if sent.stream && names(NO_STREAMING) && sent.format.is_some() && names(JSON_FORMAT) {
            self.streaming = self.streaming.max(Streaming::ExceptJson);
            Some("not streaming JSON")
        } else if sent.stream && names(NO_STREAMING) {
            self.streaming = Streaming::Never;
            Some("not streaming, so members see no drafts")
        } else if sent.temperature.is_some() && names(&["temperature"]) {
            self.no_temperature = true;
            Some("leaving the temperature to the provider")
        } else if !sent.tools.is_empty() && names(NO_TOOLS) {
            self.no_tools = true;
            Some(
                "offering no tools, so the Connector can search and relay only if model.mode is auto or guided",
            )
        } else if sent.tool_choice.is_some() && names(&["tool_choice"]) {
            self.no_tool_choice = true;
            Some("leaving out tool_choice")
        } else if sent.format.is_some() && names(JSON_FORMAT) {
            self.json = if used.json == JsonMode::Schema { JsonMode::Object } else { JsonMode::None };
            Some("asking for JSON less strictly")
        } else {
            None
        }
    }

    fn learn_reasoning(&mut self, used: &Self, said: &str) -> Option<&'static str> {
        let names = |phrases: &[&str]| mentions(said, phrases);
        if used.api == Api::Responses && !used.no_effort && names(&["reasoning.effort"]) {
            self.no_effort = true;
            Some("leaving the reasoning effort to the provider")
        } else if used.reasoning == Reasoning::Echoed
            && names(&["reasoning_content"])
            && names(&["must be passed back", "missing"])
        {
            self.reasoning = self.reasoning.max(Reasoning::Required);
            Some("giving every earlier reply a reasoning_content")
        } else if used.reasoning != Reasoning::Refused
            && ((names(UNWANTED) && names(&["reasoning_content", "reasoning_details"]))
                || names(&["encrypted content is not supported"]))
        {
            self.reasoning = Reasoning::Refused;
            Some("not sending reasoning back")
        } else {
            None
        }
    }
}

/// The part of a minute's tokens that a reply may reserve. The prompt needs the rest.
fn reply_share(tokens_per_minute: u32) -> u32 {
    tokens_per_minute / 4
}
