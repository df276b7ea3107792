//! An agent's `send_message`, once its firewall has let it through.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::asks::Op;
use super::collectives::{self, Request};
use super::mailbox::Parcel;
use super::{Refusal, address, certify, endpoints, routing};
use crate::clock::{self, DAY};
use crate::community::identities::Identity;
use crate::config::Settings;
use crate::store::{Db, Json, Tx};

const CONTENT_BYTES: usize = 32_768;
/// Room in that for what a stored post has around its text and schema.
const FRAMING_BYTES: usize = 256;
/// About what the signatures, the indexes and an inbox entry add to a post on disk.
const RECORD_BYTES: usize = 500;
const MAX_SECONDS: u32 = 2_592_000;
const KEYS_KEPT_FOR: clock::Millis = 7 * DAY;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SendInput {
    pub to: String,
    text: Option<String>,
    collective: Option<Collective>,
    collective_response: Option<Response>,
    idempotency_key: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Collective {
    op: Option<Op>,
    deadline: Option<u32>,
    requested_schema: Option<Value>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Response {
    action: Action,
    content: Option<Map<String, Value>>,
    id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Accept,
    Decline,
}

impl SendInput {
    /// The path of the first field that does not fit with the others, and what it should be.
    pub fn fault(&self) -> Option<(&'static str, &'static str)> {
        let (request, response) = (self.request(), self.collective_response.as_ref());
        let has_terms =
            |collective: &Collective| collective.deadline.is_some() || collective.requested_schema.is_some();
        let checks = [
            (
                response.is_some() && (self.text.is_some() || self.collective.is_some()),
                "collectiveResponse",
                "an answer has no text or collective",
            ),
            (
                response.is_some_and(|answer| answer.content.is_some() != (answer.action == Action::Accept)),
                "collectiveResponse.content",
                "accept needs content, and decline has none",
            ),
            (
                response.is_none() && self.text.as_ref().is_none_or(|text| text.trim().is_empty()),
                "text",
                "expected some text",
            ),
            (
                request.is_none() && self.collective.as_ref().is_some_and(has_terms),
                "collective.op",
                "a deadline and a schema are for gather and all_gather",
            ),
            (
                request.is_some_and(|terms| {
                    !terms.deadline.is_some_and(|seconds| (1..=MAX_SECONDS).contains(&seconds))
                }),
                "collective.deadline",
                "expected 1 to 2592000 seconds",
            ),
            (
                request.is_some_and(|terms| terms.requested_schema.is_none()),
                "collective.requestedSchema",
                "expected a schema",
            ),
            (
                self.idempotency_key.as_ref().is_some_and(|key| !(1..=128).contains(&key.len())),
                "idempotencyKey",
                "expected 1 to 128 bytes",
            ),
        ];
        checks.into_iter().find_map(|(is_wrong, path, message)| is_wrong.then_some((path, message)))
    }

    /// Everything in it that its recipients will read.
    pub fn words(&self) -> String {
        self.text
            .iter()
            .cloned()
            .chain(self.data().as_ref().map(crate::text::json_as_lines))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// A request's schema, or an answer's content.
    fn data(&self) -> Option<Value> {
        let answer = || self.collective_response.as_ref()?.content.clone().map(Value::Object);
        self.request().and_then(|terms| terms.requested_schema.clone()).or_else(answer)
    }

    /// It needs no store, so no one pays to have what is too long judged.
    pub fn check_size(&self) -> Result<()> {
        let framing =
            if self.request().is_some() || self.collective_response.is_some() { FRAMING_BYTES } else { 0 };
        if self.bytes() + framing > CONTENT_BYTES {
            return Err(Refusal::because(
                "content-invalid",
                format!("a post holds at most {CONTENT_BYTES} bytes"),
            ));
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        json!([{ "type": "text", "text": self.text }]).to_string().len()
            + self.data().map_or(0, |data| data.to_string().len())
    }

    fn request(&self) -> Option<&Collective> {
        self.collective
            .as_ref()
            .filter(|collective| matches!(collective.op, Some(Op::Gather | Op::AllGather)))
    }

    fn fingerprint(&self) -> Result<certify::Hash> {
        Ok(crate::text::hash(serde_json::to_vec(self)?))
    }
}

/// The result of an earlier send with the same idempotency key.
pub fn earlier(db: &Db, sender: &Identity, input: &SendInput) -> Result<Option<Value>> {
    let Some(key) = &input.idempotency_key else { return Ok(None) };
    match db.one(
        "SELECT request_hash, result FROM sends WHERE agent_id = ? AND key = ?",
        (sender.id, key),
        |row| <(certify::Hash, Json<Value>)>::try_from(row),
    )? {
        Some((hash, _)) if hash != input.fingerprint()? => {
            Err(Refusal::because("content-invalid", "that idempotencyKey was used for a different message"))
        }
        found => Ok(found.map(|(_, Json(result))| result)),
    }
}

/// With `failures_go_inbound`, a refused collective or answer is an item in the sender's inbox instead of an error.
pub fn send(
    tx: &Tx<'_>,
    settings: &Settings,
    sender: &Identity,
    input: &SendInput,
    failures_go_inbound: bool,
    guidance: Option<&Value>,
) -> Result<Value> {
    if let Some(result) = earlier(tx, sender, input)? {
        return Ok(result);
    }
    let (most, copies) = (settings.agents.megabytes_per_day, address::others(&input.to, sender)?.len());
    let sent = endpoints::count_sent(tx, sender.id, ((input.bytes() + RECORD_BYTES) * copies).try_into()?)?;
    if most > 0 && sent > i64::from(most) * 1_000_000 {
        return Err(Refusal::because(
            "certification-unavailable",
            format!("you have sent today's {most} MB; the day ends at 00:00 UTC"),
        ));
    }
    // A refusal comes before any change, so there is nothing to undo here.
    let mut result = match post(tx, settings, sender, input).map_err(anyhow::Error::downcast::<Refusal>) {
        Ok(result) => result,
        Err(Ok(Refusal(refusal)))
            if failures_go_inbound
                && refusal["reason"] == "collective-failed"
                && routing::obstacle(tx, settings, sender, sender)?.is_none() =>
        {
            let item = json!({ "kind": "operationFailed", "id": refusal["id"], "to": input.to, "error": refusal["failure"].to_string() });
            routing::deliver(tx, sender, Parcel { item: Some(item), ..Parcel::default() })?;
            json!({ "operationId": refusal["id"] })
        }
        Err(error) => return Err(error.map_or_else(|other| other, Into::into)),
    };
    if let Some(guidance) = guidance {
        result["guidance"] = guidance.clone();
    }
    if let Some(key) = &input.idempotency_key {
        let row = (sender.id, key, input.fingerprint()?, Json(&result), clock::now());
        tx.run(
            "INSERT INTO sends (agent_id, key, request_hash, result, created_at) VALUES (?, ?, ?, ?, ?)",
            row,
        )?;
    }
    Ok(result)
}

fn post(tx: &Tx<'_>, settings: &Settings, sender: &Identity, input: &SendInput) -> Result<Value> {
    let (to, text) = (input.to.as_str(), input.text.as_deref().unwrap_or_default());
    if let Some(Response { content, id, .. }) = &input.collective_response {
        let (post, address) = collectives::respond(tx, sender, to, id.as_deref(), content)?;
        return Ok(json!({ "postId": post.uid, "address": address }));
    }
    if let Some(Collective { op: Some(op), deadline: Some(seconds), requested_schema: Some(schema) }) =
        input.request()
    {
        let id = &collectives::new_id();
        collectives::start(
            tx,
            settings,
            sender,
            Request { id, op: *op, to, text, schema, seconds: *seconds },
        )?;
        return Ok(json!({ "operationId": id }));
    }
    let (names, mut others) = (address::others(to, sender)?, Vec::new());
    for name in &names {
        let other = routing::find_recipient(tx, sender, name, names.len() > 1, text)?
            .ok_or_else(|| address::unknown(name))?;
        if let Some(obstacle) = routing::obstacle(tx, settings, sender, &other)? {
            return Err(Refusal::because("certification-unavailable", obstacle));
        }
        others.push(other);
    }
    Ok(
        json!({ "postId": routing::multicast(tx, sender, &others, text)?.uid, "address": address::of(sender, &others) }),
    )
}

pub fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM sends WHERE created_at < ?", [clock::now() - KEYS_KEPT_FOR]).map(drop)
}
