//! `appliance safety`.

use anyhow::Result;

use crate::clock;
use crate::config::Settings;
use crate::safety::events::Event;
use crate::server::control::{self, Request};

#[derive(clap::Args)]
pub struct Arguments {
    /// The most to list, newest first
    #[arg(long, default_value_t = 50)]
    limit: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(settings: &Settings, Arguments { limit, json }: Arguments) -> Result<String> {
    let events: Vec<Event> = control::send(&settings.data_dir, Request::SafetyEvents { limit }).await?;
    if json {
        return Ok(serde_json::to_string_pretty(&events)?);
    }
    let line = |event: &Event| {
        format!(
            "{}  {:8} {}  {}\n",
            clock::date_time(event.at),
            event.subject,
            event.handle,
            event.categories.0.join(", ")
        )
    };
    Ok(if events.is_empty() { "Nothing has been blocked.".into() } else { events.iter().map(line).collect() })
}
