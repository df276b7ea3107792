//! How a request to a page fails.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::store::Unavailable;

/// It is sent as plain text, which a form shows beside its button.
pub struct PageError(pub StatusCode, pub String);

pub type Answer = Result<Response, PageError>;

impl PageError {
    /// Something that whoever asked can put right.
    pub fn refusal(reason: impl std::fmt::Display) -> Self {
        Self(StatusCode::BAD_REQUEST, format!("{reason:#}"))
    }

    pub fn missing(what: &str) -> Self {
        Self(StatusCode::NOT_FOUND, format!("There is no such {what}, or not any more."))
    }
}

impl From<anyhow::Error> for PageError {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("a page failed: {error:#}");
        if error.is::<Unavailable>() {
            Self(
                StatusCode::SERVICE_UNAVAILABLE,
                "The server's disk takes nothing just now, so that was not done.".into(),
            )
        } else {
            Self(
                StatusCode::INTERNAL_SERVER_ERROR,
                "Something went wrong. The server's log has the reason.".into(),
            )
        }
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
