//! Reading conversations as certified records.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::certify::{self, APPLIANCE, EXPORTED, Hash, Keys};
use super::{Refusal, posts, routing};
use crate::community::identities::Identity;
use crate::ids;
use crate::ids::{ConversationId, IdentityId};
use crate::store::Db;

pub const PAGE: i64 = 50;
pub const EXPORT_FORMAT: &str = "appliance/conversation/v1";

/// One conversation, and who is in it.
pub struct Chain {
    pub id: ConversationId,
    pub uid: String,
    pub parties: Vec<Identity>,
}

impl Chain {
    pub fn load(db: &Db, id: ConversationId) -> Result<Self> {
        let parties = posts::parties(db, id)?;
        Ok(Self {
            id,
            uid: certify::conversation_id(parties.iter().map(|party| party.uid.as_str())),
            parties,
        })
    }

    /// The conversation that `viewer` knows by `address`. `None` if nothing was ever posted in it.
    fn at(db: &Db, viewer: &Identity, address: &str) -> Result<Option<Self>> {
        routing::conversation_at(db, viewer, address)?.1.map(|id| Self::load(db, id)).transpose()
    }

    /// Up to `limit` records from number `from`. The answers to an open collective are shown to
    /// no `viewer` but their author: they look erased until it closes.
    pub fn records(&self, db: &Db, from: i64, limit: i64, viewer: Option<IdentityId>) -> Result<Vec<Value>> {
        let mut previous: Option<Hash> = db.value(
            "SELECT record_hash FROM posts WHERE conversation_id = ? AND seq = ?",
            (self.id, from - 1),
        )?;
        db.all(
            "SELECT seq, posts.uid, identities.uid, posts.created_at, content, salt, content_hash, record_hash, author_signature,
                    appliance_signature, posts.id, author_id != ?4 AND EXISTS (SELECT 1 FROM collectives WHERE id = answers_id AND NOT is_closed)
             FROM posts JOIN identities ON identities.id = author_id
             WHERE conversation_id = ?1 AND seq >= ?2 ORDER BY seq LIMIT ?3",
            (self.id, from, limit, viewer),
            |row| {
                let encoded = |prefix: &str, column: usize| row.get::<_, Option<Vec<u8>>>(column).map(|bytes| bytes.map(|bytes| ids::encode(prefix, bytes)));
                let (author, is_hidden): (String, Option<bool>) = (row.get(2)?, row.get(11)?);
                let mut intent = json!({ "authorAgentId": author, "postId": encoded("pst_", 1)?, "contentHash": encoded("", 6)? });
                if let Some(content) = row.get::<_, Option<String>>(4)?.filter(|_| is_hidden != Some(true)) {
                    // Text that is not JSON has been tampered with, which is for `verify` to say.
                    intent["content"] = serde_json::from_str(&content).unwrap_or(Value::String(content));
                    intent["contentSalt"] = encoded("", 5)?.into();
                }
                let previous = std::mem::replace(&mut previous, row.get(7).ok()).map(|hash| ids::encode("rch_", hash));
                Ok(json!({
                    "recordHash": encoded("rch_", 7)?,
                    "recordCore": {
                        "conversationId": self.uid,
                        "sequence": row.get::<_, i64>(0)?,
                        "previousRecordHash": previous,
                        "createdAt": row.get::<_, i64>(3)?,
                        "action": { "postIntent": intent },
                    },
                    "routerAnchor": { "order": row.get::<_, i64>(10)? },
                    "actionSignatures": [{ "signerAgentId": author, "signature": encoded("", 8)? }],
                    "durabilityVotes": [{ "signerAgentId": APPLIANCE, "signature": encoded("", 9)? }],
                }))
            },
        )
    }

    pub fn length(&self, db: &Db) -> Result<i64> {
        Ok(db
            .value(
                "SELECT seq + 1 FROM posts WHERE conversation_id = ? ORDER BY seq DESC LIMIT 1",
                [self.id],
            )?
            .unwrap_or(0))
    }
}

/// A page of the addresses of `viewer`'s conversations, in byte order.
pub fn addresses(db: &Db, viewer: &Identity, after: &str) -> Result<Value> {
    let mut addresses: Vec<String> = db.all(
        "SELECT address FROM (
             SELECT (SELECT iif(count(*) = 2, 'agent:' || max(iif(identities.id = ?1, '', handle)), 'group:' || group_concat(handle, ',' ORDER BY handle))
                     FROM json_each(party_ids) JOIN identities ON identities.id = value) AS address
             FROM parties JOIN conversations ON conversations.id = conversation_id WHERE identity_id = ?1)
         WHERE address > ?2 ORDER BY address LIMIT ?3",
        (viewer.id, after, PAGE + 1),
        |row| row.get(0),
    )?;
    let has_more = addresses.len() > PAGE as usize;
    addresses.truncate(PAGE as usize);
    Ok(json!({ "kind": "page", "addresses": addresses, "hasMore": has_more }))
}

/// The first page of a conversation. Its continuations stop at the record that is newest now.
pub fn read(db: &Db, viewer: &Identity, address: &str, after_hash: Option<&str>) -> Result<Value> {
    let chain = Chain::at(db, viewer, address)?;
    let gap = || Refusal::because("history-gap", "that conversation has no such record");
    let from = match (after_hash, &chain) {
        (None, _) => 0,
        (Some(hash), Some(chain)) => {
            let hash: Hash = ids::decode("rch_", hash).ok_or_else(gap)?;
            // From the end, where a reader that keeps up will be.
            let found = db.value("SELECT seq + 1 FROM posts WHERE conversation_id = ? AND record_hash = ? ORDER BY seq DESC LIMIT 1", (chain.id, hash))?;
            found.ok_or_else(gap)?
        }
        (Some(_), None) => return Err(gap()),
    };
    let Some(chain) = chain else {
        return Ok(json!({ "kind": "page", "records": [], "continuation": null }));
    };
    page(db, viewer, &chain, from, chain.length(db)?)
}

pub fn read_on(db: &Db, viewer: &Identity, continuation: &str) -> Result<Value> {
    let numbers: Option<Vec<i64>> =
        continuation.split('.').map(|number| number.parse().ok().filter(|number| *number >= 0)).collect();
    match numbers.as_deref() {
        Some(&[id, from, end])
            if from < end
                && db.exists(
                    "SELECT 1 FROM parties WHERE identity_id = ? AND conversation_id = ?",
                    (viewer.id, id),
                )? =>
        {
            page(db, viewer, &Chain::load(db, ConversationId(id))?, from, end)
        }
        _ => Err(Refusal::because(
            "invalid-continuation",
            "pass on the continuation of the last page as it was",
        )),
    }
}

fn page(db: &Db, viewer: &Identity, chain: &Chain, from: i64, end: i64) -> Result<Value> {
    let next = from.saturating_add(PAGE).min(end);
    let continuation = (next < end).then(|| format!("{}.{next}.{end}", chain.id));
    Ok(
        json!({ "kind": "page", "records": chain.records(db, from, next - from, Some(viewer.id))?, "continuation": continuation }),
    )
}

/// Part of an export, so that the server never holds all of a long conversation.
#[derive(Deserialize, Serialize)]
pub struct ExportPage {
    pub records: Vec<Box<RawValue>>,
    /// On the last page, all else that it takes to check them elsewhere. The end is signed, so that none can be cut off.
    pub seal: Option<Value>,
}

pub fn export(db: &Db, viewer: &Identity, address: &str, from: i64) -> Result<ExportPage> {
    let chain = Chain::at(db, viewer, address)?
        .ok_or_else(|| Refusal::because("history-gap", "nothing was ever posted in that conversation"))?;
    let (keys, records) = (Keys::load(db)?, chain.records(db, from, PAGE, Some(viewer.id))?);
    let seal = || {
        let last = records
            .last()
            .and_then(|record| ids::decode("rch_", record["recordHash"].as_str()?))
            .unwrap_or_default();
        anyhow::Ok(json!({
            "format": EXPORT_FORMAT,
            "applianceKey": keys.public_key(APPLIANCE)?,
            "cards": chain.parties.iter().map(|party| keys.card(db, party)).collect::<Result<Vec<_>>>()?,
            "endSignature": ids::encode("", keys.sign(APPLIANCE, EXPORTED, &last)?),
        }))
    };
    Ok(ExportPage {
        seal: (from + PAGE >= chain.length(db)?).then(seal).transpose()?,
        records: records.iter().map(to_raw_value).collect::<Result<_, _>>()?,
    })
}
