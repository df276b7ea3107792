//! The commands that look after a server.

mod backup;
mod doctor;
mod export;
mod health;
mod rehearse;
mod signals;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::cli::output::print;
use crate::config::Loaded;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Try the settings, the data, the channels and the models, and say what to fix
    Doctor {
        /// Instead, play conversations with the model on a made-up community: a built-in dozen, or those in FILE
        #[arg(long, value_name = "FILE")]
        rehearse: Option<Option<PathBuf>>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Ask the running server how it is. Fails if it does not answer, or cannot write.
    Health {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write the database and the settings to one file, also while the server runs
    Backup(backup::Backup),
    /// Check a backup and put it in data_dir. Stop `serve` first.
    Restore(backup::Restore),
    /// Write members, introductions, reports and agents as JSON Lines or CSV
    Export(export::Arguments),
}

/// `loaded` is an error if the settings cannot be read, which is for `doctor` to report.
pub async fn run(loaded: Result<Loaded>, command: Command) -> Result<ExitCode> {
    let (text, is_well) = match command {
        Command::Doctor { rehearse: Some(file), json } => {
            rehearse::run(&loaded?.settings, file.as_deref(), json).await?
        }
        Command::Doctor { rehearse: None, json } => doctor::run(loaded, json).await?,
        Command::Health { json } => health::run(&loaded?.settings, json).await?,
        Command::Backup(arguments) => (backup::take(&loaded?, arguments).await?, true),
        Command::Restore(arguments) => (backup::restore(&loaded?, arguments)?, true),
        Command::Export(arguments) => {
            return export::run(&loaded?.settings, arguments).await.map(|()| ExitCode::SUCCESS);
        }
    };
    print(&text).map(|()| if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
