//! The wire format of `/chat/completions`, read as loosely as servers write it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::completion::{CallPart, Completion, REASONING_ITEMS};
use super::dialect::{Api, Dialect, Format, Options, Reasoning, ReplyLimit};
use crate::engine::message::{Message, Role};

pub const PATH: &[&str] = &["chat", "completions"];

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
    reasoning_effort: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a RawValue>,
    messages: Vec<Message>,
}

/// A frame of a stream, or a whole answer. A field whose type varies between servers is a `Value`.
#[derive(Deserialize)]
struct Frame {
    choices: Option<Vec<Choice>>,
    #[serde(default)]
    usage: Value,
    #[serde(default)]
    error: Value,
    #[serde(default)]
    x_groq: Value,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    message: Option<Delta>,
    #[serde(default)]
    finish_reason: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Value,
    refusal: Value,
    tool_calls: Option<Vec<Value>>,
    reasoning_content: Value,
    reasoning_details: Value,
    extra_content: Option<Value>,
}

pub fn body(
    dialect: &Dialect,
    model: &str,
    options: &Options<'_>,
    mut messages: Vec<Message>,
) -> serde_json::Result<Vec<u8>> {
    for message in messages.iter_mut().filter(|message| message.role == Role::Assistant) {
        message.echo.remove(REASONING_ITEMS);
        match dialect.reasoning {
            Reasoning::Echoed => {}
            Reasoning::Refused => message.echo.clear(),
            Reasoning::Required => {
                // Some take an empty string for a missing one.
                if message.echo.get("reasoning_content").is_none_or(|reasoning| reasoning == "") {
                    message.echo.insert("reasoning_content".into(), " ".into());
                }
            }
        }
    }
    let reply_tokens_as = |field| options.reply_tokens.filter(|_| dialect.reply_limit == field);
    serde_json::to_vec(&Body {
        model,
        stream: options.stream,
        stream_options: (options.stream && !dialect.no_stream_options)
            .then(|| json!({ "include_usage": true })),
        max_tokens: reply_tokens_as(ReplyLimit::MaxTokens),
        max_completion_tokens: reply_tokens_as(ReplyLimit::MaxCompletionTokens),
        temperature: options.temperature,
        reasoning_effort: (dialect.api == Api::ChatWithoutReasoning).then_some("none"),
        response_format: options.format.map(response_format),
        tool_choice: options.tool_choice,
        tools: options.tools.iter().map(|tool| &*tool.wire).collect(),
        messages,
    })
}

fn response_format(format: Format<'_>) -> Value {
    match format {
        Format::Schema(schema) => {
            json!({ "type": "json_schema", "json_schema": { "name": "reply", "strict": true, "schema": schema } })
        }
        Format::AnyObject => json!({ "type": "json_object" }),
    }
}

/// Adds one frame to `completion`, or returns the error that it holds.
pub fn read(frame: &str, completion: &mut Completion) -> serde_json::Result<Option<Value>> {
    let frame: Frame = serde_json::from_str(frame)?;
    if let Some(error) = [&frame.error, &frame.x_groq["error"]].into_iter().find(|error| is_filled(error)) {
        return Ok(Some(error.clone()));
    }
    let usage = &frame.usage;
    completion.set_usage(&usage["prompt_tokens"], &usage["completion_tokens"], &usage["total_tokens"]);
    let Some(choice) = frame.choices.into_iter().flatten().next() else { return Ok(None) };
    completion.finish(choice.finish_reason.as_str().unwrap_or_default());
    if let Some(delta) = choice.delta {
        add(delta, completion);
    }
    // Some streams end with the whole message again.
    if let Some(message) = choice.message.filter(|_| completion.is_blank()) {
        add(message, completion);
    }
    Ok(None)
}

fn add(delta: Delta, completion: &mut Completion) {
    let parts = delta.content.as_array().into_iter().flatten().map(|part| &part["text"]);
    for text in [&delta.content, &delta.refusal].into_iter().chain(parts).filter_map(Value::as_str) {
        completion.add_text(text);
    }
    if let Some(reasoning) = delta.reasoning_content.as_str() {
        completion.add_reasoning(reasoning);
    }
    if let Value::Array(details) = delta.reasoning_details {
        details.into_iter().for_each(|detail| completion.add_detail(detail));
    }
    if delta.extra_content.is_some() {
        completion.extra_content = delta.extra_content;
    }
    for call in delta.tool_calls.into_iter().flatten() {
        completion.add_call(CallPart {
            index: call["index"].as_i64().or_else(|| call["index"].as_str()?.parse().ok()),
            id: call["id"].as_str().unwrap_or_default(),
            name: call["function"]["name"].as_str().unwrap_or_default(),
            arguments: &call["function"]["arguments"],
            extra_content: call.get("extra_content").filter(|extra| !extra.is_null()),
        });
    }
}

/// Some servers put an empty `error` in every frame.
fn is_filled(error: &Value) -> bool {
    match error {
        Value::String(text) => !text.is_empty(),
        Value::Object(fields) => fields.values().any(|field| field.is_number() || is_filled(field)),
        _ => false,
    }
}
