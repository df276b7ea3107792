//! `GET /health`.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::health::{self, Health};
use crate::store::Store;

pub fn routes(store: Store, health: Health) -> Router {
    Router::new().route("/health", get(report)).with_state((store, health))
}

/// Only a dead store is an error. Restarting this process would not bring back anything else.
async fn report(State((store, health)): State<(Store, Health)>) -> (StatusCode, Json<Value>) {
    let is_writable = store.is_writable().await;
    let mut parts = health.parts();
    parts.insert("store".into(), if is_writable { health::State::Ok } else { health::State::Down });
    let (code, status) = match parts.values().any(|state| *state == health::State::Down) {
        _ if !is_writable => (StatusCode::SERVICE_UNAVAILABLE, "down"),
        true => (StatusCode::OK, "degraded"),
        false => (StatusCode::OK, "ok"),
    };
    (code, Json(json!({ "status": status, "parts": parts })))
}
