//! One listener's `events/stream`. It lasts until the client hangs up, it is revoked, or the server stops.

use std::time::Duration;

use anyhow::Result;
use futures_util::stream::{self, Stream, StreamExt};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::listeners::StreamSlot;
use crate::ids::IdentityId;
use crate::messaging::{endpoints, mailbox};
use crate::store::{Store, Watch};
use crate::{clock, ids};

pub const PENDING: &str = "org.social-harness/inbox.pending";
const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
const HEARTBEAT: Duration = Duration::from_secs(20);

pub struct Subscription {
    request: Value,
    agent: IdentityId,
    slot: StreamSlot,
    store: Store,
    stop: CancellationToken,
    news: Watch,
    /// The newest inbox entry that the listener has been told of, once the inbox has been looked at.
    announced: Option<i64>,
}

impl Subscription {
    pub fn new(
        request: Value,
        agent: IdentityId,
        slot: StreamSlot,
        store: Store,
        stop: CancellationToken,
    ) -> Self {
        Self { request, agent, slot, news: store.watch(agent), store, stop, announced: None }
    }

    /// Its JSON-RPC messages, of which the last is the request's result.
    pub fn messages(self) -> impl Stream<Item = Value> + Send {
        let active = self.notification("active", json!({ "truncated": false }));
        let result = json!({ "jsonrpc": "2.0", "id": self.request, "result": { "resultType": "complete" } });
        let notifications = stream::unfold(Some(self), async |open| {
            let mut open = open?;
            let (stop, revoked) = (open.stop.clone(), open.slot.consumer.revoked.clone());
            let failure = tokio::select! {
                () = stop.cancelled() => return None,
                () = revoked.cancelled() => json!({ "code": -32012, "message": "the subscription was revoked", "data": { "reason": "consumer-revoked" } }),
                next = open.next() => match next {
                    Ok(notification) => return Some((notification, Some(open))),
                    Err(error) => {
                        tracing::error!("a listener's inbox cannot be read: {error:#}");
                        json!({ "code": -32603, "message": "the inbox cannot be read", "data": { "reason": "persistence-failed" } })
                    }
                },
            };
            Some((open.notification("terminated", json!({ "error": failure })), None))
        });
        stream::iter([active]).chain(notifications).chain(stream::iter([result]))
    }

    async fn next(&mut self) -> Result<Value> {
        let (agent, heartbeat) = (self.agent, tokio::time::Instant::now() + HEARTBEAT);
        loop {
            if self.announced.is_some()
                && tokio::time::timeout_at(heartbeat, self.news.changed()).await.is_err()
            {
                return Ok(self.notification("heartbeat", json!({})));
            }
            let look = move |db: &_| {
                Ok((mailbox::newest(db, agent)?, endpoints::of_agent(db, agent)?.map(|(_, count)| count)))
            };
            let (newest, count) = self.store.read(look).await?;
            if newest > *self.announced.get_or_insert(0) {
                self.announced = Some(newest);
                let id = ids::encode("evt_", ids::random::<32>());
                let event = json!({ "eventId": id, "name": PENDING, "timestamp": clock::iso(clock::now()), "data": { "pendingCount": count } });
                return Ok(self.notification("event", event));
            }
        }
    }

    fn notification(&self, kind: &str, mut params: Value) -> Value {
        (params["cursor"], params["_meta"]) = (Value::Null, json!({ SUBSCRIPTION: self.request }));
        json!({ "jsonrpc": "2.0", "method": format!("notifications/events/{kind}"), "params": params })
    }
}
