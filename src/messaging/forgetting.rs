//! Taking words out of the record. Hashes and signatures stay, so that every chain still verifies.

use std::ops::RangeInclusive;

use anyhow::Result;
use serde_json::{Value, json};

use super::delivery::{ADMIT, Admission};
use super::{collectives, posts};
use crate::clock::Millis;
use crate::community::MemberId;
use crate::jobs;
use crate::store::{Db, Json, Tx};

/// Erases what a member wrote, what they were sent, and their answers in the results that others
/// hold. They were known by `handles`, and are now `anonymous`.
pub fn erase(tx: &Tx<'_>, member: MemberId, handles: &[String], anonymous: &str) -> Result<()> {
    collectives::withdraw(tx, member, true)?;
    tx.run("UPDATE asks SET draft = NULL WHERE member_id = ?", [member])?;
    tx.run("DELETE FROM inbox WHERE recipient_id = ?", [member])?;
    // An agent's entries stay, since it may yet acknowledge them.
    tx.run(
        "DELETE FROM inbox WHERE post_id IN (SELECT id FROM posts WHERE author_id = ?)
             AND EXISTS (SELECT 1 FROM members WHERE id = recipient_id)",
        [member],
    )?;
    posts::erase_by(tx, member)?;

    let without_them = |Json(mut item): Json<Value>| {
        leave_out(&mut item, handles, anonymous);
        Json(item)
    };
    for handle in handles {
        let items = "SELECT id, item FROM inbox WHERE instr(item, ?2) AND recipient_id IN (
                         SELECT theirs.identity_id FROM parties ours JOIN parties theirs USING (conversation_id) WHERE ours.identity_id = ?1
                         UNION SELECT requester_id FROM asks JOIN collectives ON id = collective_id WHERE member_id = ?1)";
        for (id, item) in tx.all(items, (member, handle), |row| Ok((row.get::<_, i64>(0)?, row.get(1)?)))? {
            tx.run("UPDATE inbox SET item = ? WHERE id = ?", (without_them(item), id))?;
        }
        let questions = "SELECT id, question FROM collectives WHERE instr(question, ?)";
        for (id, question) in tx.all(questions, [handle], |row| Ok((row.get::<_, i64>(0)?, row.get(1)?)))? {
            tx.run("UPDATE collectives SET question = ? WHERE id = ?", (without_them(question), id))?;
        }
        for (job, _) in jobs::containing(tx, handle)?.iter().filter(|(job, _)| job.kind == ADMIT) {
            let mut admission: Admission = job.payload()?;
            admission.parcel.item.iter_mut().for_each(|item| leave_out(item, handles, anonymous));
            jobs::save(tx, job.id, &admission)?;
        }
    }
    Ok(())
}

/// Renames a member in an item's addresses, and drops their answer from its outcomes.
fn leave_out(item: &mut Value, handles: &[String], anonymous: &str) {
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
    item.get_mut("to").map(rename);
    for entry in item.get_mut("outcomes").and_then(Value::as_array_mut).into_iter().flatten() {
        if rename(&mut entry["member"]) {
            entry["outcome"] = json!({ "kind": "no-answer" });
        }
    }
}

/// The highest id of an inbox entry or a post.
pub fn last_id(db: &Db) -> Result<i64> {
    Ok(db
        .value(
            "SELECT max(coalesce((SELECT max(id) FROM inbox), 0), coalesce((SELECT max(id) FROM posts), 0))",
            [],
        )?
        .unwrap_or(0))
}

/// Of the posts and inbox entries with these ids, erases those from before `before` that everyone has received.
pub fn age(tx: &Tx<'_>, ids: RangeInclusive<i64>, before: Millis) -> Result<()> {
    let bounds = [*ids.start(), *ids.end(), before];
    tx.run(
        "DELETE FROM inbox WHERE id BETWEEN ?1 AND ?2 AND +post_id IS NULL AND delivered_at < ?3",
        bounds,
    )?;
    tx.run("DELETE FROM inbox WHERE post_id BETWEEN ?1 AND ?2 AND delivered_at < ?3", bounds)?;
    tx.run(
        "UPDATE posts SET content = NULL, salt = NULL WHERE id BETWEEN ?1 AND ?2 AND created_at < ?3 AND content IS NOT NULL
             AND NOT EXISTS (SELECT 1 FROM inbox WHERE post_id = posts.id)",
        bounds,
    )
    .map(drop)
}
