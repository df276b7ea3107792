//! The wire format of OpenAI's `/responses`, for models that take tools nowhere else.
//!
//! Nothing is stored at the provider. Reasoning comes back encrypted and is sent again with the tool results.

use serde::Serialize;
use serde_json::{Value, json};

use super::completion::{CallPart, Completion, REASONING_ITEMS};
use super::dialect::{Dialect, Format, Options, Reasoning};
use crate::engine::message::{Message, Role};
use crate::engine::tools::Tool;

pub const PATH: &[&str] = &["responses"];
/// The API refuses a lower limit.
const MIN_REPLY_TOKENS: u32 = 16;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Value>,
    input: Vec<Value>,
}

pub fn body(
    dialect: &Dialect,
    model: &str,
    options: &Options<'_>,
    messages: Vec<Message>,
) -> serde_json::Result<Vec<u8>> {
    let echoes = dialect.reasoning != Reasoning::Refused;
    // Earlier turns' reasoning is not needed, and cannot be decrypted after a change of account.
    let turn_start = messages.iter().rposition(|message| message.role == Role::User).unwrap_or(0);
    let items = |(at, message)| input_items(message, echoes && at > turn_start);
    serde_json::to_vec(&Body {
        model,
        stream: options.stream,
        store: false,
        include: echoes.then_some(["reasoning.encrypted_content"]),
        // Reasoning is billed as output, and a chat needs little of it.
        reasoning: (!dialect.no_effort).then(|| json!({ "effort": "low" })),
        max_output_tokens: options.reply_tokens.map(|tokens| tokens.max(MIN_REPLY_TOKENS)),
        temperature: options.temperature,
        text: options.format.map(|format| json!({ "format": text_format(format) })),
        tool_choice: options.tool_choice,
        tools: options.tools.iter().copied().map(definition).collect(),
        input: messages.iter().enumerate().flat_map(items).collect(),
    })
}

fn text_format(format: Format<'_>) -> Value {
    match format {
        Format::Schema(schema) => {
            json!({ "type": "json_schema", "name": "reply", "strict": true, "schema": schema })
        }
        Format::AnyObject => json!({ "type": "json_object" }),
    }
}

/// Tools are strict here unless they say otherwise, which would make every argument required.
fn definition(tool: &Tool) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": false,
    })
}

/// No item has an `id`: the provider would look it up, and nothing is stored.
fn input_items(message: &Message, with_reasoning: bool) -> Vec<Value> {
    if let Some(call_id) = &message.tool_call_id {
        return vec![json!({ "type": "function_call_output", "call_id": call_id, "output": message.text() })];
    }
    let encrypted = message.echo.get(REASONING_ITEMS).and_then(Value::as_array).filter(|_| with_reasoning);
    let reasoning = encrypted
        .into_iter()
        .flatten()
        .map(|content| json!({ "type": "reasoning", "summary": [], "encrypted_content": content }));
    let text =
        (!message.text().is_empty()).then(|| json!({ "role": message.role, "content": message.text() }));
    let calls = message.tool_calls.iter().map(|call| {
        let function = &call.function;
        json!({ "type": "function_call", "call_id": call.id, "name": function.name, "arguments": function.arguments })
    });
    reasoning.chain(text).chain(calls).collect()
}

/// Adds one event, or a whole response, to `completion`, or returns the error that it holds.
pub fn read(event: &str, completion: &mut Completion) -> serde_json::Result<Option<Value>> {
    let event: Value = serde_json::from_str(event)?;
    let response = event.get("response").unwrap_or(&event);
    if response["error"].is_object() {
        return Ok(Some(response["error"].clone()));
    }
    match event["type"].as_str() {
        Some("error") => return Ok(Some(event)),
        Some("response.output_text.delta" | "response.refusal.delta") => {
            completion.is_streamed = true;
            completion.add_text(event["delta"].as_str().unwrap_or_default());
        }
        Some("response.output_item.done") => add_item(&event["item"], completion),
        Some("response.completed" | "response.incomplete" | "response.failed") => {
            finish(response, completion)
        }
        Some(_) => {}
        None => {
            response["output"].as_array().into_iter().flatten().for_each(|item| add_item(item, completion));
            finish(response, completion);
        }
    }
    Ok(None)
}

fn add_item(item: &Value, completion: &mut Completion) {
    let text = |field: &str| item[field].as_str().unwrap_or_default();
    match text("type") {
        "reasoning" if !text("encrypted_content").is_empty() => {
            completion.reasoning_items.push(text("encrypted_content").into());
        }
        "function_call" => completion.add_call(CallPart {
            index: None,
            id: text("call_id"),
            name: text("name"),
            arguments: &item["arguments"],
            extra_content: None,
        }),
        "message" => {
            if !completion.is_streamed {
                let parts = item["content"].as_array().into_iter().flatten();
                parts
                    .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
                    .for_each(|text| completion.add_text(text));
            }
            // Another message may follow.
            completion.add_text("\n\n");
        }
        _ => {}
    }
}

fn finish(response: &Value, completion: &mut Completion) {
    let usage = &response["usage"];
    completion.set_usage(&usage["input_tokens"], &usage["output_tokens"], &usage["total_tokens"]);
    completion.finish(
        match (response["status"].as_str(), response["incomplete_details"]["reason"].as_str()) {
            (_, Some("max_output_tokens")) => "length",
            (_, Some("content_filter")) => "content_filter",
            (Some("completed"), _) => "stop",
            (Some(_), _) => "error",
            (None, _) => "",
        },
    );
}
