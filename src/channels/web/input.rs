//! What a signed-in member does on the page.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::Value;

use super::browser::{Browsers, PLATFORM};
use super::visitor::{self, Chatter};
use crate::clock::Millis;
use crate::connector::data::export;
use crate::connector::inbound::{Input, RepliedTo, Words};
use crate::delivery::accounts::Account;
use crate::delivery::{Export, transcript};
use crate::ids::LineId;
use crate::store::Tx;
use crate::text;
use crate::web::error::{Answer, PageError};
use crate::web::{State, Web};

const MAX_CHARS: usize = 16_000;

#[derive(Deserialize)]
pub struct Said {
    text: String,
    /// The `reply_to` of the line that it answers.
    reply_to: Option<(LineId, Millis)>,
}

pub async fn send(
    web: State,
    browsers: Extension<Arc<Browsers>>,
    chatter: Chatter,
    Json(Said { text, reply_to }): Json<Said>,
) -> Answer {
    let text = text.trim().replace("\r\n", "\n");
    if text.is_empty() || text.chars().nth(MAX_CHARS).is_some() {
        return Err(PageError::refusal(format!("A message is 1 to {MAX_CHARS} characters.")));
    }
    let reply_to = reply_to.map(|(id, at)| RepliedTo::Line(id, at));
    let input = Input::command(&text).unwrap_or(Input::Text(Words { text, reply_to, ..Words::default() }));
    hand_over(&web, &browsers, chatter, input).await
}

#[derive(Deserialize)]
pub struct Tapped {
    choice: String,
}

pub async fn tap(
    web: State,
    browsers: Extension<Arc<Browsers>>,
    chatter: Chatter,
    Json(Tapped { choice }): Json<Tapped>,
) -> Answer {
    hand_over(&web, &browsers, chatter, Input::Tap { choice: text::clip(&choice, 64), receipt: Value::Null })
        .await
}

/// Answers only once it is on disk.
async fn hand_over(
    web: &Web,
    browsers: &Browsers,
    Chatter { member, language, .. }: Chatter,
    input: Input,
) -> Answer {
    let settings = web.config.get();
    if settings.limits.member_messages_per_minute > 0 && browsers.posts.check_key(&member).is_err() {
        return Err(PageError(
            StatusCode::TOO_MANY_REQUESTS,
            "That is too many messages. Wait a moment.".into(),
        ));
    }
    browsers.posts.retain_recent();
    let work = move |tx: &Tx<'_>| {
        transcript::mark_replies_seen(tx, member, &PLATFORM)?;
        visitor::take_in(tx, &settings, Account { language, ..visitor::account_of(tx, member)? }, input)
    };
    web.store.write(work).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

#[derive(Deserialize)]
pub struct Seen {
    line: LineId,
}

/// The page says how far it has shown the transcript, while it is in view.
pub async fn seen(web: State, chatter: Chatter, Json(Seen { line }): Json<Seen>) -> Answer {
    web.store.write(move |tx| transcript::mark_seen(tx, chatter.member, line)).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// What another channel would be sent as several files comes as one list of them.
pub async fn download(web: State, chatter: Chatter) -> Answer {
    let first = Export { member: chatter.member, after_post: 0 };
    let files = futures_util::stream::try_unfold((web.0, Some(first)), async |(web, part)| {
        let Some(part) = part else { return anyhow::Ok(None) };
        let registry = web.registry.clone();
        let (file, next) = web.store.read(move |db| export::file(db, &registry, part)).await?;
        let (before, after): (&[u8], &[u8]) = match (part.after_post == 0, next.is_some()) {
            (true, false) => (b"", b""),
            (true, true) => (b"[", b","),
            (false, true) => (b"", b","),
            (false, false) => (b"", b"]"),
        };
        Ok(Some(([before, &file, after].concat(), (web, next))))
    });
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"my-data.json\""),
    ];
    Ok((headers, Body::from_stream(files)).into_response())
}
