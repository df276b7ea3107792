//! `gather` and `all_gather`: one question to many, and one result. All of their state is stored.

use anyhow::Result;
use serde_json::{Value, json};

use super::asks::{Answer, Ask, Op, Question, ask};
use super::form::Form;
use super::mailbox::Parcel;
use super::posts::{self, Draft, Part, Post};
use super::{Refusal, address, routing};
use crate::clock::{self, DAY, Millis, SECOND};
use crate::community::blocks;
use crate::community::identities::{self, Identity};
use crate::config::Settings;
use crate::ids::{CollectiveId, IdentityId};
use crate::jobs;
use crate::store::{Json, Tx};

/// The job that closes a collective, at its deadline or its last answer.
pub const CLOSE: &str = "collective";
const DATA_KEY: &str = "org.social-harness/collective";
/// For as long after its deadline, a late answer is told why it is refused.
const KEPT_FOR: Millis = 30 * DAY;

pub struct Request<'a> {
    pub id: &'a str,
    pub op: Op,
    pub to: &'a str,
    pub text: &'a str,
    pub schema: &'a Value,
    pub seconds: u32,
}

pub fn start(
    tx: &Tx<'_>,
    settings: &Settings,
    requester: &Identity,
    Request { id, op, to, text, schema, seconds }: Request<'_>,
) -> Result<()> {
    let names = address::others(to, requester)?;
    if op == Op::AllGather && names.len() < 2 {
        return Err(Refusal::because(
            "membership-invalid",
            "an all_gather needs a group with two or more others",
        ));
    }
    let form = Form::parse(schema).map_err(|detail| {
        Refusal::of_collective(id, json!({ "kind": "schema-invalid", "detail": detail }))
    })?;

    let (mut members, mut unknown, mut full) = (Vec::new(), Vec::new(), Vec::new());
    for name in names {
        let Some(member) = routing::find_recipient(tx, requester, name, op == Op::AllGather, text)? else {
            unknown.push(json!({ "member": format!("agent:{name}"), "reason": "unknown-agent" }));
            continue;
        };
        let obstacle = routing::obstacle(tx, settings, requester, &member)?;
        full.extend(obstacle.iter().map(|detail| json!({ "member": member.address(), "reason": "certification-unavailable", "detail": detail })));
        members.push((member, obstacle.is_none()));
    }
    // A gather goes on without those who can take nothing now. An all_gather is one post to them all.
    if !unknown.is_empty() || full.len() == members.len() || (op == Op::AllGather && !full.is_empty()) {
        return Err(Refusal::of_collective(
            id,
            json!({ "kind": "members-unreachable", "members": if unknown.is_empty() { full } else { unknown } }),
        ));
    }

    let everyone: Vec<Identity> = members.iter().map(|(member, _)| member.clone()).collect();
    let deadline_at = clock::now() + Millis::from(seconds) * SECOND;
    let question = Question {
        id: id.into(),
        op,
        to: address::of(requester, &everyone),
        question: text.into(),
        requested_schema: form.schema,
        deadline_at,
    };
    let collective = tx.insert(
        "INSERT INTO collectives (requester_id, question, deadline_at) VALUES (?, ?, ?)",
        (requester.id, Json(&question), deadline_at),
    )?;
    let content = [
        posts::text(text),
        data(
            json!({ "kind": "operation", "id": id, "op": op, "requestedSchema": question.requested_schema, "deadlineAt": deadline_at }),
        ),
    ];
    let post_to = |others: &[Identity]| {
        posts::add(
            tx,
            Draft { author: requester, others, content: &content, answers: None, at: clock::now() },
        )
    };
    let shared = (op == Op::AllGather).then(|| post_to(&everyone)).transpose()?;

    for (member, can_take_it) in &members {
        let post = can_take_it
            .then(|| shared.clone().map_or_else(|| post_to(std::slice::from_ref(member)), Ok))
            .transpose()?;
        tx.run(
            "INSERT INTO asks (collective_id, member_id, conversation_id, outcome) VALUES (?, ?, ?, ?)",
            (
                collective,
                member.id,
                post.as_ref().map(|post| post.conversation),
                post.is_none().then(|| Json(json!({ "kind": "no-answer" }))),
            ),
        )?;
        let Some(post) = post else { continue };
        let mut item = json!(question);
        (item["kind"], item["postId"], item["from"]) =
            ("collectiveRequest".into(), post.uid.into(), requester.address().into());
        if op == Op::Gather {
            item["to"] = requester.address().into();
        }
        routing::deliver(
            tx,
            member,
            Parcel {
                post: Some(post.id),
                collective: Some(collective),
                item: member.is_agent.then_some(item),
            },
        )?;
    }
    jobs::schedule(tx, CLOSE, &collective.to_string(), deadline_at)
}

/// Answers the one open request in the conversation at `to`, or the one called `id`.
pub fn respond(
    tx: &Tx<'_>,
    member: &Identity,
    to: &str,
    id: Option<&str>,
    answer: &Answer,
) -> Result<(Post, String)> {
    let (others, conversation) = routing::conversation_at(tx, member, to)?;
    let candidates: Vec<CollectiveId> = tx.all(
        "SELECT collective_id FROM asks JOIN collectives ON id = collective_id
         WHERE member_id = ?1 AND conversation_id = ?2 AND (?3 IS NULL OR question ->> 'id' = ?3)
         ORDER BY outcome IS NULL AND NOT is_closed AND deadline_at > ?4 DESC, collective_id DESC LIMIT 2",
        (member.id, conversation, id, clock::now()),
        |row| row.get(0),
    )?;
    let asks = candidates
        .into_iter()
        .filter_map(|collective| ask(tx, collective, member.id).transpose())
        .collect::<Result<Vec<_>>>()?;
    let failure = match &asks[..] {
        [] => "request-none",
        [newest, ..] if newest.is_answered => "request-answered",
        [newest, ..] if newest.is_over => "request-expired",
        [_, another] if another.is_open() => "request-ambiguous",
        [only, ..] => return Ok((record(tx, member, only, answer)?, address::of(member, &others))),
    };
    let named = asks.first().filter(|_| failure != "request-ambiguous").map(|ask| ask.question.id.clone());
    Err(Refusal::of_collective(&named.unwrap_or_else(new_id), json!({ "kind": failure })))
}

/// Certifies `member`'s answer to an open ask. It goes into no inbox: the result carries it.
pub(super) fn record(tx: &Tx<'_>, member: &Identity, ask: &Ask, answer: &Answer) -> Result<Post> {
    let id = &ask.question.id;
    if let Some(content) = answer {
        let faults = ask.form()?.faults(content);
        if !faults.is_empty() {
            return Err(Refusal::of_collective(id, json!({ "kind": "answer-invalid", "fields": faults })));
        }
    }
    let (response, outcome) = match answer {
        Some(content) => (
            json!({ "action": "accept", "content": content }),
            json!({ "kind": "answered", "content": content }),
        ),
        None => (json!({ "action": "decline" }), json!({ "kind": "declined" })),
    };
    let (others, content) = (
        &posts::others(tx, ask.conversation, member.id)?,
        &[data(json!({ "kind": "response", "id": id, "response": response }))],
    );
    let post = posts::add(
        tx,
        Draft { author: member, others, content, answers: Some(ask.collective), at: clock::now() },
    )?;
    tx.run("UPDATE asks SET outcome = ?, record_hash = ?, draft = NULL WHERE collective_id = ? AND member_id = ?", (Json(outcome), &post.record_hash, ask.collective, member.id))?;
    close_if_settled(tx, ask.collective).map(|()| post)
}

fn close_if_settled(tx: &Tx<'_>, collective: CollectiveId) -> Result<()> {
    if tx.exists("SELECT 1 FROM asks WHERE collective_id = ? AND outcome IS NULL", [collective])? {
        return Ok(());
    }
    close(tx, collective)?;
    jobs::schedule(tx, CLOSE, &collective.to_string(), clock::now())
}

/// Delivers the result, unless that has been done.
pub fn close(tx: &Tx<'_>, collective: CollectiveId) -> Result<()> {
    let closing = "UPDATE collectives SET is_closed = 1 WHERE id = ? AND NOT is_closed RETURNING requester_id, question";
    let Some((requester, Json::<Question>(question))) =
        tx.one(closing, [collective], |row| row.try_into())?
    else {
        return Ok(());
    };
    // A person who has not had the question yet is spared it.
    tx.run(
        "DELETE FROM inbox WHERE collective_id = ?1 AND delivered_at IS NULL
             AND recipient_id IN (SELECT member_id FROM asks JOIN members ON members.id = member_id WHERE asks.collective_id = ?1)",
        [collective],
    )?;
    let requester = identities::get(tx, requester)?;
    let asked: Vec<(IdentityId, Option<Json<Value>>, Option<String>)> = tx.all(
        "SELECT member_id, outcome, record_hash FROM asks JOIN identities ON id = member_id WHERE collective_id = ? ORDER BY handle",
        [collective],
        |row| row.try_into(),
    )?;
    let members = asked.iter().map(|(id, ..)| identities::get(tx, *id)).collect::<Result<Vec<_>>>()?;
    let outcomes: Vec<Value> = members.iter().zip(&asked).map(|(member, (_, outcome, _))| {
        json!({ "member": member.address(), "outcome": outcome.as_ref().map_or_else(|| json!({ "kind": "no-answer" }), |outcome| outcome.0.clone()) })
    }).collect();
    let item = json!({
        "kind": "collectiveResult", "op": question.op, "id": question.id, "to": question.to, "question": question.question,
        "outcomes": outcomes,
        "closedAt": clock::now(),
        "closedBy": if asked.iter().all(|(_, outcome, _)| outcome.is_some()) { "settled" } else { "deadline" },
    });

    let mut parcel = Parcel { item: Some(item), ..Parcel::default() };
    if question.op == Op::AllGather {
        let counted: Vec<&String> = asked.iter().filter_map(|(.., hash)| hash.as_ref()).collect();
        let content = &[data(json!({ "kind": "close", "id": question.id, "answers": counted }))];
        parcel.post = Some(
            posts::add(
                tx,
                Draft { author: &requester, others: &members, content, answers: None, at: clock::now() },
            )?
            .id,
        );
        for member in &members {
            if routing::is_reachable(tx, &requester, member)? {
                let mut parcel = parcel.clone();
                if let Some(item) = parcel.item.as_mut().filter(|_| !member.is_agent) {
                    let mut heard = Vec::new();
                    for (other, outcome) in members.iter().zip(&outcomes) {
                        heard.extend((!blocks::has_blocked(tx, member.id, other.id)?).then_some(outcome));
                    }
                    (item["outcomes"], item["requestedSchema"]) =
                        (json!(heard), question.requested_schema.clone());
                }
                routing::deliver(tx, member, parcel)?;
            }
        }
    }
    routing::deliver(tx, &requester, parcel)
}

/// Takes an agent that is being removed out of what is open. What it asked closes now, and no one
/// waits for its answers. With `erase`, those that it has given no longer count.
pub(super) fn withdraw(tx: &Tx<'_>, agent: IdentityId, erase: bool) -> Result<()> {
    for asked in
        tx.all("SELECT id FROM collectives WHERE requester_id = ? AND NOT is_closed", [agent], |row| {
            row.get(0)
        })?
    {
        close(tx, asked)?;
    }
    tx.run("DELETE FROM collectives WHERE requester_id = ?", [agent])?;
    let silenced = "UPDATE asks SET outcome = ?, record_hash = NULL WHERE member_id = ? AND (outcome IS NULL OR ?) RETURNING collective_id";
    for collective in
        tx.all(silenced, (Json(json!({ "kind": "no-answer" })), agent, erase), |row| row.get(0))?
    {
        close_if_settled(tx, collective)?;
    }
    Ok(())
}

pub fn prune(tx: &Tx<'_>) -> Result<()> {
    tx.run("DELETE FROM collectives WHERE is_closed AND deadline_at < ?", [clock::now() - KEPT_FOR]).map(drop)
}

pub fn new_id() -> String {
    crate::ids::encode("col_", crate::ids::random::<32>())
}

fn data(value: Value) -> Part {
    Part::Data { value: json!({ DATA_KEY: value }) }
}
