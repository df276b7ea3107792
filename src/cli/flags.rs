//! The flags that set settings. Every command takes them.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::config::{Entry, Flags};

const SET: &str = "set";

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingFlags {
    /// The settings file [default: appliance.toml here, else in the data folder, else in /etc/appliance]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where data is kept
    #[arg(long, global = true, value_name = "FOLDER")]
    data_dir: Option<String>,
    /// The address to listen on
    #[arg(long, global = true, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Serve HTTPS under this name, with a certificate from Let's Encrypt, whose terms this accepts
    #[arg(long, global = true, value_name = "NAME")]
    domain: Option<String>,
    /// The HTTPS address at which members and chat services reach this server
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
    /// The stack whose services and tools to use
    #[arg(long, global = true, value_name = "NAME")]
    stack: Option<String>,
    /// Where services, recipes and stacks are kept
    #[arg(long, global = true, value_name = "FOLDER")]
    catalog_dir: Option<String>,
    /// text or json
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<String>,
}

/// Adds `--set` to a command and all below it. As a global flag, those given after a
/// subcommand would silently replace those given before it.
pub fn with_set(command: Command) -> Command {
    let set =
        Arg::new(SET).long(SET).value_name("KEY=VALUE").value_parser(key_and_value).action(ArgAction::Append);
    command
        .arg(set.help("Any setting, as in --set community.consent=auto").help_heading("Settings"))
        .mut_subcommands(with_set)
}

impl SettingFlags {
    pub fn into_flags(self, matches: &ArgMatches) -> Flags {
        let named = [
            ("data_dir", "--data-dir", self.data_dir),
            ("listen", "--listen", self.listen),
            ("domain", "--domain", self.domain),
            ("public_url", "--public-url", self.public_url),
            ("model.url", "--model-url", self.model_url),
            ("model.name", "--model", self.model),
            ("harness.url", "--harness-url", self.harness_url),
            ("stack", "--stack", self.stack),
            ("catalog_dir", "--catalog-dir", self.catalog_dir),
            ("log.format", "--log-format", self.log_format),
        ];
        let named = named.into_iter().filter_map(|(key, flag, value)| {
            Some(Entry { key: key.into(), value: value?, source: flag.into() })
        });
        let levels = std::iter::successors(Some(matches), |level| level.subcommand().map(|(_, below)| below));
        let set = levels
            .filter_map(|level| level.get_many::<(String, String)>(SET))
            .flatten()
            .cloned()
            .map(|(key, value)| Entry { source: format!("--set {key}"), key, value });
        Flags { file: self.config, entries: set.chain(named).collect(), ..Flags::default() }
    }
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.trim().into(), value.into()))
        .ok_or("expected KEY=VALUE, as in community.consent=auto")
}
