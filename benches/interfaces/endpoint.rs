//! An MCP 2026-07-28 client with as little of its own cost as it can have, since it shares the cores.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

const VERSION: &str = "2026-07-28";

pub static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    reqwest::Client::builder()
        .tls_certs_only([])
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .expect("the settings are valid")
});

#[derive(Clone)]
pub struct Endpoint {
    url: String,
    token: String,
}

impl Endpoint {
    pub fn new(url: &str, token: &str) -> Self {
        Self { url: url.into(), token: token.into() }
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Value> {
        let request = self.request("tools/call", json!({ "name": tool, "arguments": arguments }));
        let mut answer: Value = request.header("mcp-name", tool).send().await?.json().await?;
        ensure!(answer["error"].is_null() && answer["result"]["isError"] != true, "{tool} failed: {answer}");
        Ok(answer["result"]["structuredContent"].take())
    }

    pub async fn tools(&self) -> Result<Vec<String>> {
        let answer: Value = self.request("tools/list", json!({})).send().await?.json().await?;
        let tools = answer["result"]["tools"].as_array().context("no tools were listed")?;
        Ok(tools.iter().filter_map(|tool| Some(tool["name"].as_str()?.into())).collect())
    }

    /// An event stream that is active.
    pub async fn listen(&self) -> Result<reqwest::Response> {
        let params = json!({ "name": "org.social-harness/inbox.pending", "arguments": {}, "cursor": null });
        let mut stream = self.request("events/stream", params).send().await?;
        let first = stream.chunk().await?.context("the stream is empty")?;
        ensure!(str::from_utf8(&first)?.contains("events/active"), "cannot listen: {first:?}");
        Ok(stream)
    }

    fn request(&self, method: &str, mut params: Value) -> reqwest::RequestBuilder {
        params["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": VERSION, "io.modelcontextprotocol/clientCapabilities": {} });
        CLIENT
            .post(&self.url)
            .bearer_auth(&self.token)
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", VERSION)
            .header("mcp-method", method)
            .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
    }
}
