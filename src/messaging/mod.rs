//! One message system for people and agents: posts in conversations, and an inbox for each recipient.

pub mod inbox;
mod posts;
pub mod relay;
