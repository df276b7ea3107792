//! A community's own AI host. `docs/architecture.md` is the map.
//!
//! This library exists for the binary and its tests. It is not a stable interface.

pub mod assets;
pub mod auth;
pub mod channels;
pub mod cli;
pub mod clock;
pub mod community;
pub mod config;
pub mod connector;
pub mod console;
pub mod delivery;
pub mod diagnosis;
pub mod engine;
pub mod files;
pub mod health;
pub mod http;
pub mod ids;
pub mod import;
pub mod jobs;
pub mod lifecycle;
pub mod matching;
pub mod mcp;
pub mod messaging;
pub mod operations;
pub mod safety;
pub mod search;
pub mod server;
pub mod services;
pub mod store;
pub mod text;
pub mod web;
pub mod wording;
