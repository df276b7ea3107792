//! The built-in engine: a streaming tool-calling loop over any OpenAI-compatible chat API.

mod completion;
mod context_tools;
mod dialect;
mod provider;
mod run;
mod server;

pub(super) use provider::Provider;
pub(super) use run::Run;
pub use server::{Server, ServerKind};
