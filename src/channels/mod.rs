//! The ways in which members reach the Connector. Each folder is one platform's wire format, behind
//! [`crate::delivery::Channel`]. This file is their wiring, and the only other place that names them.

pub mod demo;
pub mod telegram;
pub mod web;

use anyhow::Result;
use reqwest::Client;

use crate::config::Settings;
use crate::delivery::platforms::Listing;
use crate::delivery::{ChannelId, Platform};
use crate::diagnosis::{Finding, Running};
use crate::lifecycle::Part;

/// The platforms that the server has jobs for, whether or not they are set up.
pub const PLATFORMS: [Platform; 2] = [telegram::PLATFORM, web::PLATFORM];

/// The platform of socialagent's users.
pub const IMPORTED: Platform = telegram::PLATFORM;

pub const PARTS: &[Part] = telegram::PARTS;

/// The step of set-up that adds a bot, and the setting that it takes.
pub const SET_UP: (&str, &str) = ("telegram", "telegram.token");

/// Whether the settings give any bot.
pub fn has_bot(settings: &Settings) -> bool {
    settings.telegram.token.is_some()
}

/// Asks its platform for the bot that the step [`SET_UP`] has put in `settings`.
pub async fn find_bot(client: &Client, settings: &Settings) -> Result<(ChannelId, Listing)> {
    telegram::doctor::find_bot(client, settings).await
}

/// Each channel's checks for `doctor`, by name.
pub async fn examine(
    client: &Client,
    settings: &Settings,
    server: Running<'_>,
) -> Vec<(&'static str, Finding)> {
    telegram::doctor::examine(client, settings, server).await
}
