//! The built-in engine: a streaming tool-calling loop over any OpenAI-compatible chat API.

mod answer;
mod chat_api;
mod completion;
mod context_tools;
mod dialect;
mod endpoint;
mod provider;
mod request;
mod responses_api;
mod run;
mod server;

pub(super) use provider::Provider;
pub(super) use run::Run;
pub use server::{Server, ServerKind};
