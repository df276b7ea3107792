//! What a turn's tools have already done, so that running the turn again does none of it twice.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::grounding::ledger::Entry;
use crate::ids::MemberId;
use crate::jobs::JobId;
use crate::store::{Db, Json, Tx};

const GONE: &str = "they have left the community";

/// Commits an effect together with its result. A repeat of the call only gets that result.
pub fn once(
    tx: &Tx<'_>,
    turn: JobId,
    call: &impl Serialize,
    act: impl FnOnce() -> Result<Value>,
) -> Result<Value> {
    match begin(tx, turn, call, &Value::Null)? {
        Some(recorded) => Ok(recorded),
        None => act().and_then(|result| finish(tx, turn, call, &result).map(|()| result)),
    }
}

/// The call's recorded result. If there is none, `provisional` stands as that until [`finish`].
pub fn begin(tx: &Tx<'_>, turn: JobId, call: &impl Serialize, provisional: &Value) -> Result<Option<Value>> {
    if let Some(recorded) = recorded(tx, turn, call)? {
        return Ok(Some(recorded));
    }
    tx.run(
        "INSERT INTO tool_results (job_id, call, result) VALUES (?, ?, ?)",
        (turn, Json(call), Json(provisional)),
    )?;
    Ok(None)
}

pub fn recorded(db: &Db, turn: JobId, call: &impl Serialize) -> Result<Option<Value>> {
    Ok(db
        .value("SELECT result FROM tool_results WHERE job_id = ? AND call = ?", (turn, Json(call)))?
        .map(|Json(result)| result))
}

pub fn finish(tx: &Tx<'_>, turn: JobId, call: &impl Serialize, result: &Value) -> Result<()> {
    tx.run(
        "UPDATE tool_results SET result = ? WHERE job_id = ? AND call = ?",
        (Json(result), turn, Json(call)),
    )?;
    Ok(())
}

/// Keeps the result of a call that came over MCP, for the check of the turn's reply.
pub fn note(tx: &Tx<'_>, turn: JobId, entry: &Entry, arguments: &str) -> Result<()> {
    let call = serde_json::json!({ "noted": [entry.tool, arguments] });
    tx.run(
        "INSERT OR REPLACE INTO tool_results (job_id, call, result) VALUES (?, ?, ?)",
        (turn, Json(call), Json(entry)),
    )
    .map(drop)
}

/// What [`note`] has kept, oldest first.
pub fn noted(db: &Db, turn: JobId) -> Result<Vec<Entry>> {
    db.all(
        "SELECT result FROM tool_results WHERE job_id = ? AND call -> '$.noted' IS NOT NULL AND result -> 'tool' IS NOT NULL ORDER BY rowid",
        [turn],
        |row| row.get(0).map(|Json(entry)| entry),
    )
}

/// Blanks the results in others' turns that are about an erased member. What those calls did stays done.
pub fn erase(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.run(
        "UPDATE tool_results SET result = json_object('error', ?2)
         WHERE EXISTS (SELECT 1 FROM json_tree(result) WHERE atom = ?1 AND (fullkey GLOB '*about_id*' OR path = '$.about'))",
        (member, GONE),
    )
    .map(drop)
}

/// Whether a turn's present run has had a result that [`erase`] has since blanked. A remote run's results pass only through here.
pub fn has_recalled(db: &Db, turn: JobId) -> Result<bool> {
    db.exists(
        "SELECT 1 FROM tool_results WHERE job_id = ? AND NOT inherited AND result ->> 'error' = ?",
        (turn, GONE),
    )
}

pub fn any(db: &Db, turn: JobId) -> Result<bool> {
    db.exists("SELECT 1 FROM tool_results WHERE job_id = ?", [turn])
}

/// Marks the effects so far as those of a run that is over.
pub fn hand_down(tx: &Tx<'_>, turn: JobId) -> Result<()> {
    tx.run("UPDATE tool_results SET inherited = 1 WHERE job_id = ?", [turn])?;
    Ok(())
}

/// The result of an earlier run's message to `handle`. A failed harnessd run leaves no history,
/// so its successor writes the same message again, in other words.
pub fn inherited_relay(db: &Db, turn: JobId, handle: &str) -> Result<Option<Value>> {
    let found = db.value(
        "SELECT result FROM tool_results WHERE job_id = ? AND inherited AND result ->> '$.to.handle' = ?",
        (turn, handle),
    )?;
    Ok(found.map(|Json(result)| result))
}
