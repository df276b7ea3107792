//! Stays connected to one MCP server, and offers those of its tools that the recipe lists.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rmcp::model::{CallToolRequestParams, CallToolResult, MetaObject, RequestMetaObject, Tool};
use rmcp::service::Peer;
use rmcp::{RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::connection::Endpoint;
use super::supervisor::{Presence, Supervised};
use super::{OutsideTool, connection};
use crate::config::Settings;
use crate::health::{Health, State};
use crate::services::catalog::Server;
use crate::services::fingerprint;
use crate::{jobs, text};

/// Where a call says which member it is for.
const MEMBER_KEY: &str = "appliance/member";
const RESULT_BYTES: usize = 32 << 10;
const SCHEMA_BYTES: usize = 8 << 10;
const DESCRIPTION_CHARS: usize = 1000;
/// A command such as `uvx` may first have to download its server.
const CONNECT_TIME: Duration = Duration::from_secs(60);
/// Failures in a row, after which a service's container is replaced.
const STRIKES: u32 = 4;

pub struct Link {
    server: Server,
    service: Option<Arc<Supervised>>,
    settings: Arc<Settings>,
    health: Health,
    name_limit: usize,
    offer: watch::Sender<Option<Offer>>,
    suspected: Notify,
}

#[derive(Clone)]
struct Offer {
    peer: Peer<RoleClient>,
    tools: Vec<Arc<OutsideTool>>,
}

/// What a link remembers from one connection to the next.
#[derive(Default)]
struct Memory {
    /// What the log last said of the tools.
    account: String,
    /// What the log last said of why they are withdrawn.
    complaint: String,
    /// Since it last worked. Past `STRIKES`, a new container has not helped, so the fault may be the recipe's.
    failures: u32,
}

impl Link {
    pub fn new(
        server: Server,
        service: Option<Arc<Supervised>>,
        settings: Arc<Settings>,
        health: Health,
        name_limit: usize,
    ) -> Self {
        let link = Self {
            server,
            service,
            settings,
            health,
            name_limit,
            offer: watch::Sender::new(None),
            suspected: Notify::new(),
        };
        link.report(State::Untried);
        link
    }

    pub fn tools(&self) -> Vec<Arc<OutsideTool>> {
        self.offer.borrow().as_ref().map(|offer| offer.tools.clone()).unwrap_or_default()
    }

    pub async fn call(
        &self,
        tool: &OutsideTool,
        arguments: Map<String, Value>,
        uid: &str,
    ) -> Result<String, String> {
        let peer = self
            .offer
            .borrow()
            .as_ref()
            .map(|offer| offer.peer.clone())
            .ok_or("that tool is unavailable just now")?;
        // Different for each server, so that two of them cannot match their members up.
        let member = fingerprint([uid, &self.server.name]);
        let mut request = CallToolRequestParams::new(tool.own_name.clone()).with_arguments(arguments);
        request.meta =
            Some(RequestMetaObject(MetaObject(Map::from_iter([(MEMBER_KEY.into(), member.into())]))));

        let fault = match timeout(self.call_time(), peer.call_tool(request)).await {
            Ok(Ok(result)) => return read(result),
            Ok(Err(ServiceError::McpError(error))) => return Err(text::clip(&error.message, 500)),
            Ok(Err(_)) => "the tool's answer was lost or too large, so whether it acted is unknown".into(),
            Err(_) => format!(
                "the tool gave no answer in {} s, so whether it acted is unknown",
                self.call_time().as_secs()
            ),
        };
        tracing::warn!(tool = tool.name, "{fault}");
        self.suspected.notify_one();
        Err(fault)
    }

    pub async fn keep_connected(self: Arc<Self>) {
        let mut memory = Memory::default();
        let Some(service) = &self.service else { return self.keep_trying(None, &mut memory).await };
        let mut presence = service.presence.subscribe();
        loop {
            let now = presence.borrow_and_update().clone();
            if let Presence::Up(endpoint) = &now {
                tokio::select! {
                    () = self.keep_trying(Some(endpoint), &mut memory) => {}
                    _ = presence.changed() => {}
                }
                self.offer.send_replace(None);
            } else {
                self.report(now.state());
                // The sender lives as long as `service`.
                let _ = presence.changed().await;
            }
        }
    }

    async fn keep_trying(&self, endpoint: Option<&Endpoint>, memory: &mut Memory) {
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let Err(error) = self.serve(endpoint, memory).await;
            self.offer.send_replace(None);
            let complaint = connection::explain(&error);
            if self.report(State::Down) || complaint != memory.complaint {
                tracing::error!(
                    "the tools of {} are withdrawn until it answers: {complaint}",
                    self.server.name
                );
            }
            (memory.complaint, memory.failures) = (complaint, memory.failures + 1);
            match self.service.as_ref().zip(endpoint) {
                Some((service, endpoint)) if memory.failures == STRIKES => service.condemn(endpoint),
                Some((service, _)) => service.suspected.notify_one(),
                None => {}
            }
            failures = if began.elapsed() > 2 * CONNECT_TIME { 1 } else { failures + 1 };
            sleep(jobs::backoff(failures)).await;
        }
    }

    /// Connects, and keeps the offer current until that fails.
    async fn serve(
        &self,
        endpoint: Option<&Endpoint>,
        memory: &mut Memory,
    ) -> Result<std::convert::Infallible> {
        let connection = timeout(CONNECT_TIME, connection::open(&self.server, endpoint))
            .await
            .context("it did not answer in time")??;
        loop {
            let listed = timeout(self.call_time(), connection::list_tools(connection.peer()))
                .await
                .context("it did not list its tools in time")??;
            let (tools, account) = self.choose(listed);
            self.offer.send_replace(Some(Offer { peer: connection.peer().clone(), tools }));
            self.report(State::Ok);
            memory.failures = 0;
            if account != memory.account {
                tracing::info!("{account}");
                memory.account = account;
            }
            let _ = timeout(
                Duration::from_secs(self.settings.svc.probe_seconds.get().into()),
                self.suspected.notified(),
            )
            .await;
        }
    }

    /// The tools to offer, in the recipe's order, and an account of the choice for the operator.
    fn choose(&self, listed: Vec<Tool>) -> (Vec<Arc<OutsideTool>>, String) {
        let wanted = &self.server.tools;
        let is_usable = |tool: &&Tool| {
            serde_json::to_string(&tool.input_schema).is_ok_and(|schema| schema.len() <= SCHEMA_BYTES)
        };
        let find = |name: &String| listed.iter().filter(is_usable).find(|tool| tool.name == **name);
        let tools: Vec<Arc<OutsideTool>> =
            wanted.iter().filter_map(find).map(|tool| Arc::new(self.outside(tool))).collect();

        let groups: [(&str, BTreeSet<&str>); 3] = [
            ("members get", tools.iter().map(|tool| tool.name.as_str()).collect()),
            (
                "left out, since the recipe's `tools` does not list them:",
                listed
                    .iter()
                    .map(|tool| &*tool.name)
                    .filter(|name| !wanted.iter().any(|own| own == name))
                    .collect(),
            ),
            (
                "listed, but missing or with a schema over 8 KiB:",
                wanted.iter().filter(|name| find(name).is_none()).map(String::as_str).collect(),
            ),
        ];
        let parts = groups
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(what, names)| format!("{what} {}", Vec::from_iter(names).join(", ")));
        let account = format!("connected to {}; {}", self.server.name, parts.collect::<Vec<_>>().join("; "));
        (tools, text::one_line(&account, 2000))
    }

    fn outside(&self, tool: &Tool) -> OutsideTool {
        let mut name = self.server.tool_name(&tool.name);
        if name.len() > self.name_limit {
            name = format!("{}_{}", &name[..self.name_limit - 5], &fingerprint([&name])[..4]);
        }
        // Providers refuse the whole request for one schema that is not an object with properties.
        let mut parameters = (*tool.input_schema).clone();
        parameters.remove("$schema");
        parameters.insert("type".into(), "object".into());
        parameters.entry("properties").or_insert_with(|| Map::new().into());
        parameters.values_mut().for_each(add_items);
        let hint = |read: fn(&rmcp::model::ToolAnnotations) -> Option<bool>| {
            tool.annotations.as_ref().and_then(read).unwrap_or(false)
        };
        OutsideTool {
            name,
            description: text::clip(tool.description.as_deref().unwrap_or_default(), DESCRIPTION_CHARS),
            parameters,
            is_read_only: hint(|hints| hints.read_only_hint),
            is_idempotent: hint(|hints| hints.idempotent_hint),
            own_name: tool.name.to_string(),
        }
    }

    /// Returns whether this is news.
    fn report(&self, state: State) -> bool {
        self.health.set(&format!("tools:{}", self.server.name), state)
    }

    fn call_time(&self) -> Duration {
        Duration::from_secs(self.settings.svc.tool_seconds.get().into())
    }
}

/// OpenAI refuses an array that does not say what it holds, though JSON Schema allows one.
fn add_items(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            let is_array = |kind: &Value| {
                kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into()))
            };
            if fields.get("type").is_some_and(is_array) {
                fields.entry("items").or_insert_with(|| Map::new().into());
            }
            fields.values_mut().for_each(add_items);
        }
        Value::Array(choices) => choices.iter_mut().for_each(add_items),
        _ => {}
    }
}

fn read(result: CallToolResult) -> Result<String, String> {
    let texts: Vec<&str> =
        result.content.iter().filter_map(|block| Some(block.as_text()?.text.as_str())).collect();
    let text = match &result.structured_content {
        Some(structured) if texts.is_empty() => structured.to_string(),
        _ if texts.is_empty() && !result.content.is_empty() => {
            "(it returned something other than text)".into()
        }
        _ => texts.join("\n"),
    };
    if text.len() > RESULT_BYTES {
        return Err(format!("the tool's answer is over {} KiB; ask it for less", RESULT_BYTES >> 10));
    }
    if result.is_error == Some(true) { Err(text) } else { Ok(text) }
}
