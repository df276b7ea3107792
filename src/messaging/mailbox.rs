//! An inbox as its agent reads it: the same item under the same token, until it is acknowledged and after.

use anyhow::Result;
use rusqlite::Row;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::posts::Part;
use super::{Refusal, address, posts};
use crate::community::identities::{self, Identity};
use crate::ids::ConversationId;
use crate::ids::{CollectiveId, IdentityId};
use crate::store::{Db, Json, Tx};
use crate::{clock, ids};

const PAGE: u32 = 50;
const PAGE_BYTES: usize = 2 << 20;

/// Something for an inbox.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Parcel {
    pub post: Option<i64>,
    /// The collective that it asks the recipient to answer.
    pub collective: Option<CollectiveId>,
    /// Any item but a multicast, which is read from its post.
    pub item: Option<Value>,
}

pub struct Delivery {
    pub id: i64,
    token: [u8; 32],
    pub item: Value,
    pub guidance: Option<Value>,
    pub at: clock::Millis,
}

/// Files a parcel as undelivered, and returns the entry's id.
pub fn file(tx: &Tx<'_>, recipient: IdentityId, parcel: &Parcel, guidance: Option<&Value>) -> Result<i64> {
    tx.announce_to(recipient);
    tx.insert(
        "INSERT INTO inbox (recipient_id, post_id, collective_id, item, guidance, secret, created_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (recipient, parcel.post, parcel.collective, parcel.item.as_ref().map(Json), guidance.map(Json), ids::random::<24>(), clock::now()),
    )
}

/// A page of what is unacknowledged. Its cursors stop at the item that is newest now.
pub fn read(db: &Db, agent: &Identity, cursor: Option<&str>) -> Result<Value> {
    let bounds = |cursor: &str| {
        cursor.split_once('.').and_then(|(after, last)| after.parse().ok().zip(last.parse().ok()))
    };
    let (after, last) = match cursor {
        Some(cursor) => bounds(cursor)
            .ok_or_else(|| Refusal::because("invalid-continuation", "pass on nextCursor as it was"))?,
        None => (0, newest(db, agent.id)?),
    };
    let (deliveries, has_more) = pending(db, agent, after, last, PAGE)?;
    let mut page = json!({ "items": deliveries.iter().map(|delivery| delivery.with("deliveryToken", delivery.token())).collect::<Vec<_>>() });
    if let Some(end) = deliveries.last().filter(|_| has_more) {
        page["nextCursor"] = format!("{}.{last}", end.id).into();
    }
    Ok(page)
}

/// Unacknowledged entries after `after` and up to `last`, and whether there are more of them.
pub fn pending(
    db: &Db,
    agent: &Identity,
    after: i64,
    last: i64,
    limit: u32,
) -> Result<(Vec<Delivery>, bool)> {
    let limit = limit.clamp(1, PAGE);
    let rows = db.all(
        "SELECT id, secret, post_id, item, guidance, created_at FROM inbox
         WHERE recipient_id = ? AND delivered_at IS NULL AND id > ? AND id <= ? ORDER BY id LIMIT ?",
        (agent.id, after, last, limit + 1),
        stored,
    )?;
    let (found, mut bytes, mut deliveries) = (rows.len(), 0, Vec::new());
    for row in rows.into_iter().take(limit as usize) {
        let delivery = complete(db, agent, row)?;
        bytes += delivery.item.to_string().len();
        if bytes > PAGE_BYTES && !deliveries.is_empty() {
            break;
        }
        deliveries.push(delivery);
    }
    let has_more = deliveries.len() < found;
    Ok((deliveries, has_more))
}

/// The id of the newest unacknowledged entry, or 0.
pub fn newest(db: &Db, agent: IdentityId) -> Result<i64> {
    Ok(db
        .value(
            "SELECT id FROM inbox WHERE recipient_id = ? AND delivered_at IS NULL ORDER BY id DESC LIMIT 1",
            [agent],
        )?
        .unwrap_or(0))
}

pub fn acknowledge(tx: &Tx<'_>, agent: IdentityId, token: &str) -> Result<()> {
    let (delivery, _) = find(tx, agent, "dlv_", token)?
        .ok_or_else(|| Refusal::because("unknown-delivery", "no such delivery was made to you"))?;
    mark_delivered(tx, delivery.id, clock::now())
}

pub fn mark_delivered(tx: &Tx<'_>, entry: i64, at: clock::Millis) -> Result<()> {
    tx.run("UPDATE inbox SET delivered_at = ? WHERE id = ? AND delivered_at IS NULL", (at, entry)).map(drop)
}

pub fn event(db: &Db, agent: &Identity, event_id: &str) -> Result<Value> {
    if ids::decode::<32>("evt_", event_id).is_none() {
        return Err(Refusal::because("invalid-event", "an event's id is evt_ and 43 characters"));
    }
    let found = find(db, agent.id, "evt_", event_id)?
        .ok_or_else(|| Refusal::because("unknown-event", "no such event was yours"))?;
    Ok(complete(db, agent, found)?.content())
}

/// The multicast item for a post, as `viewer` sees it.
pub fn multicast(db: &Db, viewer: &Identity, post: i64) -> Result<Value> {
    type Stored = (ConversationId, Vec<u8>, IdentityId, Option<Json<Vec<Part>>>);
    let found: Option<Stored> =
        db.one("SELECT conversation_id, uid, author_id, content FROM posts WHERE id = ?", [post], |row| {
            row.try_into()
        })?;
    let Some((conversation, uid, author, content)) = found else { anyhow::bail!("there is no post {post}") };
    let others = posts::others(db, conversation, viewer.id)?;
    let sender = others
        .iter()
        .find(|other| other.id == author)
        .cloned()
        .map_or_else(|| identities::get(db, author), Ok)?;
    let content = content.map_or_else(|| vec![posts::text("(erased)")], |parts| parts.0);
    let mut message = json!({ "kind": "direct", "postId": ids::encode("pst_", uid), "address": address::of(viewer, &others), "sender": sender.address(), "content": content });
    if others.len() > 1 {
        let mut members: Vec<String> = others.iter().chain([viewer]).map(Identity::address).collect();
        members.sort_unstable();
        (message["kind"], message["members"]) = ("group".into(), members.into());
    }
    Ok(json!({ "kind": "multicast", "message": message }))
}

impl Delivery {
    pub fn token(&self) -> String {
        ids::encode("dlv_", self.token)
    }

    pub fn event_id(&self) -> String {
        ids::encode("evt_", self.token)
    }

    /// The item and its guidance, beside one more field.
    pub fn with(&self, field: &str, value: impl Into<Value>) -> Value {
        let mut content = self.content();
        content[field] = value.into();
        content
    }

    fn content(&self) -> Value {
        let mut content = json!({ "item": self.item });
        if let Some(guidance) = &self.guidance {
            content["guidance"] = guidance.clone();
        }
        content
    }
}

/// A token is an entry's secret and then its masked id, so finding one needs no index of its own.
fn find(db: &Db, agent: IdentityId, prefix: &str, token: &str) -> Result<Option<(Delivery, Option<i64>)>> {
    let Some(token) = ids::decode::<32>(prefix, token) else { return Ok(None) };
    let id = i64::from_be_bytes(std::array::from_fn(|at| token[24 + at] ^ token[at]));
    let query = "SELECT id, secret, post_id, item, guidance, created_at FROM inbox WHERE id = ? AND recipient_id = ? AND secret = ?";
    db.one(query, (id, agent, &token[..24]), stored)
}

fn stored(row: &Row<'_>) -> rusqlite::Result<(Delivery, Option<i64>)> {
    let (id, secret): (i64, [u8; 24]) = (row.get(0)?, row.get(1)?);
    let token = std::array::from_fn(|at| {
        secret.get(at).copied().unwrap_or_else(|| id.to_be_bytes()[at - 24] ^ secret[at - 24])
    });
    let json =
        |column: usize| row.get::<_, Option<Json<Value>>>(column).map(|stored| stored.map(|json| json.0));
    Ok((
        Delivery { id, token, item: json(3)?.unwrap_or_default(), guidance: json(4)?, at: row.get(5)? },
        row.get(2)?,
    ))
}

fn complete(db: &Db, agent: &Identity, (mut delivery, post): (Delivery, Option<i64>)) -> Result<Delivery> {
    if let (Value::Null, Some(post)) = (&delivery.item, post) {
        delivery.item = multicast(db, agent, post)?;
    }
    Ok(delivery)
}
