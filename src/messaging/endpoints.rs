//! Agents' endpoints: their names, tokens and ports. Tokens are kept as hashes.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::Refusal;
use super::certify::Keys;
use super::firewall::Policy;
use crate::auth::tokens;
use crate::clock::{self, DAY};
use crate::community::handles;
use crate::community::identities::{self, Identity};
use crate::ids::{EndpointId, IdentityId};
use crate::store::{Db, Json, Tx};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Anyone who reaches the endpoint's own loopback port.
    Local,
    Owner,
    Runtime,
}

/// An endpoint, as one request's credential opens it.
#[derive(Clone)]
pub struct Access {
    pub endpoint: EndpointId,
    pub role: Role,
    /// `None` until it is registered.
    pub agent: Option<Identity>,
    pub policy: Policy,
}

#[derive(Deserialize, Serialize)]
pub struct Listed {
    pub id: EndpointId,
    pub name: String,
    /// Its `agent:` address, once it is registered.
    pub address: Option<String>,
    pub port: Option<u16>,
    pub pending: i64,
}

#[derive(Deserialize, Serialize)]
pub struct Tokens {
    pub owner: String,
    pub runtime: String,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Registration {
    pub operation_id: String,
    pub principal_id: String,
    pub agent_name: String,
}

pub fn add(tx: &Tx<'_>, name: &str, port: Option<u16>, is_registered: bool) -> Result<Tokens> {
    ensure!(handles::is_well_formed(name), "{name} cannot be an agent's name: {}", handles::RULE);
    ensure!(
        !is_taken(tx, name, None)?,
        "the name {name} is taken, or once was; names are never reused, so choose another"
    );
    ensure!(
        !tx.exists("SELECT 1 FROM endpoints WHERE port = ?", [port])?,
        "another agent has that port; choose another"
    );
    let agent = is_registered.then(|| handles::new_agent(tx, name, None)).transpose()?;
    tx.run(
        "INSERT INTO endpoints (name, identity_id, port, policy) VALUES (?, ?, ?, ?)",
        (name, agent, port, Json(Policy::default())),
    )?;
    rotate(tx, name)
}

/// Makes new tokens. The old ones stop working.
pub fn rotate(tx: &Tx<'_>, name: &str) -> Result<Tokens> {
    let made = Tokens { owner: tokens::generate(), runtime: tokens::generate() };
    tx.run(
        "UPDATE endpoints SET owner_hash = ?, runtime_hash = ? WHERE id = ?",
        (text::hash(&made.owner), text::hash(&made.runtime), named(tx, name)?.endpoint),
    )?;
    Ok(made)
}

/// Names an unregistered endpoint. Asking again in the same words gives the same answer.
pub fn register(tx: &Tx<'_>, endpoint: EndpointId, request: &Registration) -> Result<Value> {
    let (agent, earlier): (Option<IdentityId>, Option<Json<Registration>>) = tx
        .one("SELECT identity_id, registration FROM endpoints WHERE id = ?", [endpoint], |row| {
            row.try_into()
        })?
        .context("the endpoint was removed")?;
    let conflict = match earlier {
        Some(Json(earlier)) if earlier.operation_id == request.operation_id => {
            (earlier != *request).then_some("idempotency_conflict")
        }
        _ if agent.is_some() => Some("key_already_registered"),
        _ => is_taken(tx, &request.agent_name, Some(endpoint))?.then_some("name_taken"),
    };
    if let Some(kind) = conflict {
        return Ok(json!({ "kind": kind }));
    }
    let agent = match agent {
        Some(known) => known,
        None => {
            let made = handles::new_agent(tx, &request.agent_name, Some(&request.principal_id))?;
            tx.run(
                "UPDATE endpoints SET identity_id = ?, registration = ? WHERE id = ?",
                (made, Json(request), endpoint),
            )?;
            made
        }
    };
    Ok(json!({ "kind": "registered", "agentCard": Keys::load(tx)?.card(tx, &identities::get(tx, agent)?)? }))
}

pub fn url(base_url: &str, name: &str) -> String {
    format!("{base_url}/agents/{name}/mcp")
}

pub fn list(db: &Db) -> Result<Vec<Listed>> {
    db.all(
        "SELECT endpoints.id, name, 'agent:' || handle, port, pending FROM endpoints LEFT JOIN identities ON identities.id = identity_id ORDER BY name",
        [],
        |row| Ok(Listed { id: row.get(0)?, name: row.get(1)?, address: row.get(2)?, port: row.get(3)?, pending: row.get(4)? }),
    )
}

/// What `token` opens of the endpoint called `name`, or of the one that was registered as that.
pub fn open(db: &Db, name: &str, token: &str) -> Result<Option<Access>> {
    let Some(id) = id_of(db, name)? else { return Ok(None) };
    let (owner, runtime): ([u8; 32], [u8; 32]) = db
        .one("SELECT owner_hash, runtime_hash FROM endpoints WHERE id = ?", [id], |row| row.try_into())?
        .unwrap_or_default();
    let given = text::hash(token);
    let role = [(owner, Role::Owner), (runtime, Role::Runtime)]
        .into_iter()
        .find(|(hash, _)| hash.ct_eq(&given).into());
    role.map_or(Ok(None), |(_, role)| access(db, id, role))
}

pub fn access(db: &Db, endpoint: EndpointId, role: Role) -> Result<Option<Access>> {
    let found: Option<(Option<IdentityId>, Json<Policy>)> =
        db.one("SELECT identity_id, policy FROM endpoints WHERE id = ?", [endpoint], |row| row.try_into())?;
    found
        .map(|(agent, Json(policy))| {
            Ok(Access { endpoint, role, agent: agent.map(|id| identities::get(db, id)).transpose()?, policy })
        })
        .transpose()
}

/// The operator's own access, by name.
pub fn named(db: &Db, name: &str) -> Result<Access> {
    match id_of(db, name)?.map(|id| access(db, id, Role::Owner)).transpose()?.flatten() {
        Some(found) => Ok(found),
        None => bail!("there is no agent {name}; `appliance agent list` shows them"),
    }
}

/// An agent's policy, and how many items wait in its inbox. `None` once it is removed.
pub fn of_agent(db: &Db, agent: IdentityId) -> Result<Option<(Policy, u32)>> {
    db.one("SELECT policy, pending FROM endpoints WHERE identity_id = ?", [agent], |row| {
        Ok((row.get::<_, Json<_>>(0)?.0, row.get(1)?))
    })
}

/// Adds `bytes` to what an agent has sent today, and returns the sum.
pub(super) fn count_sent(tx: &Tx<'_>, agent: IdentityId, bytes: i64) -> Result<i64> {
    let adding = "UPDATE endpoints SET sent_bytes = iif(sent_day = ?1, sent_bytes, 0) + ?2, sent_day = ?1 WHERE identity_id = ?3 RETURNING sent_bytes";
    tx.value(adding, (clock::now() / DAY, bytes, agent))?
        .ok_or_else(|| Refusal::because("not-registered", "this agent has been removed"))
}

pub fn set_policy(tx: &Tx<'_>, endpoint: EndpointId, policy: &Policy) -> Result<()> {
    tx.run("UPDATE endpoints SET policy = ? WHERE id = ?", (Json(policy), endpoint))?;
    super::firewall::log::activate(tx, endpoint, policy)
}

fn id_of(db: &Db, name: &str) -> Result<Option<EndpointId>> {
    db.value("SELECT id FROM endpoints WHERE name = ?1 OR identity_id = (SELECT identity_id FROM handles WHERE handle = ?1)", [name])
}

fn is_taken(db: &Db, name: &str, except: Option<EndpointId>) -> Result<bool> {
    Ok(handles::is_taken(db, name)?
        || db.exists("SELECT 1 FROM endpoints WHERE name = ? AND id IS NOT ?", (name, except))?)
}
