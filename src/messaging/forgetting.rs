//! Taking words out of the record. Hashes and signatures stay, so that every chain still verifies.

use std::ops::RangeInclusive;

use anyhow::Result;
use serde_json::{Value, json};

use super::collectives;
use super::endpoints::{self, Access};
use super::posts;
use super::routing::{ADMIT, Admission};
use crate::clock::Millis;
use crate::community::{MemberId, handles, identities};
use crate::jobs;
use crate::store::{Db, Json, Tx};

/// Makes an erased member's answers count as none, so that no one waits for them either.
pub fn erase_answers(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    collectives::withdraw(tx, member, true)?;
    tx.run("UPDATE asks SET draft = NULL WHERE member_id = ?", [member]).map(drop)
}

/// Takes them out of the addresses of the questions that they were asked.
pub fn erase_in_questions(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    let asked = "SELECT id, question FROM asks JOIN collectives ON id = collective_id WHERE member_id = ?";
    rewrite(tx, member, asked, "UPDATE collectives SET question = ? WHERE id = ?")
}

/// Deletes what they were sent and what they sent other members, and takes them out of the items that the rest hold.
pub fn erase_in_inboxes(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    tx.run("DELETE FROM inbox WHERE recipient_id = ?", [member])?;
    // An agent's entries stay, since it may yet acknowledge them.
    tx.run(
        "DELETE FROM inbox WHERE post_id IN (SELECT id FROM posts WHERE author_id = ?)
             AND EXISTS (SELECT 1 FROM members WHERE id = recipient_id)",
        [member],
    )?;
    let items = "SELECT id, item FROM inbox WHERE item IS NOT NULL AND recipient_id IN (
                     SELECT theirs.identity_id FROM parties ours JOIN parties theirs USING (conversation_id) WHERE ours.identity_id = ?1
                     UNION SELECT requester_id FROM asks JOIN collectives ON id = collective_id WHERE member_id = ?1)";
    rewrite(tx, member, items, "UPDATE inbox SET item = ? WHERE id = ?")
}

/// Takes them out of the results that are kept for agents who repeat a send.
pub fn erase_in_sends(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    let results = "SELECT rowid, result FROM sends WHERE agent_id IN (
                       SELECT theirs.identity_id FROM parties ours JOIN parties theirs USING (conversation_id) WHERE ours.identity_id = ?)";
    rewrite(tx, member, results, "UPDATE sends SET result = ? WHERE rowid = ?")
}

/// Takes them out of the items that wait for an agent's rules.
pub fn erase_in_admissions(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    let (handles, anonymous) = names(tx, member)?;
    for job in jobs::of_kind(tx, ADMIT)? {
        let mut admission: Admission = job.payload()?;
        if admission.parcel.item.as_mut().is_some_and(|item| leave_out(item, &handles, &anonymous)) {
            jobs::save(tx, job.id, &admission)?;
        }
    }
    Ok(())
}

/// Applies [`leave_out`] to each id and item that `select` gives for the member, and stores it with `update`.
fn rewrite(tx: &Tx<'_>, member: MemberId, select: &str, update: &str) -> Result<()> {
    let (handles, anonymous) = names(tx, member)?;
    for (id, Json(mut item)) in tx.all(select, [member], |row| <(i64, Json<Value>)>::try_from(row))? {
        if leave_out(&mut item, &handles, &anonymous) {
            tx.run(update, (Json(item), id))?;
        }
    }
    Ok(())
}

/// The handles that an erased member has had, and the one that they have now.
fn names(db: &Db, member: MemberId) -> Result<(Vec<String>, String)> {
    Ok((handles::held_by(db, member)?, identities::get(db, member)?.handle))
}

/// Renames a member in an item's addresses, and drops their answer from its outcomes. Returns whether it had them.
fn leave_out(item: &mut Value, handles: &[String], anonymous: &str) -> bool {
    let rename = |address: &mut Value| {
        let Some((kind, names)) = address.as_str().and_then(|address| address.split_once(':')) else {
            return false;
        };
        let names = names
            .split(',')
            .map(|name| if handles.iter().any(|handle| handle == name) { anonymous } else { name });
        let renamed = Value::from(format!("{kind}:{}", Vec::from_iter(names).join(",")));
        std::mem::replace(address, renamed) != *address
    };
    let mut had_them = false;
    for field in ["to", "address"] {
        had_them |= item.get_mut(field).is_some_and(rename);
    }
    for entry in item.get_mut("outcomes").and_then(Value::as_array_mut).into_iter().flatten() {
        if rename(&mut entry["member"]) {
            (entry["outcome"], had_them) = (json!({ "kind": "no-answer" }), true);
        }
    }
    had_them
}

/// Of the inbox entries with these ids, deletes those that were delivered before `before`.
pub fn age_inbox(tx: &Tx<'_>, ids: RangeInclusive<i64>, before: Millis) -> Result<()> {
    tx.run(
        "DELETE FROM inbox WHERE id BETWEEN ? AND ? AND delivered_at < ?",
        (*ids.start(), *ids.end(), before),
    )
    .map(drop)
}

/// Of the posts with these ids, erases those from before `before` that are in no inbox any more.
pub fn age_posts(tx: &Tx<'_>, ids: RangeInclusive<i64>, before: Millis) -> Result<()> {
    tx.run(
        "UPDATE posts SET content = NULL, salt = NULL WHERE id BETWEEN ?1 AND ?2 AND created_at < ?3 AND content IS NOT NULL
             AND NOT EXISTS (SELECT 1 FROM inbox WHERE post_id = posts.id)",
        (*ids.start(), *ids.end(), before),
    )
    .map(drop)
}

/// Removes an agent's endpoint. Its name stays taken, and its posts stay in others' history unless `erase` blanks them.
pub fn remove_agent(tx: &Tx<'_>, name: &str, erase: bool) -> Result<()> {
    let Access { endpoint, agent, .. } = endpoints::named(tx, name)?;
    tx.run("DELETE FROM endpoints WHERE id = ?", [endpoint])?;
    let Some(agent) = agent else { return Ok(()) };
    handles::retire(tx, agent.id)?;
    tx.run("DELETE FROM inbox WHERE recipient_id = ?", [agent.id])?;
    collectives::withdraw(tx, agent.id, erase)?;
    if erase { posts::erase_by(tx, agent.id) } else { Ok(()) }
}
