//! The one integration-test binary. Most tests drive the real `appliance` through its front door.

#[macro_use]
mod support;

mod agents;
mod catalog;
mod commands;
mod community;
mod conversation;
mod delivery;
mod durability;
mod format;
mod grounding;
mod harness;
mod history;
mod https;
mod import;
mod intake;
mod lifecycle;
mod limits;
mod mcp_server;
mod operations;
mod outside_tools;
mod packaging;
mod promises;
mod providers;
mod queue;
mod released;
mod safety;
mod search;
mod server;
mod settings;
mod structure;
mod supervision;
mod svc;
mod torture;
mod web;
