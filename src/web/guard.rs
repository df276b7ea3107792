//! What holds for every page: no other site can post to it, frame it, or have it load anything.

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::site::State;
use crate::config::Settings;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn guard(web: State, request: Request, next: Next) -> Response {
    let mut response = if request.method().is_safe() || is_our_own(&web.config.get(), request.headers()) {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "That came from another site, so it was refused.").into_response()
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Every browser sends one of these two headers with a post, and no page can change them.
fn is_our_own(settings: &Settings, headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(headers, "host"))
                || settings
                    .public_url
                    .as_ref()
                    .is_some_and(|url| url.url().origin().ascii_serialization() == origin)
        }
        (None, None) => true,
    }
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
