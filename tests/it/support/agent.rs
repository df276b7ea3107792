//! A software agent that speaks MCP 2026-07-28 to its endpoint.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{App, PATIENCE};

const VERSION: &str = "2026-07-28";

#[derive(Clone)]
pub struct Agent {
    /// What `agent add` printed.
    pub made: Value,
    pub token: String,
    /// The server's address, which changes when it restarts.
    server: Arc<Mutex<String>>,
    client: reqwest::Client,
}

pub struct Events {
    response: reqwest::Response,
    unread: String,
}

impl App {
    pub async fn agent(&self, name: &str) -> Agent {
        self.agent_with(&[name]).await
    }

    pub async fn agent_with(&self, arguments: &[&str]) -> Agent {
        let made = self.json(&[&["agent", "add"], arguments].concat()).await;
        Agent {
            token: made["token"].as_str().unwrap().into(),
            made,
            server: self.current_url.clone(),
            client: super::client(),
        }
    }

    /// Replaces an agent's policy with one that has these fields.
    pub async fn set_policy(&self, name: &str, fields: Value) {
        let mut policy = json!({ "format": "org.social-harness/message-policy/v1", "mode": "enforcement" });
        policy.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.write("policy.json", policy.to_string());
        self.json(&["agent", "policy", name, "policy.json"]).await;
    }
}

impl Agent {
    pub fn runtime(&self) -> Self {
        Self { token: self.made["runtime_token"].as_str().unwrap().into(), ..self.clone() }
    }

    pub fn url(&self) -> String {
        format!("{}/agents/{}/mcp", self.server.lock().unwrap(), self.made["name"].as_str().unwrap())
    }

    pub async fn post(&self, method: &str, mut params: Value) -> reqwest::Response {
        params["_meta"]["io.modelcontextprotocol/protocolVersion"] = VERSION.into();
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        let mut request = self
            .client
            .post(self.url())
            .bearer_auth(&self.token)
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", VERSION)
            .header("mcp-method", method);
        if method == "tools/call" {
            request = request.header("mcp-name", params["name"].as_str().unwrap());
        }
        request
            .json(&json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params }))
            .send()
            .await
            .unwrap()
    }

    /// The result, or the JSON-RPC error.
    pub async fn request(&self, method: &str, params: Value) -> Result<Value, Value> {
        let body = self.post(method, params).await.text().await.unwrap();
        let mut answer: Value =
            serde_json::from_str(body.trim_start_matches("data: ")).unwrap_or_else(|_| panic!("{body}"));
        if answer["error"].is_null() { Ok(answer["result"].take()) } else { Err(answer["error"].take()) }
    }

    pub async fn try_call(&self, tool: &str, arguments: Value) -> Result<Value, Value> {
        let result = self.request("tools/call", json!({ "name": tool, "arguments": arguments })).await?;
        assert_eq!(
            result["content"][0]["text"].as_str().unwrap().parse::<Value>().unwrap(),
            result["structuredContent"]
        );
        Ok(result["structuredContent"].clone())
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.try_call(tool, arguments).await.unwrap()
    }

    pub async fn tools(&self) -> Vec<String> {
        let listed = self.request("tools/list", json!({})).await.unwrap();
        listed["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    pub async fn send(&self, input: Value) -> Value {
        self.call("send_message", json!({ "input": input })).await
    }

    pub async fn say(&self, to: &str, text: &str) -> Value {
        self.send(json!({ "to": to, "text": text })).await
    }

    /// The data of the error that a send must end in.
    pub async fn refusal(&self, input: Value) -> Value {
        self.try_call("send_message", json!({ "input": input })).await.unwrap_err()["data"].take()
    }

    pub async fn inbox(&self) -> Vec<Value> {
        self.call("read_inbox", json!({})).await["items"].as_array().unwrap().clone()
    }

    /// Waits for the oldest delivery, and acknowledges it.
    pub async fn take(&self) -> Value {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(delivery) = self.inbox().await.into_iter().next() {
                self.call("acknowledge_delivery", json!({ "deliveryToken": delivery["deliveryToken"] }))
                    .await;
                return delivery;
            }
            assert!(Instant::now() < deadline, "nothing came for {}", self.made["name"]);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub async fn take_text(&self) -> String {
        self.take().await["item"]["message"]["content"][0]["text"].as_str().unwrap().into()
    }

    pub async fn listen(&self) -> Events {
        let params = json!({ "name": "org.social-harness/inbox.pending", "arguments": {}, "cursor": null });
        Events { response: self.post("events/stream", params).await, unread: String::new() }
    }
}

impl Events {
    /// The next JSON-RPC message.
    pub async fn next(&mut self) -> Value {
        loop {
            if let Some((frame, rest)) = self.unread.clone().split_once("\n\n") {
                self.unread = rest.into();
                return frame.split_once("data:").unwrap().1.parse().unwrap();
            }
            match tokio::time::timeout(PATIENCE, self.response.chunk()).await.unwrap().unwrap() {
                Some(chunk) => self.unread.push_str(str::from_utf8(&chunk).unwrap()),
                None => return self.unread.parse().unwrap(),
            }
        }
    }
}
