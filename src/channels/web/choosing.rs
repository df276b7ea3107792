//! The page behind a choice on a channel that has no buttons. Its link does nothing until it is confirmed,
//! since mail programs and previews open links by themselves.

use anyhow::Result;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::markdown;
use crate::community::{MemberId, members};
use crate::connector::Tap;
use crate::delivery::transcript::{self, Content, Line};
use crate::delivery::{Route, buttons};
use crate::store::{Db, Tx};
use crate::web::error::Answer;
use crate::web::sessions::LinkUse;
use crate::web::{State, Web};
use crate::wording::{self, Key};

pub async fn ask(web: State, _: LinkUse, Path((member, key)): Path<(MemberId, String)>) -> Answer {
    let shown = web.store.read(move |db| question(db, member, &key)).await?;
    shown.map_or_else(|| closed(&web), |values| web.page("choose", values))
}

pub async fn confirm(web: State, _: LinkUse, Path((member, key)): Path<(MemberId, String)>) -> Answer {
    let (settings, registry) = (web.config.get(), web.registry.clone());
    let take = move |tx: &Tx<'_>| {
        let Some(token) = buttons::token_in(tx, &key)? else { return Ok(None) };
        let Some((route, tapped)) = members::home(tx, member)?.zip(buttons::find(tx, member, &token)?) else {
            return Ok(None);
        };
        let step = Tap { tx, settings: &settings, registry: &registry, member, route: &route }
            .take(Some(&tapped))?;
        let notice = step
            .text(route.language.as_deref())?
            .map_or_else(|| route.render(Key::LabelWebChosen, ()), Ok)?;
        Ok(Some(json!({ "notice": notice, "language": spoken(&route) })))
    };
    web.store.write(take).await?.map_or_else(|| closed(&web), |values| web.page("choose", values))
}

/// The message that has the link with `key`, and that choice's label, while it is open.
fn question(db: &Db, member: MemberId, key: &str) -> Result<Option<Value>> {
    let Some(token) = buttons::token_in(db, key)? else { return Ok(None) };
    let line = buttons::find(db, member, &token)?.and_then(|tapped| tapped.line);
    let Some((route, line)) = members::home(db, member)?.zip(line) else { return Ok(None) };
    let Some(Line { content: Content::Connector(message), language, .. }) =
        transcript::get(db, member, line)?
    else {
        return Ok(None);
    };
    let chosen = message.buttons(language.as_deref())?.into_iter().find(|button| button.token == token);
    let html = markdown::html(&message.render(language.as_deref())?);
    Ok(chosen.map(|button| json!({ "html": html, "label": button.label, "language": spoken(&route) })))
}

fn spoken(route: &Route) -> String {
    wording::spoken(route.language.as_deref())
}

fn closed(web: &Web) -> Answer {
    let values =
        json!({ "notice": wording::render(None, Key::TapClosed, ())?, "language": wording::spoken(None) });
    Ok((StatusCode::NOT_FOUND, web.page("choose", values)?).into_response())
}
