//! Cookies, and trading a link for one.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::Web;
use super::fault::{Answer, Fault};
use super::guard::text;
use crate::clock::SECOND;
use crate::community::keys::{self, Holder, Purpose};
use crate::config;

const TRIES_A_MINUTE: NonZeroU32 = NonZeroU32::new(20).unwrap();
const MOST_ADDRESSES: usize = 10_000;

/// The operator and a member can be signed in side by side, each with a cookie of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Door {
    Console,
    Chat,
}

impl Door {
    fn of(holder: Holder) -> Self {
        if holder == Holder::Operator { Self::Console } else { Self::Chat }
    }

    fn place(self) -> &'static str {
        if self == Self::Console { "admin" } else { "chat" }
    }
}

pub struct Limiter(DefaultKeyedRateLimiter<IpAddr>);

impl Limiter {
    pub fn new() -> Self {
        Self(RateLimiter::keyed(Quota::per_minute(TRIES_A_MINUTE)))
    }

    fn check(&self, peer: SocketAddr, headers: &HeaderMap) -> Result<(), Fault> {
        // Only a proxy on this machine or its network is believed, and only about its own client.
        let is_near = match peer.ip().to_canonical() {
            IpAddr::V4(ip) => ip.is_loopback() || ip.is_private(),
            IpAddr::V6(ip) => ip.is_loopback() || ip.is_unique_local(),
        };
        let forwarded =
            text(headers, "x-forwarded-for").and_then(|chain| chain.rsplit(',').next()?.trim().parse().ok());
        let client = crate::http::subscriber(forwarded.filter(|_| is_near).unwrap_or(peer.ip()));
        if self.0.len() > MOST_ADDRESSES {
            self.0.retain_recent();
        }
        self.0.check_key(&client).map_err(|_| {
            Fault(
                StatusCode::TOO_MANY_REQUESTS,
                "Too many tries. Wait a minute, then open the link again.".into(),
            )
        })
    }
}

/// Asking for one counts a use of a link, good or bad, and refuses whoever has made too many.
pub struct LinkUse;

impl FromRequestParts<Arc<Web>> for LinkUse {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, web: &Arc<Web>) -> Result<Self, Fault> {
        let ConnectInfo(peer) = parts.extensions.get().context("the listener gave no address")?;
        web.sign_ins.check(*peer, &parts.headers).map(|()| Self)
    }
}

impl Web {
    /// Who is signed in at `door`, and their session's key.
    pub(super) async fn session(&self, headers: &HeaderMap, door: Door) -> Result<Option<(Holder, String)>> {
        let name = self.cookie_name(door);
        let cookies = headers
            .get_all(header::COOKIE)
            .into_iter()
            .filter_map(|line| line.to_str().ok())
            .flat_map(|line| line.split(';'));
        let Some((_, key)) =
            cookies.filter_map(|cookie| cookie.trim().split_once('=')).find(|(found, _)| *found == name)
        else {
            return Ok(None);
        };
        let key = key.to_owned();
        self.store
            .read(move |db| {
                Ok(keys::holder(db, Purpose::Session, &key)?
                    .filter(|holder| Door::of(*holder) == door)
                    .map(|holder| (holder, key)))
            })
            .await
    }

    /// Uses up the key in a sign-in link. `None` if it opens nothing at `door`.
    pub(super) async fn sign_in(
        &self,
        headers: &HeaderMap,
        door: Door,
        key: String,
    ) -> Result<Option<Response>> {
        let trade = self.store.write(move |tx| {
            let Some(holder) =
                keys::holder(tx, Purpose::SignIn, &key)?.filter(|holder| Door::of(*holder) == door)
            else {
                return Ok(None);
            };
            keys::revoke(tx, &key)?;
            Ok(Some((holder, keys::issue(tx, Purpose::Session, holder)?)))
        });
        Ok(trade.await?.map(|(holder, key)| {
            self.with_session(headers, holder, &key, Redirect::to(&format!("/{}", door.place())))
        }))
    }

    pub(super) async fn sign_out(&self, headers: &HeaderMap, door: Door) -> Answer {
        if let Some((_, key)) = self.session(headers, door).await? {
            self.store.write(move |tx| keys::revoke(tx, &key)).await?;
        }
        Ok((
            [(header::SET_COOKIE, self.cookie(headers, door, "", 0))],
            Redirect::to(&format!("/{}/login", door.place())),
        )
            .into_response())
    }

    pub(super) fn with_session(
        &self,
        headers: &HeaderMap,
        holder: Holder,
        key: &str,
        response: impl IntoResponse,
    ) -> Response {
        let cookie = self.cookie(headers, Door::of(holder), key, holder.keeps(Purpose::Session) / SECOND);
        ([(header::SET_COOKIE, cookie)], response).into_response()
    }

    /// Lax rather than Strict, or a link opened from another app would arrive without it.
    fn cookie(&self, headers: &HeaderMap, door: Door, key: &str, seconds: i64) -> String {
        let host = text(headers, "host").map(|host| host.rsplit_once(':').map_or(host, |(name, _)| name));
        let is_public_https =
            self.connector.config.get().public_url.as_ref().is_some_and(|url| url.url().scheme() == "https");
        // A tunnel to the same server is plain HTTP to loopback, and comes through no proxy.
        let is_tunnel = host.is_some_and(config::is_loopback) && !headers.contains_key("x-forwarded-for");
        let is_https = text(headers, "x-forwarded-proto") == Some("https") || (is_public_https && !is_tunnel);
        format!(
            "{}={key}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{}",
            self.cookie_name(door),
            if is_https { "; Secure" } else { "" }
        )
    }

    fn cookie_name(&self, door: Door) -> String {
        format!("appliance_{}_{}", door.place(), self.mark)
    }
}
