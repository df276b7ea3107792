//! Work that has failed or keeps failing, and messages that have not arrived. Never their text.

use axum::extract::{Path, Query};
use serde_json::json;

use super::view::{PAGE, Paging, done};
use crate::jobs::{self, JobId};
use crate::store::Db;
use crate::web::State;
use crate::web::error::{Answer, PageError};

pub async fn page(web: State, Query(paging): Query<Paging>) -> Answer {
    let look = move |db: &Db| {
        // A message's key is its recipient's address, which is shown as who they are.
        let troubled = db.objects(
            "SELECT jobs.id, jobs.kind, state = 'failed' AS has_failed, failures, error, run_at, member_id, handle, iif(member_id, NULL, key) AS key
             FROM jobs INDEXED BY jobs_in_trouble
             LEFT JOIN accounts ON channel = substr(jobs.kind, 1, instr(jobs.kind, '.') - 1) AND address = replace(key, ' mailings', '')
             LEFT JOIN identities ON identities.id = member_id
             WHERE failures > 0 AND jobs.id < ? ORDER BY jobs.id DESC LIMIT ?",
            paging.bounds(),
        )?;
        let away = db.objects(
            "SELECT member_id AS id, handle, count(*) AS waiting
             FROM transcript INDEXED BY transcript_waiting JOIN identities ON identities.id = member_id
             WHERE state = 'waiting' AND carries IS NOT NULL GROUP BY member_id LIMIT ?",
            [PAGE as i64],
        )?;
        Ok(json!({ "list": paging.page(troubled), "away": away }))
    };
    web.console("jobs", web.store.read(look).await?)
}

pub async fn retry(web: State, Path(id): Path<JobId>) -> Answer {
    if !web.store.write(move |tx| jobs::retry_now(tx, id)).await? {
        return Err(PageError::missing("job"));
    }
    done("/admin/jobs", "retry")
}

pub async fn retry_all(web: State) -> Answer {
    web.store.write(|tx| jobs::retry_failed(tx, None)).await?;
    done("/admin/jobs", "retry")
}
