//! `appliance login`.

use anyhow::Result;
use serde_json::json;

use crate::config::Settings;
use crate::server::control::{self, Request};
use crate::server::welcome;

#[derive(clap::Args)]
pub struct Arguments {
    /// First end every other session and link of the console
    #[arg(long)]
    sign_out_others: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(settings: &Settings, Arguments { sign_out_others, json }: Arguments) -> Result<String> {
    let request =
        Request::Login { base_url: settings.base_url(settings.listen.0), signs_out: sign_out_others };
    let link: String = control::send(&settings.data_dir, request).await?;
    Ok(if json { json!({ "link": link }).to_string() } else { welcome::instructions(&link) })
}
