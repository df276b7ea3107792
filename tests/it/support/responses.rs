//! OpenAI's `/v1/responses`, as strict as the real one is when nothing is stored.
//!
//! A request is recorded, scripted and answered as its chat equivalent, which has the original in `responses`.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::MODEL_KEY;
use super::model::{Model, Reply, Request, check_history, text};

const FIELDS: &[&str] = &[
    "model",
    "input",
    "stream",
    "store",
    "include",
    "reasoning",
    "max_output_tokens",
    "temperature",
    "text",
    "tools",
    "tool_choice",
];
const ENCRYPTED: &str = "gAAAA-thoughts";

pub async fn respond(State(model): State<Model>, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    if headers["authorization"] != format!("Bearer {MODEL_KEY}") {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let request = match as_chat(&body) {
        Ok(body) => Request { body, at: std::time::Instant::now() },
        Err(fault) => {
            model.lock().refused.push(fault.into());
            return (StatusCode::BAD_REQUEST, Json(json!({ "error": { "message": fault } }))).into_response();
        }
    };
    model.lock().requests.push(request.clone());
    let scripted = model.lock().script.as_mut().and_then(|script| script(&request));
    let deltas = match scripted {
        None => model.usual(&request),
        Some(Reply::Text(content)) => text(&content),
        Some(reply) => return reply.into_response(),
    };
    let output = output(&deltas, body["include"] == json!(["reasoning.encrypted_content"]));
    let usage = json!({ "input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100 });
    let whole = json!({ "object": "response", "status": "completed", "error": null, "output": output, "usage": usage });
    if body["stream"] != true {
        return Json(whole).into_response();
    }
    let mut events = vec![
        json!({ "type": "response.created", "response": { "status": "in_progress", "error": null, "output": [] } }),
        json!({ "type": "keepalive" }),
    ];
    let words = deltas.iter().filter_map(|delta| delta.get("content"));
    events.extend(words.map(|delta| json!({ "type": "response.output_text.delta", "delta": delta })));
    events.extend(output.iter().map(|item| json!({ "type": "response.output_item.done", "item": item })));
    events.push(json!({ "type": "response.completed", "response": whole }));
    stream(&events).into_response()
}

pub fn stream(events: &[Value]) -> Reply {
    let event = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    Reply::Raw { status: 200, content_type: "text/event-stream", body: events.iter().map(event).collect() }
}

fn output(deltas: &[Value], is_encrypted: bool) -> Vec<Value> {
    let encrypted = is_encrypted.then_some(ENCRYPTED);
    let mut items =
        vec![json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": encrypted })];
    let words: String = deltas.iter().filter_map(|delta| delta["content"].as_str()).collect();
    if !words.is_empty() {
        items.push(json!({ "type": "message", "id": "msg_1", "content": [{ "type": "output_text", "text": words }] }));
    }
    for call in deltas.iter().filter_map(|delta| delta["tool_calls"].get(0)) {
        let (name, arguments) = (&call["function"]["name"], &call["function"]["arguments"]);
        items.push(
            json!({ "type": "function_call", "id": "fc_1", "call_id": call["id"], "name": name, "arguments": arguments }),
        );
    }
    items
}

fn as_chat(body: &Value) -> Result<Value, &'static str> {
    if body.as_object().unwrap().keys().any(|field| !FIELDS.contains(&field.as_str())) {
        return Err("Unknown parameter");
    }
    if body["store"] != false {
        return Err("members' words would be stored at the provider");
    }
    let tools = body["tools"].as_array().map_or(&[][..], Vec::as_slice);
    if !tools.iter().all(|tool| tool["name"].is_string() && tool["strict"] == false) {
        return Err("a tool needs a name, and is strict unless it says otherwise");
    }
    let mut messages: Vec<Value> = Vec::new();
    for item in body["input"].as_array().unwrap() {
        match item["type"].as_str() {
            _ if item.get("id").is_some() => {
                return Err("Items are not persisted when `store` is set to false");
            }
            None if item.as_object().unwrap().len() == 2 => messages.push(item.clone()),
            Some("reasoning") if item["summary"].is_array() && item["encrypted_content"] == ENCRYPTED => {}
            Some("function_call") => {
                if messages.last().unwrap()["role"] != "assistant" {
                    messages.push(json!({ "role": "assistant" }));
                }
                let calls = &mut messages.last_mut().unwrap()["tool_calls"];
                let call = json!({ "id": item["call_id"], "type": "function", "function": item });
                *calls = calls.as_array().into_iter().flatten().cloned().chain([call]).collect();
            }
            Some("function_call_output") => {
                messages.push(
                    json!({ "role": "tool", "tool_call_id": item["call_id"], "content": item["output"] }),
                );
            }
            _ => return Err("Invalid input item"),
        }
    }
    check_history(&messages)?;
    let tools = Vec::from_iter(tools.iter().map(|tool| json!({ "function": tool })));
    Ok(json!({ "messages": messages, "tools": tools, "responses": body }))
}
