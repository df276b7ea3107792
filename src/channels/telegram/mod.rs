//! The Telegram channel: wire formats only, no rules.

pub mod api;
mod bot;
pub mod doctor;
pub mod entities;
mod intake;
mod polling;
pub mod seen;
mod sending;
mod setup;
mod switch;
mod update;
mod webhook;

pub use bot::PLATFORM;
pub use seen::PARTS;
pub use switch::Switch;
pub use webhook::routes;
