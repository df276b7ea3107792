//! Taking a person's answer to a collective's question, tapped or typed.

use anyhow::Result;
use serde_json::{Value, json};

use super::asking::{Draft, Pick, Tap, describe, open, prompt};
use super::asks::{self, Ask};
use super::collectives;
use super::form::{Form, Kind};
use crate::community::{MemberId, identities};
use crate::delivery::buttons::Step;
use crate::delivery::{Route, Text};
use crate::ids::CollectiveId;
use crate::store::{Json, Tx};
use crate::text;
use crate::wording::Key;

pub fn tap(
    tx: &Tx<'_>,
    member: MemberId,
    route: &Route,
    Tap { collective, field, pick }: Tap,
) -> Result<Step> {
    let Some((ask, form, mut draft)) =
        open(tx, member, collective)?.filter(|(.., draft)| draft.field == field)
    else {
        return Step::notice(Key::AskClosed);
    };
    let field = form.fields.get(field);
    let value = match (pick, field.map(|field| &field.kind)) {
        (Pick::Decline, _) => return finish(tx, member, route, &ask, None),
        (Pick::Skip, _) if field.is_some_and(|field| !field.is_required) => None,
        (Pick::Done, None) => None,
        (Pick::Done, Some(Kind::Several { choices, .. })) => {
            Some(draft.ticked.iter().map(|index| choices[*index].value.as_str()).collect())
        }
        (Pick::Option(index @ 0..2), Some(Kind::Boolean)) => Some((index == 0).into()),
        (Pick::Option(index), Some(Kind::One(choices))) if index < choices.len() => {
            Some(choices[index].value.as_str().into())
        }
        (Pick::Option(index), Some(Kind::Several { choices, .. })) if index < choices.len() => {
            match draft.ticked.binary_search(&index) {
                Ok(at) => _ = draft.ticked.remove(at),
                Err(at) => draft.ticked.insert(at, index),
            }
            save(tx, member, collective, &draft)?;
            let titles: Vec<&str> = draft.ticked.iter().map(|index| choices[*index].title.as_str()).collect();
            let values = json!({ "titles": text::one_line(&titles.join(", "), 150) });
            return Step::notice(Text::Wording { key: Key::AskTicked, values });
        }
        _ => return Step::notice(Key::AskClosed),
    };
    advance(tx, member, route, (ask, &form, draft), value)
}

/// Takes what a person typed in reply to the message for `field`.
pub fn typed(
    tx: &Tx<'_>,
    member: MemberId,
    route: &Route,
    collective: CollectiveId,
    field: usize,
    words: &str,
) -> Result<Step> {
    let Some((ask, form, draft)) = open(tx, member, collective)?.filter(|(.., draft)| draft.field == field)
    else {
        return Step::notice(Key::AskClosed);
    };
    let words = words.trim();
    let value = match form.fields.get(field).map(|field| &field.kind) {
        Some(Kind::Text { .. }) => words.into(),
        // Only plain digits: "1,500" means different numbers in different places.
        Some(Kind::Number { .. }) => {
            serde_json::from_str::<serde_json::Number>(words).map_or(Value::Null, Value::Number)
        }
        _ => return Step::notice(Key::AskUseButtons),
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
            return Step::notice(Text::Wording {
                key: Key::AskInvalid,
                values: json!({ "expected": field.kind.expectation() }),
            });
        }
        draft.answers.insert(field.name.clone(), value);
    }
    (draft.field, draft.ticked) = (draft.field + 1, Vec::new());
    if draft.field >= form.fields.len() {
        return finish(tx, member, route, &ask, Some(draft.answers));
    }
    save(tx, member, ask.collective, &draft)?;
    prompt(tx, member, ask.collective)?.map_or(Ok(()), |next| route.send(tx, next))?;
    Ok(Step::Answered)
}

fn finish(tx: &Tx<'_>, member: MemberId, route: &Route, ask: &Ask, answer: asks::Answer) -> Result<Step> {
    let handle = identities::get(tx, ask.requester)?.handle;
    let fields = ask.form()?.fields;
    let summary = answer.as_ref().map(|content| describe(&fields, content));
    route.send_text(
        tx,
        Key::AskFinished,
        json!({ "handle": handle, "is_answered": answer.is_some(), "summary": summary }),
    )?;
    collectives::record(tx, &identities::get(tx, member)?, ask, &answer)?;
    Ok(Step::Answered)
}

fn save(tx: &Tx<'_>, member: MemberId, collective: CollectiveId, draft: &Draft) -> Result<()> {
    tx.run(
        "UPDATE asks SET draft = ? WHERE collective_id = ? AND member_id = ?",
        (Json(draft), collective, member),
    )
    .map(drop)
}
