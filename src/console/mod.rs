//! The operator's console. Everything but signing in needs their session.

mod agents;
mod charts;
mod graph;
mod members;
mod overview;
mod rehearsal;
mod rounds;
mod safety;
mod services;
mod settings;
mod setup;
mod view;
mod work;

use std::sync::Arc;

use axum::extract::{Path, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::{Extension, Router};
use serde_json::json;

use crate::channels;
use crate::web::error::Answer;
use crate::web::sessions::{Area, LinkUse};
use crate::web::{State, Web};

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
        .route(
            "/admin/rehearsal",
            get(rehearsal::part).post(rehearsal::start).layer(Extension(Arc::<rehearsal::Latest>::default())),
        )
        .route("/admin/chat", post(channels::web::join_as_operator))
        .route(
            "/admin/logout",
            post(async |web: State, headers: HeaderMap| web.sign_out(&headers, Area::Console).await),
        )
        .route_layer(middleware::from_fn_with_state(web.clone(), require_operator))
        .route("/admin/", get(async || Redirect::to("/admin")))
        .route("/admin/login", get(async |web: State| web.page("login", json!({}))))
        .route("/admin/login/{key}", get(sign_in))
}

async fn require_operator(web: State, request: Request, next: Next) -> Answer {
    Ok(match web.session(request.headers(), Area::Console).await? {
        Some(_) => next.run(request).await,
        None => (StatusCode::UNAUTHORIZED, web.page("login", json!({}))?).into_response(),
    })
}

async fn sign_in(web: State, _: LinkUse, Path(key): Path<String>, headers: HeaderMap) -> Answer {
    Ok(match web.sign_in(&headers, Area::Console, key).await? {
        Some(signed_in) => signed_in,
        None if web.session(&headers, Area::Console).await?.is_some() => {
            Redirect::to("/admin").into_response()
        }
        None => (StatusCode::UNAUTHORIZED, web.page("login", json!({ "is_spent": true }))?).into_response(),
    })
}
