//! How often one client may try links, good or bad.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;

use axum::http::{HeaderMap, StatusCode};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::error::PageError;

const TRIES_A_MINUTE: NonZeroU32 = NonZeroU32::new(20).unwrap();
const MAX_ADDRESSES: usize = 10_000;

pub struct LinkLimiter(DefaultKeyedRateLimiter<IpAddr>);

impl Default for LinkLimiter {
    fn default() -> Self {
        Self(RateLimiter::keyed(Quota::per_minute(TRIES_A_MINUTE)))
    }
}

impl LinkLimiter {
    pub(super) fn check(&self, peer: SocketAddr, headers: &HeaderMap) -> Result<(), PageError> {
        // Only a proxy on this machine or its network is believed, and only about its own client.
        let is_near = match peer.ip().to_canonical() {
            IpAddr::V4(ip) => ip.is_loopback() || ip.is_private(),
            IpAddr::V6(ip) => ip.is_loopback() || ip.is_unique_local(),
        };
        let forwarded = headers
            .get("x-forwarded-for")
            .and_then(|chain| chain.to_str().ok())
            .and_then(|chain| chain.rsplit(',').next()?.trim().parse().ok());
        let client = crate::http::subscriber(forwarded.filter(|_| is_near).unwrap_or(peer.ip()));
        if self.0.len() > MAX_ADDRESSES {
            self.0.retain_recent();
        }
        self.0.check_key(&client).map_err(|_| {
            PageError(
                StatusCode::TOO_MANY_REQUESTS,
                "Too many tries. Wait a minute, then open the link again.".into(),
            )
        })
    }
}
