//! Cookies, and trading a link for one.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};

use super::error::{Answer, PageError};
use super::guard::text;
use super::site::Web;
use crate::auth::keys::{self, Holder, Purpose};
use crate::clock::SECOND;
use crate::config;

/// The operator and a member can be signed in side by side, each with a cookie of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Area {
    Console,
    Chat,
}

impl Area {
    fn of(holder: Holder) -> Self {
        if holder == Holder::Operator { Self::Console } else { Self::Chat }
    }

    fn place(self) -> &'static str {
        if self == Self::Console { "admin" } else { "chat" }
    }
}

/// Asking for one counts a use of a link, good or bad, and refuses whoever has made too many.
pub struct LinkUse;

impl FromRequestParts<Arc<Web>> for LinkUse {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, web: &Arc<Web>) -> Result<Self, PageError> {
        let ConnectInfo::<SocketAddr>(peer) =
            parts.extensions.get().context("the listener gave no address")?;
        web.link_uses.check(*peer, &parts.headers).map(|()| Self)
    }
}

impl Web {
    /// Who is signed in at `area`, and their session's key.
    pub async fn session(&self, headers: &HeaderMap, area: Area) -> Result<Option<(Holder, String)>> {
        let name = self.cookie_name(area);
        let cookies = headers
            .get_all(header::COOKIE)
            .into_iter()
            .filter_map(|line| line.to_str().ok())
            .flat_map(Cookie::split_parse);
        let Some(cookie) = cookies.flatten().find(|cookie| cookie.name() == name) else {
            return Ok(None);
        };
        let key = cookie.value().to_owned();
        self.store
            .read(move |db| {
                Ok(keys::holder(db, Purpose::Session, &key)?
                    .filter(|holder| Area::of(*holder) == area)
                    .map(|holder| (holder, key)))
            })
            .await
    }

    /// Uses up the key in a sign-in link. `None` if it opens nothing at `area`.
    pub async fn sign_in(&self, headers: &HeaderMap, area: Area, key: String) -> Result<Option<Response>> {
        let trade = self.store.write(move |tx| {
            let Some(holder) =
                keys::holder(tx, Purpose::SignIn, &key)?.filter(|holder| Area::of(*holder) == area)
            else {
                return Ok(None);
            };
            keys::revoke(tx, &key)?;
            Ok(Some((holder, keys::issue(tx, Purpose::Session, holder)?)))
        });
        Ok(trade.await?.map(|(holder, key)| {
            self.with_session(headers, holder, &key, Redirect::to(&format!("/{}", area.place())))
        }))
    }

    pub async fn sign_out(&self, headers: &HeaderMap, area: Area) -> Answer {
        if let Some((_, key)) = self.session(headers, area).await? {
            self.store.write(move |tx| keys::revoke(tx, &key)).await?;
        }
        Ok((
            [(header::SET_COOKIE, self.cookie(headers, area, "", 0))],
            Redirect::to(&format!("/{}/login", area.place())),
        )
            .into_response())
    }

    pub fn with_session(
        &self,
        headers: &HeaderMap,
        holder: Holder,
        key: &str,
        response: impl IntoResponse,
    ) -> Response {
        let cookie = self.cookie(headers, Area::of(holder), key, holder.keeps(Purpose::Session) / SECOND);
        ([(header::SET_COOKIE, cookie)], response).into_response()
    }

    /// Lax rather than Strict, or a link opened from another app would arrive without it.
    fn cookie(&self, headers: &HeaderMap, area: Area, key: &str, seconds: i64) -> String {
        let host = text(headers, "host").map(|host| host.rsplit_once(':').map_or(host, |(name, _)| name));
        let is_public_https =
            self.config.get().public_url.as_ref().is_some_and(|url| url.url().scheme() == "https");
        // A tunnel to the same server is plain HTTP to loopback, and comes through no proxy.
        let is_tunnel = host.is_some_and(config::is_loopback) && !headers.contains_key("x-forwarded-for");
        let is_https = text(headers, "x-forwarded-proto") == Some("https") || (is_public_https && !is_tunnel);
        Cookie::build((self.cookie_name(area), key))
            .path("/")
            .max_age(cookie::time::Duration::seconds(seconds))
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(is_https)
            .to_string()
    }

    fn cookie_name(&self, area: Area) -> String {
        format!("appliance_{}_{}", area.place(), self.cookie_mark)
    }
}
