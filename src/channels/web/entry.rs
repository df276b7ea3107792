//! The ways into the chat: an invite, a link from `/link`, or the operator's own session.

use anyhow::{Context, Result};
use axum::Form;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use serde::Deserialize;
use serde_json::{Value, json};

use super::visitor::{Chatter, account_of, language, new_account, take_in};
use crate::auth::invites;
use crate::auth::keys::{self, Holder, Purpose};
use crate::community::{MemberId, directory, organisers};
use crate::config::Settings;
use crate::connector;
use crate::connector::inbound::Input;
use crate::delivery::accounts;
use crate::store::Tx;
use crate::web::error::{Answer, PageError};
use crate::web::sessions::{Area, LinkUse};
use crate::web::{State, Web};
use crate::wording::{self, Key};

const LABELS: &[Key] = &[
    Key::LabelWebMessage,
    Key::LabelWebSend,
    Key::LabelWebReply,
    Key::LabelWebReplying,
    Key::LabelWebDownload,
    Key::LabelWebSignOut,
    Key::LabelWebSignOutWarning,
    Key::LabelWebOffline,
    Key::LabelWebUnsent,
    Key::LabelWebTyping,
    Key::LabelWebName,
    Key::LabelWebNameHelp,
    Key::LabelWebJoin,
    Key::LabelWebGoOn,
    Key::LabelWebShut,
    Key::LabelWebExpired,
];

pub async fn page(web: State, chatter: Result<Chatter, PageError>, headers: HeaderMap) -> Answer {
    let Chatter { member, key, language } = match chatter {
        Ok(chatter) => chatter,
        Err(PageError(StatusCode::UNAUTHORIZED, _)) => return stranger(&web, &headers).await,
        Err(fault) => return Err(fault),
    };
    let renewed = key.clone();
    let visit = move |tx: &Tx<'_>| {
        keys::renew(tx, &renewed, Holder::Member(member))?;
        account_of(tx, member)?;
        directory::person(tx, member)
    };
    let person = web.store.write(visit).await?;
    let is_operator = web.session(&headers, Area::Console).await?.is_some();
    let values = json!({ "person": person, "is_operator": is_operator, "commands": connector::menu(language.as_deref(), false)? });
    Ok(web.with_session(&headers, Holder::Member(member), &key, show(&web, &headers, "chat", values)?))
}

async fn stranger(web: &Web, headers: &HeaderMap) -> Answer {
    if web.session(headers, Area::Console).await?.is_none() {
        return Ok((StatusCode::UNAUTHORIZED, notice(web, headers, "shut")?).into_response());
    }
    let known = web
        .store
        .read(|db| organisers::operator(db)?.map(|member| directory::person(db, member)).transpose())
        .await?;
    show(web, headers, "chat-entry", json!({ "action": "/admin/chat", "person": known }))
}

pub async fn shut(web: State, headers: HeaderMap) -> Answer {
    notice(&web, &headers, "shut")
}

/// It asks first, so that no preview of the link uses it up, and no one is slipped into another's chat.
pub async fn confirm(web: State, _: LinkUse, Path(key): Path<String>, headers: HeaderMap) -> Answer {
    let find = move |db: &_| {
        keys::holder(db, Purpose::SignIn, &key)?
            .and_then(Holder::member)
            .map(|member| directory::person(db, member))
            .transpose()
    };
    match web.store.read(find).await? {
        Some(person) => {
            let replaces = web
                .session(&headers, Area::Chat)
                .await?
                .is_some_and(|(holder, _)| holder != Holder::Member(person.id));
            show(&web, &headers, "chat-entry", json!({ "person": person, "replaces": replaces }))
        }
        None => expired(&web, &headers),
    }
}

pub async fn sign_in(web: State, _: LinkUse, Path(key): Path<String>, headers: HeaderMap) -> Answer {
    web.sign_in(&headers, Area::Chat, key).await?.map_or_else(|| expired(&web, &headers), Ok)
}

pub async fn introduce(web: State, _: LinkUse, Path(code): Path<String>, headers: HeaderMap) -> Answer {
    // An invite is the one link that a member has kept, and must not make a second member of them.
    if web.session(&headers, Area::Chat).await?.is_some() {
        return Ok(Redirect::to("/chat").into_response());
    }
    if !web.store.read(move |db| invites::is_open_on_web(db, &code)).await? {
        return expired(&web, &headers);
    }
    show(&web, &headers, "chat-entry", json!({ "purpose": web.config.get().community.purpose }))
}

#[derive(Deserialize)]
pub struct Newcomer {
    #[serde(default)]
    name: String,
}

pub async fn join(
    web: State,
    _: LinkUse,
    Path(code): Path<String>,
    headers: HeaderMap,
    Form(Newcomer { name }): Form<Newcomer>,
) -> Answer {
    let (settings, language) = (web.config.get(), language(&headers));
    let joining = move |tx: &Tx<'_>| {
        invites::is_open_on_web(tx, &code)?.then(|| admit(tx, &settings, name, language, code)).transpose()
    };
    match web.store.write(move |tx| joining(tx)?.map(|member| open_session(tx, member)).transpose()).await? {
        Some((holder, key)) => Ok(web.with_session(&headers, holder, &key, Redirect::to("/chat"))),
        None => expired(&web, &headers),
    }
}

/// The operator chats as one member of their own, who is an organiser.
pub async fn join_as_operator(
    web: State,
    headers: HeaderMap,
    Form(Newcomer { name }): Form<Newcomer>,
) -> Answer {
    let (settings, language) = (web.config.get(), language(&headers));
    let joining = move |tx: &Tx<'_>| {
        let member = match organisers::operator(tx)? {
            Some(known) => known,
            None => admit(tx, &settings, name, language, invites::issue_for_operator(tx)?.code)?,
        };
        open_session(tx, member)
    };
    let (holder, key) = web.store.write(joining).await?;
    Ok(web.with_session(&headers, holder, &key, Redirect::to("/chat")))
}

/// They come in as on any channel: by `/start` with the invite's code.
fn admit(
    tx: &Tx<'_>,
    settings: &Settings,
    name: String,
    language: Option<String>,
    code: String,
) -> Result<MemberId> {
    let account = new_account(name, language);
    take_in(tx, settings, account.clone(), Input::Command { name: "start".into(), arguments: code.clone() })?;
    let member = accounts::owner(tx, &account.chat())?.context("an open invite let no one in")?;
    invites::note_web_join(tx, member, &code).map(|()| member)
}

fn open_session(tx: &Tx<'_>, member: MemberId) -> Result<(Holder, String)> {
    Ok((Holder::Member(member), keys::issue(tx, Purpose::Session, Holder::Member(member))?))
}

fn expired(web: &Web, headers: &HeaderMap) -> Answer {
    Ok((StatusCode::UNAUTHORIZED, notice(web, headers, "expired")?).into_response())
}

fn notice(web: &Web, headers: &HeaderMap, label: &str) -> Answer {
    show(web, headers, "chat-entry", json!({ "notice": label }))
}

fn show(web: &Web, headers: &HeaderMap, page: &str, mut values: Value) -> Answer {
    let language = language(headers);
    for label in LABELS {
        values["say"][label.name().trim_start_matches("label_web_")] =
            wording::render(language.as_deref(), *label, ())?.into();
    }
    values["say"]["cancel"] = wording::render(language.as_deref(), Key::ButtonCancel, ())?.into();
    values["language"] = wording::spoken(language.as_deref()).into();
    web.page(page, values)
}
