//! `appliance verify`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::output::progress;
use super::start::Needs;
use crate::config::Settings;
use crate::messaging::verify::{self, Verified};
use crate::server::control::{self, Request};

#[derive(clap::Args)]
pub struct Arguments {
    /// A conversation from `appliance agent export` [default: everything in the store]
    file: Option<PathBuf>,
    /// The key that must have signed it, as `appliance verify` prints on its own server
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn needs(&self) -> Needs {
        if self.file.is_some() { Needs::Nothing } else { Needs::Data }
    }
}

pub async fn run(settings: &Settings, Arguments { file, key, json }: Arguments) -> Result<String> {
    let _bar = progress("checking each signature")?;
    let verified: Verified = match &file {
        None => control::send(&settings.data_dir, Request::Verify).await?,
        Some(path) => {
            let read = || {
                anyhow::Ok(serde_json::from_str(
                    std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'),
                )?)
            };
            verify::export(&read().with_context(|| format!("read {}", path.display()))?)?
        }
    };
    let signer = &verified.appliance_key;
    ensure!(key.as_ref().is_none_or(|key| key == signer), "it is whole, but signed by another key: {signer}");
    if json {
        return Ok(serde_json::to_string_pretty(&verified)?);
    }
    let caution = if file.is_some() && key.is_none() {
        "\nAnyone can make a key: pass --key to require the one that you trust."
    } else {
        ""
    };
    let Verified { conversations, records, without_content, .. } = verified;
    Ok(format!(
        "All is whole. Conversations: {conversations}. Records: {records}, {without_content} of them without content.\nSigned by {signer}{caution}"
    ))
}
