//! Members' reports, and what the screener has blocked.

use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::json;

use super::view::{Paging, done};
use crate::community::reports;
use crate::ids::ReportId;
use crate::store::{Db, Tx};
use crate::web::State;
use crate::web::error::{Answer, PageError};

#[derive(Deserialize)]
pub struct EventPaging {
    events_before: Option<i64>,
}

pub async fn page(
    web: State,
    Query(paging): Query<Paging>,
    Query(EventPaging { events_before }): Query<EventPaging>,
) -> Answer {
    let (events, is_screened) = (Paging { before: events_before }, web.config.get().safety.url.is_some());
    let look = move |db: &Db| {
        let reports = db.objects(
            "SELECT reports.id, reports.created_at, reason, outcome, member_id, reporter.handle AS reporter, reported_id, about.handle AS about,
                    about.kind = 'agent' AS is_agent, about.is_removed
             FROM reports JOIN identities reporter ON reporter.id = member_id JOIN identities about ON about.id = reported_id
             WHERE reports.id < ? ORDER BY reports.id DESC LIMIT ?",
            paging.bounds(),
        )?;
        let blocked = db.objects(
            "SELECT safety_events.id, safety_events.created_at, member_id, handle, kind = 'agent' AS is_agent, subject,
                    (SELECT group_concat(value, ', ') FROM json_each(categories)) AS categories
             FROM safety_events JOIN identities ON identities.id = member_id WHERE safety_events.id < ? ORDER BY safety_events.id DESC LIMIT ?",
            events.bounds(),
        )?;
        Ok(
            json!({ "reports": paging.page(reports), "events": events.page(blocked), "is_screened": is_screened }),
        )
    };
    web.console("safety", web.store.read(look).await?)
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Ban,
    Dismiss,
}

pub async fn act(web: State, Path((id, action)): Path<(ReportId, Action)>) -> Answer {
    let settle = move |tx: &Tx<'_>| match (reports::get(tx, id)?, action) {
        (Some(report), Action::Ban) if !report.about.is_agent => {
            reports::ban(tx, report.about.id).map(|()| Some("ban"))
        }
        (Some(_), Action::Dismiss) => reports::dismiss(tx, id).map(|()| Some("settle")),
        _ => Ok(None),
    };
    done("/admin/safety", web.store.write(settle).await?.ok_or_else(|| PageError::missing("report"))?)
}
