//! Web chat: a second channel into the same connector.

mod delivery;
mod entry;
mod events;
pub(super) mod markdown;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::json;

use super::fault::{Answer, Fault};
use super::sessions::Door;
use super::{State, Web, guard};
use crate::community::members::{self, Account};
use crate::community::outbox::{Channel, Export, Route};
use crate::community::transcript::{self, Line};
use crate::community::{MemberId, admission, tokens};
use crate::connector::data::export;
use crate::connector::{self, Inbound, Input, Prepared, parse_command};
use crate::store::Tx;
use crate::{clock, config, text};
pub use delivery::handlers;

const MOST_CHARS: usize = 16_000;

pub fn routes() -> Router<Arc<Web>> {
    Router::new()
        .route("/chat", get(entry::page))
        .route("/chat/login", get(entry::shut))
        .route("/chat/login/{key}", get(entry::confirm).post(entry::sign_in))
        .route("/chat/join/{code}", get(entry::introduce).post(entry::join))
        .route(
            "/chat/logout",
            post(async |web: State, _: Chatter, headers: HeaderMap| web.sign_out(&headers, Door::Chat).await),
        )
        .route("/chat/events", get(events::stream))
        .route("/chat/send", post(send))
        .route("/chat/tap", post(tap))
        .route("/chat/export", get(download))
}

pub(super) use entry::join_as_operator;

/// A signed-in member. Asking for one refuses everyone else.
struct Chatter {
    member: MemberId,
    key: String,
    language: Option<String>,
}

impl FromRequestParts<Arc<Web>> for Chatter {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, web: &Arc<Web>) -> Result<Self, Fault> {
        let session = web
            .session(&parts.headers, Door::Chat)
            .await?
            .and_then(|(holder, key)| Some((holder.member()?, key)));
        let (member, key) =
            session.ok_or_else(|| Fault(StatusCode::UNAUTHORIZED, "You are not signed in.".into()))?;
        Ok(Self { member, key, language: language(&parts.headers) })
    }
}

/// The browser's first choice.
fn language(headers: &HeaderMap) -> Option<String> {
    let first = guard::text(headers, "accept-language")?.split([',', ';']).next()?.trim();
    first.starts_with(|c: char| c.is_ascii_alphabetic()).then(|| text::clip(first, 16))
}

/// The member's web account, which one who came from Telegram gets now.
fn account_of(tx: &Tx<'_>, member: MemberId) -> anyhow::Result<Account> {
    if let Some(known) = members::account(tx, member, Channel::Web)? {
        return Ok(known);
    }
    let account = new_account(members::get(tx, member)?.name, None);
    members::link(tx, &account, member).map(|()| account)
}

fn new_account(name: String, language: Option<String>) -> Account {
    Account { channel: Channel::Web, address: text::random_token(), name, username: None, language }
}

fn take_in(tx: &Tx<'_>, settings: &config::Settings, account: Account, input: Input) -> anyhow::Result<()> {
    let route = Route {
        channel: Channel::Web,
        address: account.address.clone(),
        topic: None,
        language: account.language.clone(),
        mirror: None,
    };
    connector::accept(
        tx,
        settings,
        Inbound { account, route, sent_at: clock::now(), input },
        Prepared::default(),
    )
}

impl Chatter {
    /// Answers only once it is on disk.
    async fn hand_over(self, web: &Web, said: Option<String>, input: Input) -> Answer {
        let settings = web.connector.config.get();
        if settings.limits.member_messages_per_minute > 0 && web.posts.check_key(&self.member).is_err() {
            return Err(Fault(
                StatusCode::TOO_MANY_REQUESTS,
                "That is too many messages. Wait a moment.".into(),
            ));
        }
        web.posts.retain_recent();
        let work = move |tx: &Tx<'_>| {
            // Someone who is shut out is answered, but cannot have anything stored.
            let is_in = admission::is_in(tx, self.member)?;
            said.filter(|_| is_in)
                .map(|text| transcript::add(tx, self.member, &Line::Member { text }, None, false))
                .transpose()?;
            take_in(tx, &settings, Account { language: self.language, ..account_of(tx, self.member)? }, input)
        };
        web.store.write(work).await?;
        Ok(StatusCode::NO_CONTENT.into_response())
    }
}

#[derive(Deserialize)]
struct Said {
    text: String,
    reply_to: Option<i64>,
}

async fn send(web: State, chatter: Chatter, Json(Said { text, reply_to }): Json<Said>) -> Answer {
    let text = text.trim().replace("\r\n", "\n");
    if text.is_empty() || text.chars().nth(MOST_CHARS).is_some() {
        return Err(Fault::refusal(format!("A message is 1 to {MOST_CHARS} characters.")));
    }
    let input = match parse_command(&text) {
        Some((name, _, arguments)) => {
            Input::Command { name: name.to_lowercase(), arguments: arguments.into() }
        }
        None => Input::Text {
            text: text.clone(),
            may_continue: false,
            reply: reply_to.map(|id| (id.to_string(), Some(text.clone()))),
        },
    };
    chatter.hand_over(&web, Some(tokens::scrub(&text)), input).await
}

#[derive(Deserialize)]
struct Tapped {
    line: i64,
    choice: String,
}

async fn tap(web: State, chatter: Chatter, Json(Tapped { line, choice }): Json<Tapped>) -> Answer {
    chatter.hand_over(&web, None, Input::Tap { choice: text::clip(&choice, 64), receipt: json!(line) }).await
}

/// What Telegram would be sent as several files comes as one list of them.
async fn download(web: State, chatter: Chatter) -> Answer {
    let first = Export { member: chatter.member, after_post: 0 };
    let files = futures_util::stream::try_unfold((web.store.clone(), Some(first)), async |(store, part)| {
        let Some(part) = part else { return anyhow::Ok(None) };
        let (file, next) = store.read(move |db| export::file(db, part)).await?;
        let (before, after): (&[u8], &[u8]) = match (part.after_post == 0, next.is_some()) {
            (true, false) => (b"", b""),
            (true, true) => (b"[", b","),
            (false, true) => (b"", b","),
            (false, false) => (b"", b"]"),
        };
        Ok(Some(([before, &file, after].concat(), (store, next))))
    });
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"my-data.json\""),
    ];
    Ok((headers, Body::from_stream(files)).into_response())
}
