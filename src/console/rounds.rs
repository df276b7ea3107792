//! Past rounds, and previewing or holding the next.

use axum::extract::Query;
use serde_json::json;

use super::view::{Paging, done};
use crate::matching::rounds;
use crate::store::Db;
use crate::web::State;
use crate::web::error::{Answer, PageError};

const PAIRS_SHOWN: usize = 200;

pub async fn page(web: State, Query(paging): Query<Paging>) -> Answer {
    let settings = web.config.get();
    let look = move |db: &Db| {
        let held = db.objects(
            "SELECT id, held_at, pairs, made FROM rounds WHERE id < ? ORDER BY id DESC LIMIT ?",
            paging.bounds(),
        )?;
        Ok(json!({ "list": paging.page(held), "next_at": rounds::next_at(db)?, "schedule": settings.rounds }))
    };
    web.console("rounds", web.store.read(look).await?)
}

pub async fn preview(web: State) -> Answer {
    let mut round = rounds::run(&web.store, true).await?;
    let (pairs, left_out) = (round.pairs.len(), round.left_out.len());
    round.pairs.truncate(PAIRS_SHOWN);
    round.left_out.truncate(PAIRS_SHOWN);
    web.console("round-preview", json!({ "round": round, "pairs": pairs, "left_out": left_out }))
}

pub async fn run(web: State) -> Answer {
    if rounds::run(&web.store, false).await.map_err(PageError::refusal)?.pairs.is_empty() {
        return Err(PageError::refusal("There is no one to pair, so no round was held."));
    }
    done("/admin/rounds", "round")
}
