//! The operator's console. Everything but signing in needs their session.

mod agents;
mod charts;
mod graph;
mod members;
mod overview;
pub mod rehearsal;
mod rounds;
mod safety;
mod services;
mod settings;
mod setup;
mod work;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::fault::Answer;
use super::sessions::{Door, LinkUse};
use super::{State, Web, chat};

/// The rows on one page of a list.
const PAGE: usize = 50;

pub fn routes(web: &Arc<Web>) -> Router<Arc<Web>> {
    Router::new()
        .route("/admin", get(overview::page))
        .route("/admin/members", get(members::list))
        .route("/admin/members/{id}", get(members::show))
        .route("/admin/members/{id}/{action}", post(members::act))
        .route("/admin/invites", get(members::invites).post(members::invite))
        .route("/admin/invites/{id}/revoke", post(members::revoke))
        .route("/admin/export/{what}/{format}", get(members::export))
        .route("/admin/introductions", get(graph::page))
        .route("/admin/rounds", get(rounds::page).post(rounds::run))
        .route("/admin/rounds/preview", get(rounds::preview))
        .route("/admin/safety", get(safety::page))
        .route("/admin/reports/{id}/{action}", post(safety::act))
        .route("/admin/jobs", get(work::page).post(work::retry_all))
        .route("/admin/jobs/{id}/retry", post(work::retry))
        .route("/admin/agents", get(agents::page).post(agents::add))
        .route("/admin/agents/{name}/{action}", post(agents::act))
        .route("/admin/services", get(services::page))
        .route("/admin/services/{name}", get(services::logs))
        .route("/admin/services/{name}/{action}", post(services::act))
        .route("/admin/settings", get(settings::page).post(settings::save))
        .route("/admin/setup/{step}", get(setup::page).post(setup::take))
        .route("/admin/rehearsal", get(rehearsal::part).post(rehearsal::start))
        .route("/admin/chat", post(chat::join_as_operator))
        .route(
            "/admin/logout",
            post(async |web: State, headers: HeaderMap| web.sign_out(&headers, Door::Console).await),
        )
        .route_layer(middleware::from_fn_with_state(web.clone(), require_operator))
        .route("/admin/", get(async || Redirect::to("/admin")))
        .route("/admin/login", get(async |web: State| web.page("login", json!({}))))
        .route("/admin/login/{key}", get(sign_in))
}

async fn require_operator(web: State, request: Request, next: Next) -> Answer {
    Ok(match web.session(request.headers(), Door::Console).await? {
        Some(_) => next.run(request).await,
        None => (StatusCode::UNAUTHORIZED, web.page("login", json!({}))?).into_response(),
    })
}

async fn sign_in(web: State, _: LinkUse, Path(key): Path<String>, headers: HeaderMap) -> Answer {
    Ok(match web.sign_in(&headers, Door::Console, key).await? {
        Some(signed_in) => signed_in,
        None if web.session(&headers, Door::Console).await?.is_some() => {
            Redirect::to("/admin").into_response()
        }
        None => (StatusCode::UNAUTHORIZED, web.page("login", json!({ "is_spent": true }))?).into_response(),
    })
}

/// Where a list stands. Pages go by id, so that a late one is as quick as the first.
#[derive(Deserialize)]
struct Paging {
    before: Option<i64>,
}

impl Paging {
    /// The parameters of a query that ends in `id < ? ORDER BY id DESC LIMIT ?`.
    fn bounds(&self) -> [i64; 2] {
        [self.before.unwrap_or(i64::MAX), PAGE as i64 + 1]
    }

    fn page(&self, mut rows: Vec<Map<String, Value>>) -> Value {
        let next = rows.get(PAGE).and(rows.get(PAGE - 1)).map(|last| last["id"].clone());
        rows.truncate(PAGE);
        json!({ "rows": rows, "next": next, "is_later": self.before.is_some() })
    }
}

/// Goes to `path`, which says that something is `done`.
fn done(path: &str, done: &str) -> Answer {
    Ok(Redirect::to(&format!("{path}?done={done}")).into_response())
}

impl Web {
    /// A page of the console. Each time in `values`, which is a field whose name ends in `_at`, is put in the community's zone.
    fn console(&self, name: &str, mut values: Value) -> Answer {
        let settings = self.connector.config.get();
        let mut pending = vec![&mut values];
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| match value.as_i64() {
                    Some(at) if name.ends_with("_at") => {
                        *value = settings.community.time_zone.show(at).into()
                    }
                    _ => pending.push(value),
                }),
                _ => {}
            }
        }
        self.page(name, values)
    }
}
