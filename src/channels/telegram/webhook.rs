//! `POST /webhook/telegram`. Any 2xx deletes the update at Telegram, so 200 comes only after the commit.

use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::routing::post;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use subtle::ConstantTimeEq;

use super::bot::{Bot, INTAKE};
use super::switch::Switch;
use super::update::Update;
use crate::health;

const BODY_BYTES: usize = 1 << 20;
const BODY_TIME: Duration = Duration::from_secs(20);

pub fn routes(switch: Arc<Switch>) -> Router {
    Router::new().route("/webhook/telegram", post(receive)).with_state(switch)
}

/// Anyone can post here, so refusals are logged at a limited rate and do not count against health.
async fn receive(State(switch): State<Arc<Switch>>, request: Request) -> (StatusCode, &'static str) {
    static WARNINGS: LazyLock<DefaultDirectRateLimiter> =
        LazyLock::new(|| RateLimiter::direct(Quota::per_minute(NonZeroU32::MIN)));
    let Some(telegram) = switch.current() else { return (StatusCode::NOT_FOUND, "Telegram is off\n") };
    let (status, reason) = take(&telegram, request).await;
    if status.is_success() {
        telegram.health.set(INTAKE, health::State::Ok);
    } else if status.is_client_error() && WARNINGS.check().is_ok() {
        tracing::warn!("refused a webhook request: {}", reason.trim_end());
    }
    (status, reason)
}

async fn take(telegram: &Bot, request: Request) -> (StatusCode, &'static str) {
    let Some(secret) = &telegram.webhook_secret else {
        return (
            StatusCode::NOT_FOUND,
            "this bot polls for updates; set telegram.mode to webhook to post them\n",
        );
    };
    let given =
        request.headers().get("x-telegram-bot-api-secret-token").map_or(&[][..], |value| value.as_bytes());
    if !bool::from(given.ct_eq(secret.as_bytes())) {
        return (StatusCode::UNAUTHORIZED, "the secret token does not match telegram.webhook_secret\n");
    }
    let body =
        match tokio::time::timeout(BODY_TIME, axum::body::to_bytes(request.into_body(), BODY_BYTES)).await {
            Ok(Ok(body)) => body,
            Ok(Err(_)) => return (StatusCode::PAYLOAD_TOO_LARGE, "an update is at most 1 MiB\n"),
            Err(_) => return (StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time\n"),
        };
    let Some(update) = Update::parse(&body) else {
        return (StatusCode::BAD_REQUEST, "expected a Telegram update: a JSON object with an update_id\n");
    };
    if !telegram.knows_its_messages().await {
        return (StatusCode::SERVICE_UNAVAILABLE, "Telegram has not said which bot this is; send it again\n");
    }
    match telegram.take_in(&[update]).await {
        Ok(()) => (StatusCode::OK, ""),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the update could not be stored; send it again\n"),
    }
}
