//! Putting a collective's question to a person: one field at a time, as buttons or as something to reply to.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::asks::{self, Ask, Op};
use super::form::{Field, Form, Kind};
use super::posts;
use super::replies::Target;
use crate::community::{MemberId, directory, identities};
use crate::delivery::{Action, Choice, Message, Route, Text};
use crate::ids::CollectiveId;
use crate::lifecycle::mentions;
use crate::store::{Db, Json, Tx};
use crate::wording::Key;
use crate::{clock, text};

const LABEL_CHARS: usize = 60;
const TITLE_CHARS: usize = 200;
const DESCRIPTION_CHARS: usize = 1000;

/// How far a person has come. Nothing reaches the agent until the last field.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Draft {
    pub field: usize,
    pub answers: Map<String, Value>,
    /// The choices ticked so far in a field that takes several.
    pub ticked: Vec<usize>,
}

/// A tap under one field of a question.
#[derive(Deserialize, Serialize)]
pub struct Tap {
    pub(super) collective: CollectiveId,
    pub(super) field: usize,
    pub(super) pick: Pick,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Pick {
    /// The option at this position. For a yes or no, yes is the first.
    Option(usize),
    Done,
    Skip,
    Decline,
}

impl Action for Tap {
    const KIND: &str = "ask";
}

/// Asks a member anew each open question that they have been sent.
pub fn show_again(tx: &Tx<'_>, member: MemberId, route: &Route) -> Result<()> {
    let sent = "SELECT collective_id FROM inbox WHERE recipient_id = ? AND delivered_at IS NOT NULL AND collective_id IS NOT NULL";
    for collective in tx.all(sent, [member], |row| row.get(0))? {
        prompt(tx, member, collective)?.map_or(Ok(()), |message| route.send(tx, message))?;
    }
    Ok(())
}

/// The message that asks for the next field. `None` if the question is no longer open.
pub fn prompt(db: &Db, member: MemberId, collective: CollectiveId) -> Result<Option<Message>> {
    let Some((ask, form, draft)) = open(db, member, collective)? else { return Ok(None) };
    let field = form.fields.get(draft.field);
    let button = |label: Text, pick| Choice::new(label, &Tap { collective, field: draft.field, pick });
    let named = |key: Key, pick| button(key.into(), pick);

    let mut choices = match field.map(|field| &field.kind) {
        None => vec![named(Key::ButtonYes, Pick::Done)],
        Some(Kind::Boolean) => {
            vec![named(Key::ButtonYes, Pick::Option(0)), named(Key::ButtonNo, Pick::Option(1))]
        }
        Some(Kind::One(options) | Kind::Several { choices: options, .. }) => {
            let label = |title: &str| {
                Some(text::one_line(title, LABEL_CHARS))
                    .filter(|label| !label.is_empty())
                    .unwrap_or_else(|| "…".into())
            };
            options
                .iter()
                .enumerate()
                .map(|(index, option)| button(Text::Literal(label(&option.title)), Pick::Option(index)))
                .collect()
        }
        Some(_) => Vec::new(),
    };
    let (is_typed, takes_several) =
        (choices.is_empty(), matches!(field, Some(Field { kind: Kind::Several { .. }, .. })));
    let extras = [
        (takes_several, Key::ButtonDone, Pick::Done),
        (field.is_some_and(|field| !field.is_required), Key::ButtonSkip, Pick::Skip),
        (true, Key::ButtonDecline, Pick::Decline),
    ];
    for (_, key, pick) in extras.into_iter().filter(|(applies, ..)| *applies) {
        choices.push(named(key, pick));
    }

    let others = posts::others(db, ask.conversation, member)?.into_iter().map(|other| other.id);
    let people = directory::people(db, others)?;
    let others = Vec::from_iter(people.iter().map(|other| other.handle.as_str()));
    let values = json!({
        mentions::FIELD: Vec::from_iter(people.iter().map(|other| other.about)),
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
    let mut message = Message::new(Key::AskField, values).asking(choices);
    message.handling.matters_for = Some(ask.question.deadline_at - clock::now());
    Ok(Some(message.answered_to(&Target::Field { collective, field: draft.field })))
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
pub(super) fn describe(fields: &[Field], content: &Map<String, Value>) -> String {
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

pub(super) fn open(
    db: &Db,
    member: MemberId,
    collective: CollectiveId,
) -> Result<Option<(Ask, Form, Draft)>> {
    let Some(ask) = asks::ask(db, collective, member)?.filter(Ask::is_open) else { return Ok(None) };
    let draft: Option<Option<Json<Draft>>> =
        db.value("SELECT draft FROM asks WHERE collective_id = ? AND member_id = ?", (collective, member))?;
    let form = ask.form()?;
    Ok(Some((ask, form, draft.flatten().map(|draft| draft.0).unwrap_or_default())))
}
