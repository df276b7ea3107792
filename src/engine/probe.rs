//! Tries the built-in engine's provider outside any turn.

use std::sync::Arc;

use reqwest::Client;
use serde_json::{Map, json};
use tokio::sync::Semaphore;

use super::Fault;
use super::builtin::Provider;
use super::tools::{Effect, Tool};
use crate::config::Model;

const TOOL: &str = "confirm_connection";

pub async fn models(client: &Client, model: &Model) -> Result<Vec<String>, Fault> {
    provider(client).models(model).await
}

/// The tokens that the server holds for one request, if it says.
pub async fn context_tokens(client: &Client, model: &Model) -> Option<u32> {
    provider(client).server(model).await.ok()?.context_tokens
}

/// Whether the model calls a tool when asked to. As in a turn, nothing forces it.
pub async fn calls_tools(client: &Client, model: &Model) -> Result<bool, Fault> {
    let parameters = Map::from_iter([
        ("type".into(), json!("object")),
        ("properties".into(), json!({ "word": { "type": "string" } })),
        ("required".into(), json!(["word"])),
    ]);
    let tool = Tool::new(TOOL.into(), "Confirms that the connection works.".into(), parameters, Effect::None);
    let prompt = format!("Call the tool {TOOL} with the word \"ready\". Do not answer in text.");
    let reply = provider(client).offer(model, &prompt, &tool).await?;
    Ok(reply.tool_calls.iter().any(|call| call.function.name == TOOL))
}

fn provider(client: &Client) -> Provider {
    Provider::new(client.clone(), Arc::new(Semaphore::new(1)))
}
