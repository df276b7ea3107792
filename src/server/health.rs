//! `GET /health`.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};

use crate::health::Health;
use crate::operations::status::{self, Report, Status};
use crate::store::Store;

pub fn routes(store: Store, health: Health) -> Router {
    Router::new().route("/health", get(report)).with_state((store, health))
}

/// Only a dead store is an error. Restarting this process would not bring back anything else.
async fn report(State((store, health)): State<(Store, Health)>) -> (StatusCode, Json<Report>) {
    let report = status::report(&store, &health).await;
    let code = if report.status == Status::Down { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    (code, Json(report))
}
