//! Each agent's firewall: its policy, what a check finds, and what follows for the message.

mod check;
pub mod log;
mod policy;

use anyhow::Result;
use serde_json::{Value, json};

use super::asks;
use super::mailbox::{self, Parcel};
use crate::community::identities::{self, Identity};
use crate::ids::IdentityId;
use crate::store::{Db, Tx};
use crate::text::json_as_lines;

pub use check::{Check, Direction, Subject, Verdict};
pub use policy::{Policy, Rule, RuleKind, Update};

/// Applies to a parcel those of `agent`'s incoming rules that need no model.
pub fn check_incoming(db: &Db, policy: &Policy, agent: &Identity, parcel: &Parcel) -> Result<Vec<Check>> {
    Ok(subjects(db, agent, parcel)?
        .into_iter()
        .map(|subject| policy.check(Direction::Incoming, subject))
        .collect())
}

/// The texts in a parcel, each of which is checked alone. A result has one for each answer, and
/// one for its question unless `agent` asked it.
fn subjects(db: &Db, agent: &Identity, parcel: &Parcel) -> Result<Vec<Subject>> {
    let item = match (&parcel.item, parcel.post) {
        (None, Some(post)) => &mailbox::multicast(db, agent, post)?,
        (item, _) => item.as_ref().unwrap_or(&Value::Null),
    };
    let subject = |id: &Value, sender: &Value, text: String, place: String| {
        let sender = sender.as_str().unwrap_or_default().to_owned();
        let peer = identities::by_handle(db, sender.trim_start_matches("agent:"))?;
        anyhow::Ok(Subject {
            id: id.as_str().unwrap_or_default().into(),
            sender,
            recipients: vec![agent.address()],
            text,
            peer,
            place,
        })
    };
    let words = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    match item["kind"].as_str() {
        Some("multicast") => {
            let message = &item["message"];
            let text = words(&message["content"][0]["text"]);
            Ok(vec![subject(&message["postId"], &message["sender"], text, String::new())?])
        }
        Some("collectiveRequest") => {
            let text = format!("{}\n{}", words(&item["question"]), json_as_lines(&item["requestedSchema"]));
            Ok(vec![subject(&item["postId"], &item["from"], text, String::new())?])
        }
        Some("collectiveResult") => {
            let asker: Option<String> = db.value("SELECT 'agent:' || handle FROM posts JOIN identities ON identities.id = author_id WHERE posts.id = ?", [parcel.post])?;
            let question = asker.filter(|asker| *asker != agent.address()).map(|asker| {
                subject(&item["id"], &asker.into(), words(&item["question"]), "/question".into())
            });
            let entries = item["outcomes"].as_array().into_iter().flatten().enumerate();
            let answered = entries.filter(|(_, entry)| {
                entry["outcome"]["kind"] == "answered" && entry["member"] != agent.address()
            });
            let answers = answered.map(|(at, entry)| {
                subject(
                    &item["id"],
                    &entry["member"],
                    json_as_lines(&entry["outcome"]["content"]),
                    format!("/outcomes/{at}/outcome"),
                )
            });
            question.into_iter().chain(answers).collect()
        }
        _ => Ok(Vec::new()),
    }
}

/// Files what the checks let through. What they stop stays in history, and holds up nothing behind it.
pub fn admit(tx: &Tx<'_>, agent: IdentityId, mut parcel: Parcel, checks: &[Check]) -> Result<()> {
    checks.iter().try_for_each(|check| log::record(tx, agent, check))?;
    if let Some(collective) = parcel.collective
        && asks::ask(tx, collective, agent)?.is_none_or(|ask| ask.is_over)
    {
        return Ok(());
    }
    let mut guidance = Value::Null;
    for check in checks {
        let place = check.subject.place.as_str();
        match (check.refusal(), check.guidance()) {
            (Some(_), _) if place.is_empty() => return Ok(()),
            (Some(reason), _) => {
                if let Some(part) = parcel.item.as_mut().and_then(|item| item.pointer_mut(place)) {
                    *part = json!({ "kind": "withheld", "checkId": check.id, "reason": reason });
                }
            }
            (None, Some(advice)) if place.is_empty() => guidance = advice,
            (None, Some(mut advice)) => {
                let mut answers = guidance["answers"].as_array().cloned().unwrap_or_default();
                if place == "/question" {
                    guidance["question"] = advice;
                } else {
                    advice["member"] = check.subject.sender.as_str().into();
                    answers.push(advice);
                }
                guidance["answers"] = answers.into();
            }
            (None, None) => {}
        }
    }
    mailbox::file(tx, agent, &parcel, Some(&guidance).filter(|guidance| !guidance.is_null())).map(drop)
}
