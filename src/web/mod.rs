//! What the console and the web chat share: pages, sessions, and the guard on every request.

pub mod error;
pub mod guard;
mod link_limit;
pub mod pages;
pub mod sessions;
mod site;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::response::Redirect;
use axum::routing::get;
use axum::{Router, middleware};

pub use site::{State, Web};

const BODY_BYTES: usize = 256 << 10;

/// `pages`, with the static files, behind the guard.
pub fn routes(web: &Arc<Web>, pages: Router<Arc<Web>>) -> Router {
    pages
        .route("/", get(async || Redirect::to("/chat")))
        .route("/static/{name}", get(pages::file))
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .route_layer(middleware::from_fn_with_state(web.clone(), guard::guard))
        .with_state(web.clone())
}
