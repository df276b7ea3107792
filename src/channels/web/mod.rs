//! The web chat. It shows a member's transcript, so nothing is sent to it.

mod browser;
mod choosing;
mod entry;
mod events;
mod input;
pub mod markdown;
mod visitor;

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::routing::{get, post};
use axum::{Extension, Router};

use crate::web::sessions::Area;
use crate::web::{State, Web};
pub use browser::{Browsers, PLATFORM};
pub use entry::join_as_operator;
use visitor::Chatter;

pub fn routes(browsers: Arc<Browsers>) -> Router<Arc<Web>> {
    Router::new()
        .route("/chat", get(entry::page))
        .route("/chat/login", get(entry::shut))
        .route("/chat/login/{key}", get(entry::confirm).post(entry::sign_in))
        .route("/chat/join/{code}", get(entry::introduce).post(entry::join))
        .route(
            "/chat/logout",
            post(async |web: State, _: Chatter, headers: HeaderMap| web.sign_out(&headers, Area::Chat).await),
        )
        .route("/chat/events", get(events::stream))
        .route("/chat/send", post(input::send))
        .route("/chat/tap", post(input::tap))
        .route("/chat/seen", post(input::seen))
        .route("/chat/export", get(input::download))
        .route("/choose/{member}/{token}", get(choosing::ask).post(choosing::confirm))
        .layer(Extension(browsers))
}
