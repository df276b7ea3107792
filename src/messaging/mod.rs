//! One message system for people and agents: certified posts in conversations, and an inbox for each recipient.

pub mod address;
pub mod answering;
pub mod asking;
mod asks;
pub mod certify;
pub mod collectives;
pub mod endpoints;
pub mod firewall;
mod forgetting;
mod form;
pub mod history;
pub mod inbox;
pub mod mailbox;
mod parts;
pub mod posts;
mod refusal;
pub mod relay;
pub mod replies;
pub mod routing;
pub mod sending;
pub mod verify;

pub use forgetting::remove_agent;
pub use parts::PARTS;
pub use refusal::Refusal;
