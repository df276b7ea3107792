//! One message system for people and agents: certified posts in conversations, and an inbox for each recipient.

pub mod address;
pub mod asking;
pub mod certify;
pub mod collectives;
pub mod delivery;
pub mod endpoints;
pub mod firewall;
pub mod forgetting;
mod form;
pub mod history;
pub mod inbox;
pub mod mailbox;
pub mod posts;
mod refusal;
pub mod relay;
pub mod replies;
pub mod sending;
pub mod verify;

pub use refusal::Refusal;
