//! Members and invites. No page here reads anything that is private to a member.

use axum::Form;
use axum::body::Body;
use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::view::{PAGE, Paging, done};
use crate::auth::invites::{self, Terms};
use crate::community::{MemberId, admission, directory, members, organisers, reports};
use crate::connector::data::{erasure, export as own_data};
use crate::delivery::accounts;
use crate::matching::search::MAX_RESULTS;
use crate::operations::export::{self, Format, What};
use crate::store::{Db, Tx};
use crate::web::State;
use crate::web::error::{Answer, PageError};

macro_rules! members {
    ($rest:literal) => {
        concat!(
            "SELECT id, name, handle, joined_at, standing, is_organiser, summary, coalesce(is_paused, 0) AS is_paused,
                    coalesce(in_rounds, 0) AS in_rounds,
                    (SELECT group_concat(channel, ', ') FROM accounts WHERE accounts.member_id = id) AS channels
             FROM members JOIN identities USING (id) LEFT JOIN cards ON cards.member_id = id
             LEFT JOIN participation ON participation.member_id = id ",
            $rest
        )
    };
}

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    q: String,
}

pub async fn list(web: State, Query(paging): Query<Paging>, Query(Search { q }): Query<Search>) -> Answer {
    let q = crate::text::one_line(&q, 200);
    let by_card =
        if q.is_empty() { Vec::new() } else { web.finder.search(None, &q, MAX_RESULTS).await?.people };
    let look = move |db: &Db| {
        let list = if q.is_empty() {
            paging.page(db.objects(members!("WHERE id < ? ORDER BY id DESC LIMIT ?"), paging.bounds())?)
        } else {
            let mut ids = directory::starting_with(db, &q, PAGE as u32)?;
            ids.extend(Vec::from_iter(by_card.iter().map(|person| person.id).filter(|id| !ids.contains(id))));
            let rows = ids
                .iter()
                .map(|id| db.objects(members!("WHERE id = ?"), [id]))
                .collect::<anyhow::Result<Vec<_>>>()?;
            json!({ "rows": rows.concat(), "next": null, "is_later": false })
        };
        Ok(json!({ "list": list, "q": q, "totals": directory::totals(db)? }))
    };
    web.console("members", web.store.read(look).await?)
}

pub async fn show(web: State, Path(id): Path<MemberId>) -> Answer {
    let look = move |db: &Db| {
        let Some(member) = db.objects(members!("WHERE id = ?"), [id])?.pop() else { return Ok(None) };
        let met = db.objects(
            "SELECT other_id AS id, name, created_at FROM sides JOIN introductions ON introductions.id = introduction_id JOIN members ON members.id = other_id
             WHERE member_id = ? AND stage IN ('made', 'followed_up') ORDER BY introduction_id DESC LIMIT 50",
            [id],
        )?;
        let reports: Option<i64> = db.value("SELECT count(*) FROM reports WHERE reported_id = ?", [id])?;
        Ok(Some(
            json!({ "member": member, "person": directory::person(db, id)?, "met": met, "reports": reports }),
        ))
    };
    web.console("member", web.store.read(look).await?.ok_or_else(|| PageError::missing("member"))?)
}

#[derive(Clone, Copy, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Ban,
    Unban,
    Appoint,
    Dismiss,
    SendData,
    Erase,
}

pub async fn act(web: State, Path((id, action)): Path<(MemberId, Action)>) -> Answer {
    let registry = web.registry.clone();
    let change = move |tx: &Tx<'_>| {
        if accounts::of(tx, id)?.is_empty() {
            return Ok(Err(PageError::missing("member")));
        }
        match action {
            Action::Ban => reports::ban(tx, id)?,
            Action::Unban => _ = admission::unban(tx, id)?,
            Action::Appoint => reports::appoint(tx, id)?,
            Action::Dismiss => _ = organisers::set(tx, id, false)?,
            Action::Erase => erasure::erase(tx, &registry, id, None)?,
            // It goes to them, since it holds their conversation.
            Action::SendData => match members::home(tx, id)? {
                Some(home) if accounts::is_reachable(tx, id)? => own_data::send(tx, id, &home)?,
                _ => {
                    return Ok(Err(PageError::refusal(
                        "They cannot be reached, but /export still works for them.",
                    )));
                }
            },
        }
        Ok(Ok(()))
    };
    web.store.write(change).await??;
    let path = if matches!(action, Action::Erase) {
        "/admin/members".into()
    } else {
        format!("/admin/members/{id}")
    };
    done(&path, json!(action).as_str().unwrap_or_default())
}

pub async fn export(web: State, Path((what, format)): Path<(What, Format)>) -> Answer {
    let kind = if format == Format::Csv { "text/csv; charset=utf-8" } else { "application/jsonl" };
    let [what_name, ending] =
        [json!(what), json!(format)].map(|name| name.as_str().unwrap_or_default().to_owned());
    let headers = [
        (header::CONTENT_TYPE, kind.into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{what_name}.{ending}\"")),
    ];
    Ok((headers, Body::from_stream(export::stream(web.store.clone(), what, format))).into_response())
}

pub async fn invites(web: State) -> Answer {
    invites_page(&web, Value::Null).await
}

#[derive(Deserialize)]
pub struct Wanted {
    uses: u32,
    days: u16,
    organiser: Option<String>,
}

pub async fn invite(web: State, Form(Wanted { uses, days, organiser }): Form<Wanted>) -> Answer {
    let issued = web
        .store
        .write(move |tx| invites::issue(tx, Terms { uses, days, is_organiser: organiser.is_some() }, None))
        .await?;
    invites_page(&web, json!(issued)).await
}

pub async fn revoke(web: State, Path(id): Path<i64>) -> Answer {
    web.store.write(move |tx| invites::revoke(tx, id)).await?;
    done("/admin/invites", "revoke")
}

async fn invites_page(web: &State, issued: Value) -> Answer {
    let (mut open, settings) = (web.store.read(invites::open).await?, web.config.get());
    open.truncate(4 * PAGE);
    web.console("invites", json!({ "invites": open, "issued": issued, "join": settings.community.join, "is_public": settings.public_url.is_some() }))
}
