//! HTTP, within bounds both ways.

mod client;
mod listener;
mod slots;

pub use client::{body, builder, client, describe, events, lines, retry_after};
pub use listener::{ACME_PROTOCOL, CERTIFICATE, RENEWAL, Tls, bearer, serve, serve_with};
pub use slots::subscriber;
