//! The commands that look after a server.

use std::process::ExitCode;

use anyhow::Result;

use crate::config::Loaded;

#[derive(clap::Subcommand)]
pub enum Command {}

/// `loaded` is an error if the settings cannot be read, which is for `doctor` to report.
pub async fn run(_loaded: Result<Loaded>, command: Command) -> Result<ExitCode> {
    match command {}
}
