//! The commands that look after a server.

mod export;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::config::Loaded;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write members, introductions, reports and agents as JSON Lines or CSV
    Export(export::Arguments),
}

/// `loaded` is an error if the settings cannot be read, which is for `doctor` to report.
pub async fn run(loaded: Result<Loaded>, command: Command) -> Result<ExitCode> {
    match command {
        Command::Export(arguments) => export::run(&loaded?.settings, arguments).await,
    }
    .map(|()| ExitCode::SUCCESS)
}

/// Shows on standard error if that is a terminal, and goes when it is dropped.
fn progress(template: &str) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template(&format!("{{spinner}} {template}"))?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    Ok(bar)
}
