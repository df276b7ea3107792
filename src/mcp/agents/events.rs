//! MCP Events: a stream that says when the inbox has something, and polling for the items themselves.

use std::time::Instant;

use anyhow::Result;
use rmcp::model::ErrorCode;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::{Value, json};

use super::hub::Agents;
use super::push::{PENDING, Subscription};
use crate::community::identities::Identity;
use crate::mcp::http::{answer_with_stream, credential};
use crate::messaging::endpoints::{self, Access, Role};
use crate::messaging::mailbox;
use crate::{clock, ids};

const ITEM: &str = "org.social-harness/inbox.item";
const CONSUMER: &str = "org.social-harness/consumer";
/// A larger item is polled as a reference, for `read_event` to fetch.
const OCCURRENCE_BYTES: usize = 256 << 10;

impl Agents {
    pub(super) fn list_events(access: &Access) -> Value {
        let event = |name: &str, description: &str, delivery: &str| json!({ "name": name, "description": description, "delivery": [delivery], "inputSchema": { "type": "object" }, "payloadSchema": { "type": "object" } });
        let pending = (access.role != Role::Runtime)
            .then(|| event(PENDING, "The inbox has items to read: {pendingCount}.", "push"));
        let item = (access.role != Role::Local)
            .then(|| event(ITEM, "An item that is not yet acknowledged.", "poll"));
        json!({ "events": pending.into_iter().chain(item).collect::<Vec<_>>() })
    }

    pub(super) fn stream(&self, params: &Value, context: &RequestContext<RoleServer>) -> Result<Value> {
        let access: &Access = credential(context)?;
        let agent = subscriber(access, params, (PENDING, Role::Runtime), "stream")?.id;
        if !params["cursor"].is_null() {
            return Err(unsupported("cursor"));
        }
        let slot = self.hub.listeners.stream(access.endpoint).ok_or_else(already_listening)?;
        let subscription =
            Subscription::new(json!(context.id), agent, slot, self.hub.store.clone(), self.stop.clone());
        answer_with_stream(context, subscription.messages())?;
        Ok(json!({}))
    }

    /// The first poll takes the lease, and each later one renews it. Polling acknowledges nothing.
    pub(super) async fn poll(&self, params: &Value, context: &RequestContext<RoleServer>) -> Result<Value> {
        let access: &Access = credential(context)?;
        let agent = subscriber(access, params, (ITEM, Role::Local), "deliveryMode")?.clone();
        let page = |events: Vec<Value>, after: i64, is_truncated: bool, has_more: bool| json!({ "events": events, "cursor": after.to_string(), "truncated": is_truncated, "hasMore": has_more, "nextPollMs": 1000 });
        if !self.renew_lease(access, context)? {
            let consumer = self.hub.listeners.lease(access.endpoint).ok_or_else(already_listening)?;
            let mut first = page(Vec::new(), 0, !params["cursor"].is_null(), false);
            first["_meta"] = json!({ CONSUMER: { "generation": consumer.generation } });
            return Ok(first);
        }
        if context.meta.get(CONSUMER).is_some_and(|consumer| consumer["release"] == true) {
            self.hub.listeners.revoke(access.endpoint);
            return Ok(page(Vec::new(), 0, false, false));
        }

        let cursor = params["cursor"].as_str().map(str::parse::<i64>);
        let (after, is_truncated) =
            (cursor.clone().and_then(Result::ok).unwrap_or(0), cursor.is_some_and(|cursor| cursor.is_err()));
        let most = params["maxEvents"].as_u64().and_then(|most| u32::try_from(most).ok()).unwrap_or(u32::MAX);
        let (deliveries, has_more) =
            self.hub.store.read(move |db| mailbox::pending(db, &agent, after, i64::MAX, most)).await?;
        let events = deliveries.iter().map(|delivery| {
            let mut data = delivery.with("kind", "item");
            let bytes = data.to_string().len();
            if bytes > OCCURRENCE_BYTES {
                data = json!({ "kind": "reference", "itemKind": delivery.item["kind"], "bytes": bytes });
            }
            json!({ "eventId": delivery.event_id(), "name": ITEM, "timestamp": clock::iso(delivery.at), "data": data, "cursor": delivery.id.to_string() })
        });
        Ok(page(events.collect(), deliveries.last().map_or(after, |last| last.id), is_truncated, has_more))
    }

    /// Whether the request names the current lease. Naming any other is an error.
    pub(super) fn renew_lease(
        &self,
        access: &Access,
        context: &RequestContext<RoleServer>,
    ) -> Result<bool, ErrorData> {
        match context.meta.get(CONSUMER).and_then(|consumer| consumer["generation"].as_str()) {
            Some(generation) if !self.hub.listeners.renew(access.endpoint, generation) => Err(error(
                -32012,
                "that lease has ended; poll again without it",
                json!({ "reason": "consumer-revoked" }),
            )),
            named => Ok(named.is_some()),
        }
    }

    pub(super) async fn subscription_status(&self, access: &Access) -> Result<Value> {
        let agent = access.agent.as_ref().map(|agent| agent.id);
        let pending = self
            .hub
            .store
            .read(move |db| agent.map_or(Ok(None), |agent| endpoints::of_agent(db, agent)))
            .await?
            .map_or(0, |(_, count)| count);
        let mut status = json!({ "mode": "none", "pendingCount": pending });
        if let Some(consumer) = self.hub.listeners.current(access.endpoint) {
            (status["mode"], status["stalled"]) =
                (consumer.lease.map_or("push", |_| "poll").into(), Value::Null);
            // Not the generation itself, which is what holds the lease.
            status["id"] = ids::encode("sub_", &crate::text::hash(&consumer.generation)[..16]).into();
            if let Some(until) = consumer.lease {
                status["refreshBefore"] =
                    clock::iso(clock::after(until.saturating_duration_since(Instant::now()))).into();
            }
        }
        Ok(status)
    }
}

/// The agent, if `params` name the `event` that this method delivers and its role is not `barred`.
fn subscriber<'a>(
    access: &'a Access,
    params: &Value,
    (event, barred): (&str, Role),
    feature: &str,
) -> Result<&'a Identity> {
    match params["name"].as_str() {
        Some(name) if name == event => {}
        Some(PENDING | ITEM) => return Err(unsupported(feature)),
        _ => return Err(error(-32011, "there is no such event", json!({ "kind": "event" })).into()),
    }
    let reason = if access.agent.is_some() { "forbidden" } else { "not-registered" };
    access.agent.as_ref().filter(|_| access.role != barred).ok_or_else(|| {
        error(-32012, "this caller cannot have that event", json!({ "reason": reason })).into()
    })
}

pub(super) fn unsupported(feature: &str) -> anyhow::Error {
    error(-32014, "that is not supported for this event", json!({ "feature": feature })).into()
}

fn already_listening() -> ErrorData {
    error(
        -32013,
        "this agent has a listener already",
        json!({ "limit": "subscriptions", "max": 1, "reason": "already-listening" }),
    )
}

fn error(code: i32, message: &'static str, data: Value) -> ErrorData {
    ErrorData::new(ErrorCode(code), message, Some(data))
}
