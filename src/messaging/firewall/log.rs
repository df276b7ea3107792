//! A firewall's decisions and its changes of policy. No message text is kept here.

use anyhow::Result;
use serde_json::{Value, json};

use super::check::{Cause, Check};
use super::policy::{Mode, Policy};
use crate::clock::{self, Millis};
use crate::ids::{EndpointId, IdentityId};
use crate::store::{Db, Json, Tx};

const SHOWN: u32 = 100;
const KEPT: u32 = 1000;

/// A plain pass by rules that need no model is not worth a row.
pub fn record(tx: &Tx<'_>, agent: IdentityId, check: &Check) -> Result<()> {
    let worst = check.worst();
    if worst.is_none() && !check.is_judged {
        return Ok(());
    }
    let Some(endpoint) = tx.value("SELECT id FROM endpoints WHERE identity_id = ?", [agent])? else {
        return Ok(());
    };
    let outcome = match worst.map(|finding| finding.cause) {
        None => "allow",
        Some(Cause::Prohibited) => "block",
        Some(Cause::NormViolation) => "revise",
        Some(Cause::CheckUnavailable | Cause::UnresolvedEvidence) => "hold",
    };
    let judged: Vec<&str> =
        check.policy.rules().filter(|_| check.is_judged).map(|rule| rule.id.as_str()).collect();
    let decision = json!({
        "checkId": check.id,
        "time": clock::now(),
        "direction": check.direction,
        "peerAgentId": check.subject.peer.as_ref().map(|peer| &peer.uid),
        "outcome": outcome,
        "disposition": if worst.is_none() { "passed" } else if check.policy.mode == Mode::Guidance { "advised" } else { "stopped" },
        "cause": worst.map(|finding| finding.cause),
        "decidedBy": worst.map(|finding| &finding.rule),
        "checkedRuleIds": judged,
        "activeRevision": check.policy.revision(),
    });
    add(tx, endpoint, "decisions", &decision)
}

pub(crate) fn activate(tx: &Tx<'_>, endpoint: EndpointId, policy: &Policy) -> Result<()> {
    add(tx, endpoint, "activations", &json!({ "time": clock::now(), "activeRevision": policy.revision() }))
}

/// The newest of each kind, oldest first.
pub fn since(db: &Db, endpoint: EndpointId, since: Millis) -> Result<Value> {
    let newest = |kind: &str| {
        let query = "SELECT entry FROM firewall_log WHERE endpoint_id = ? AND kind = ? AND entry ->> 'time' >= ? ORDER BY id DESC LIMIT ?";
        db.all(query, (endpoint, kind, since, SHOWN), |row| row.get::<_, Json<Value>>(0))
            .map(|rows| rows.into_iter().rev().map(|row| row.0).collect::<Vec<_>>())
    };
    Ok(json!({ "decisions": newest("decisions")?, "activations": newest("activations")? }))
}

fn add(tx: &Tx<'_>, endpoint: EndpointId, kind: &str, entry: &Value) -> Result<()> {
    tx.run(
        "INSERT INTO firewall_log (endpoint_id, kind, entry) VALUES (?, ?, ?)",
        (endpoint, kind, Json(entry)),
    )?;
    tx.run(
        "DELETE FROM firewall_log WHERE id = (SELECT id FROM firewall_log WHERE endpoint_id = ? AND kind = ? ORDER BY id DESC LIMIT 1 OFFSET ?)",
        (endpoint, kind, KEPT),
    )
    .map(drop)
}
