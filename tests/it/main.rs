//! The one integration-test binary. Most tests drive the real `appliance` through its front door.

#[macro_use]
mod support;

mod commands;
mod conversation;
mod delivery;
mod durability;
mod format;
mod history;
mod intake;
mod limits;
mod providers;
mod queue;
mod server;
mod settings;
