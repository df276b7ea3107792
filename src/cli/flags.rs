//! The flags that set settings. Every command takes them.

use std::path::PathBuf;

use crate::config::{Entry, Flags};

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingFlags {
    /// The settings file [default: appliance.toml here, else in the data folder]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where data is kept
    #[arg(long, global = true, value_name = "FOLDER")]
    data_dir: Option<String>,
    /// The address to listen on
    #[arg(long, global = true, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The HTTPS address at which Telegram can reach this server
    #[arg(long, global = true, value_name = "URL")]
    public_url: Option<String>,
    /// The base address of an OpenAI-compatible API
    #[arg(long, global = true, value_name = "URL")]
    model_url: Option<String>,
    /// The model's name
    #[arg(long, global = true, value_name = "NAME")]
    model: Option<String>,
    /// The address of harnessd, to use it as the engine
    #[arg(long, global = true, value_name = "URL")]
    harness_url: Option<String>,
    /// text or json
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<String>,
    /// Any setting, as in --set community.consent=auto
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
}

impl SettingFlags {
    pub fn into_flags(self) -> Flags {
        let named = [
            ("data_dir", "--data-dir", self.data_dir),
            ("listen", "--listen", self.listen),
            ("public_url", "--public-url", self.public_url),
            ("model.url", "--model-url", self.model_url),
            ("model.name", "--model", self.model),
            ("harness.url", "--harness-url", self.harness_url),
            ("log.format", "--log-format", self.log_format),
        ];
        let named = named.into_iter().filter_map(|(key, flag, value)| {
            Some(Entry { key: key.into(), value: value?, source: flag.into() })
        });
        let set =
            self.set.into_iter().map(|(key, value)| Entry { source: format!("--set {key}"), key, value });
        Flags { file: self.config, entries: set.chain(named).collect() }
    }
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.trim().into(), value.into()))
        .ok_or("expected KEY=VALUE, as in community.consent=auto")
}
