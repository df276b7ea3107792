//! Putting a collective's question to a person: one field at a time, as buttons or as something to reply to.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::collectives::{self, Ask, Op};
use super::form::{Field, Form, Kind};
use super::posts;
use super::replies::Target;
use crate::community::outbox::{Choice, Outgoing, Route, Step};
use crate::community::{MemberId, identities};
use crate::store::{Db, Json, Tx};
use crate::{clock, text};

pub const PREFIX: &str = "ask:";
const LABEL_CHARS: usize = 60;
const TITLE_CHARS: usize = 200;
const DESCRIPTION_CHARS: usize = 1000;

/// How far a person has come. Nothing reaches the agent until the last field.
#[derive(Default, Deserialize, Serialize)]
struct Draft {
    field: usize,
    answers: Map<String, Value>,
    /// The choices ticked so far in a field that takes several.
    ticked: Vec<usize>,
}

/// The message that asks for the next field. `None` if the question is no longer open.
pub fn prompt(db: &Db, member: MemberId, collective: i64, route: &Route) -> Result<Option<Outgoing>> {
    let Some((ask, form, draft)) = open(db, member, collective)? else { return Ok(None) };
    let field = form.fields.get(draft.field);
    let button = |label: String, action: &str| Choice {
        label,
        value: format!("{PREFIX}{collective}:{}:{action}", draft.field),
    };
    let named = |name: &str, action: &str| route.say(name, ()).map(|label| button(label, action));

    let mut choices = match field.map(|field| &field.kind) {
        None => vec![named("button_yes", "done")?],
        Some(Kind::Boolean) => vec![named("button_yes", "0")?, named("button_no", "1")?],
        Some(Kind::One(options) | Kind::Several { choices: options, .. }) => {
            let label = |title: &str| {
                Some(text::one_line(title, LABEL_CHARS))
                    .filter(|label| !label.is_empty())
                    .unwrap_or_else(|| "…".into())
            };
            options
                .iter()
                .enumerate()
                .map(|(index, option)| button(label(&option.title), &index.to_string()))
                .collect()
        }
        Some(_) => Vec::new(),
    };
    let (is_typed, takes_several) =
        (choices.is_empty(), matches!(field, Some(Field { kind: Kind::Several { .. }, .. })));
    let extras = [
        (takes_several, "button_done", "done"),
        (field.is_some_and(|field| !field.is_required), "button_skip", "skip"),
        (true, "button_decline", "decline"),
    ];
    for (_, name, action) in extras.into_iter().filter(|(applies, ..)| *applies) {
        choices.push(named(name, action)?);
    }

    let others: Vec<String> =
        posts::others(db, ask.conversation, member)?.into_iter().map(|other| other.handle).collect();
    let values = json!({
        "handle": identities::get(db, ask.requester)?.handle,
        "question": (draft.field == 0).then_some(&ask.question.question),
        "others": (ask.question.op == Op::AllGather).then(|| others.join(", ")),
        "deadline": clock::date_time(ask.question.deadline_at),
        "title": field.map(|field| text::one_line(&field.title, TITLE_CHARS)),
        "has_own_title": field.is_some_and(|field| field.title != field.name),
        "description": field.and_then(|field| Some(text::clip(field.description.as_ref()?, DESCRIPTION_CHARS))),
        "number": draft.field + 1,
        "of": form.fields.len(),
        "expected": field.map(|field| field.kind.expectation()),
        "is_typed": is_typed,
        "takes_several": takes_several,
    });
    let reply_target = Some(json!(Target::Field { collective, field: draft.field }));
    Ok(Some(Outgoing { choices, reply_target, ..route.message(route.say("ask_field", values)?) }))
}

/// Takes a tap, of which `choice` is the part after [`PREFIX`].
pub fn tap(tx: &Tx<'_>, member: MemberId, route: &Route, choice: &str) -> Result<Step> {
    let [collective, field, action] =
        <[&str; 3]>::try_from(Vec::from_iter(choice.split(':'))).unwrap_or_default();
    let (collective, field) = (collective.parse().unwrap_or(0), field.parse().unwrap_or(usize::MAX));
    let Some((ask, form, mut draft)) =
        open(tx, member, collective)?.filter(|(.., draft)| draft.field == field)
    else {
        return closed(route);
    };
    let field = form.fields.get(field);
    let value = match (action, field.map(|field| &field.kind), action.parse::<usize>()) {
        ("decline", ..) => return finish(tx, member, route, &ask, None),
        ("skip", ..) if field.is_some_and(|field| !field.is_required) => None,
        ("done", None, _) => None,
        ("done", Some(Kind::Several { choices, .. }), _) => {
            Some(draft.ticked.iter().map(|index| choices[*index].value.as_str()).collect())
        }
        (_, Some(Kind::Boolean), Ok(index @ 0..2)) => Some((index == 0).into()),
        (_, Some(Kind::One(choices)), Ok(index)) if index < choices.len() => {
            Some(choices[index].value.as_str().into())
        }
        (_, Some(Kind::Several { choices, .. }), Ok(index)) if index < choices.len() => {
            match draft.ticked.binary_search(&index) {
                Ok(at) => _ = draft.ticked.remove(at),
                Err(at) => draft.ticked.insert(at, index),
            }
            save(tx, member, collective, &draft)?;
            let titles: Vec<&str> = draft.ticked.iter().map(|index| choices[*index].title.as_str()).collect();
            return route
                .say("ask_ticked", json!({ "titles": text::one_line(&titles.join(", "), 150) }))
                .map(Step::Remark);
        }
        _ => return closed(route),
    };
    advance(tx, member, route, (ask, &form, draft), value)
}

/// Takes what a person typed in reply to the message for `field`.
pub fn typed(
    tx: &Tx<'_>,
    member: MemberId,
    route: &Route,
    collective: i64,
    field: usize,
    words: &str,
) -> Result<Step> {
    let Some((ask, form, draft)) = open(tx, member, collective)?.filter(|(.., draft)| draft.field == field)
    else {
        return closed(route);
    };
    let words = words.trim();
    let value = match form.fields.get(field).map(|field| &field.kind) {
        Some(Kind::Text { .. }) => words.into(),
        // Only plain digits: "1,500" means different numbers in different places.
        Some(Kind::Number { .. }) => {
            serde_json::from_str::<serde_json::Number>(words).map_or(Value::Null, Value::Number)
        }
        _ => return route.remark("ask_use_buttons"),
    };
    advance(tx, member, route, (ask, &form, draft), Some(value))
}

fn advance(
    tx: &Tx<'_>,
    member: MemberId,
    route: &Route,
    (ask, form, mut draft): (Ask, &Form, Draft),
    value: Option<Value>,
) -> Result<Step> {
    if let (Some(field), Some(value)) = (form.fields.get(draft.field), value) {
        if !field.kind.accepts(&value) {
            return Ok(Step::Remark(
                route.say("ask_invalid", json!({ "expected": field.kind.expectation() }))?,
            ));
        }
        draft.answers.insert(field.name.clone(), value);
    }
    (draft.field, draft.ticked) = (draft.field + 1, Vec::new());
    if draft.field >= form.fields.len() {
        return finish(tx, member, route, &ask, Some(draft.answers));
    }
    save(tx, member, ask.collective, &draft)?;
    prompt(tx, member, ask.collective, route)?.map_or(Ok(()), |next| next.send(tx))?;
    Ok(Step::Taken)
}

fn finish(
    tx: &Tx<'_>,
    member: MemberId,
    route: &Route,
    ask: &Ask,
    answer: collectives::Answer,
) -> Result<Step> {
    let handle = identities::get(tx, ask.requester)?.handle;
    let fields = ask.form()?.fields;
    let summary = answer.as_ref().map(|content| describe(&fields, content));
    route
        .message(route.say(
            "ask_finished",
            json!({ "handle": handle, "is_answered": answer.is_some(), "summary": summary }),
        )?)
        .send(tx)?;
    collectives::record(tx, &identities::get(tx, member)?, ask, &answer)?;
    Ok(Step::Taken)
}

/// A result's outcomes, a line each, for a person to read.
pub fn describe_result(item: &Value) -> String {
    let fields = Form::parse(&item["requestedSchema"]).map(|form| form.fields).unwrap_or_default();
    let line = |entry: &Value| {
        let outcome = match entry["outcome"]["content"].as_object() {
            Some(content) => describe(&fields, content),
            None => entry["outcome"]["kind"].as_str().unwrap_or_default().replace('-', " "),
        };
        format!("\n{}: {outcome}", entry["member"].as_str().unwrap_or_default().trim_start_matches("agent:"))
    };
    let lines: String = item["outcomes"].as_array().into_iter().flatten().map(line).collect();
    format!("{}\n{lines}", item["question"].as_str().unwrap_or_default())
}

/// An answer in the words that were on its buttons. The values behind them are the asker's, and unseen.
fn describe(fields: &[Field], content: &Map<String, Value>) -> String {
    let part = |field: &Field| {
        let words = match (&field.kind, content.get(&field.name)?) {
            (Kind::One(choices) | Kind::Several { choices, .. }, value) => {
                let picked = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                let chosen =
                    choices.iter().filter(|choice| picked.iter().any(|value| *value == choice.value));
                chosen.map(|choice| text::one_line(&choice.title, LABEL_CHARS)).collect::<Vec<_>>().join(", ")
            }
            (_, Value::String(words)) => words.clone(),
            (_, Value::Bool(is_yes)) => if *is_yes { "yes" } else { "no" }.into(),
            (_, other) => other.to_string(),
        };
        Some(if fields.len() == 1 {
            words
        } else {
            format!("{} {words}", text::one_line(&field.title, TITLE_CHARS))
        })
    };
    text::one_line(&fields.iter().filter_map(part).collect::<Vec<_>>().join("; "), 300)
}

fn open(db: &Db, member: MemberId, collective: i64) -> Result<Option<(Ask, Form, Draft)>> {
    let Some(ask) = collectives::ask(db, collective, member)?.filter(Ask::is_open) else { return Ok(None) };
    let draft: Option<Option<Json<Draft>>> =
        db.value("SELECT draft FROM asks WHERE collective_id = ? AND member_id = ?", [collective, member])?;
    let form = ask.form()?;
    Ok(Some((ask, form, draft.flatten().map(|draft| draft.0).unwrap_or_default())))
}

fn save(tx: &Tx<'_>, member: MemberId, collective: i64, draft: &Draft) -> Result<()> {
    tx.run(
        "UPDATE asks SET draft = ? WHERE collective_id = ? AND member_id = ?",
        (Json(draft), collective, member),
    )
    .map(drop)
}

fn closed(route: &Route) -> Result<Step> {
    route.remark("ask_closed")
}
