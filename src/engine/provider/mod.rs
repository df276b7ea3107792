//! One call to a model, in whatever way its provider wants to be asked.

mod answer;
mod chat_api;
mod client;
mod completion;
mod dialect;
mod endpoint;
mod request;
mod responses_api;
mod server;

pub(super) use client::Provider;
pub(super) use request::Request;
pub(super) use server::{Server, ServerKind};
