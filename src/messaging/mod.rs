//! One message system for people and agents: posts in conversations, and an inbox for each recipient.

pub mod inbox;
pub mod posts;
pub mod relay;
