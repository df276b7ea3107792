//! The command line: it parses, loads the settings, and hands over.

mod agent;
mod config;
mod flags;
mod import;
mod invite;
mod jobs;
mod logging;
mod login;
mod operations;
mod owner;
mod reference;
mod round;
mod safety;
mod svc;
mod verify;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::{Config, Flags, Loaded};
use crate::server;

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (", env!("COMMIT"), ")");

/// A community's own AI host.
#[derive(Parser)]
#[command(version = VERSION, after_help = "To start: appliance serve, and open the link that it prints")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: flags::SettingFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Run the bot and its console
    Serve {
        /// Run a throwaway community of made-up members instead. It needs no keys
        #[arg(long)]
        demo: bool,
        #[arg(long = server::systemd::SOCKET_FLAG, hide = true)]
        notify_socket: Option<String>,
    },
    /// Print a link that signs you in to the console, once
    Login(login::Arguments),
    /// Make a link that lets someone join, or become an organiser
    Invite(invite::Arguments),
    /// Show whom a round would pair, or hold one now
    Round(round::Arguments),
    /// Run sidecar services, whose tools the Connector can use
    Svc(svc::Arguments),
    /// Give software agents endpoints of their own
    Agent(agent::Arguments),
    /// Check the signatures and chains of all posts, or of an exported conversation
    Verify(verify::Arguments),
    /// Show every setting and where its value came from, with secrets masked
    Config {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the work that failed for good, or run it again
    Jobs(jobs::Arguments),
    /// List what the screener has blocked
    Safety(safety::Arguments),
    #[command(flatten)]
    Operations(operations::Command),
    /// Bring another system's data over
    #[command(subcommand)]
    Import(import::Source),
    /// Print a script that completes these commands in your shell
    Completions { shell: reference::Shell },
    /// Write a man page for each command
    #[command(hide = true)]
    Man {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

fn definition() -> clap::Command {
    flags::with_set(Cli::command())
}

pub fn main() -> ExitCode {
    match run(&definition().get_matches()) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let Cli { command, settings } = Cli::from_arg_matches(matches)?;
    match command {
        Command::Completions { shell } => print(&reference::completions(definition(), shell)?),
        Command::Man { folder } => reference::write_man_pages(definition(), &folder),
        command => {
            let checks_a_file =
                matches.subcommand_matches("verify").is_some_and(|verify| verify.contains_id("file"));
            let needs_no_data = checks_a_file || matches!(command, Command::Svc(_));
            return run_with_settings(command, Flags { needs_no_data, ..settings.into_flags(matches) });
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

fn run_with_settings(command: Command, mut flags: Flags) -> Result<ExitCode> {
    if matches!(command, Command::Serve { notify_socket: None, .. }) {
        server::systemd::hide_socket()?;
    }
    let demo = matches!(command, Command::Serve { demo: true, .. })
        .then(|| server::Demo::prepare(&mut flags))
        .transpose()?;
    let loaded = Loaded::read(&flags);
    let mut user = None;
    if let Ok(loaded @ Loaded { settings, .. }) = &loaded {
        logging::start(&settings.log);
        let is_the_owners = match command {
            Command::Svc(_) => {
                loaded.system_file().is_some() || settings.svc.state_dir.starts_with(&settings.data_dir)
            }
            _ => !flags.needs_no_data,
        };
        if is_the_owners {
            user = owner::assume(loaded)?;
        }
    }
    dispatch(command, flags, loaded, demo).map_err(|error| owner::explain(error, user))
}

fn dispatch(
    command: Command,
    flags: Flags,
    loaded: Result<Loaded>,
    demo: Option<server::Demo>,
) -> Result<ExitCode> {
    let (command, loaded) = match command {
        Command::Operations(command) => return block_on(operations::run(loaded, command)),
        command => (command, loaded?),
    };
    if matches!(command, Command::Serve { .. } | Command::Config { .. }) {
        loaded.notices().iter().for_each(|notice| tracing::warn!("{notice}"));
    }
    match command {
        Command::Operations(_) | Command::Completions { .. } | Command::Man { .. } => {
            unreachable!("it has been run above")
        }
        Command::Serve { notify_socket, .. } => {
            block_on(server::serve(Config::new(loaded.settings, flags), demo, notify_socket))
        }
        Command::Login(arguments) => print(&block_on(login::run(&loaded.settings, arguments))?),
        Command::Svc(arguments) => return block_on(svc::run(loaded.settings, arguments)),
        Command::Config { json } => print(&config::show(&loaded, json)?),
        Command::Agent(arguments) => print(&block_on(agent::run(&loaded.settings, arguments))?),
        Command::Invite(arguments) => print(&block_on(invite::run(&loaded.settings, arguments))?),
        Command::Round(arguments) => print(&block_on(round::run(&loaded.settings, arguments))?),
        Command::Verify(arguments) => print(&block_on(verify::run(&loaded.settings, arguments))?),
        Command::Safety(arguments) => print(&block_on(safety::run(&loaded.settings, arguments))?),
        Command::Import(source) => print(&block_on(import::run(&loaded, source))?),
        Command::Jobs(arguments) => print(&block_on(jobs::run(&loaded.settings, arguments))?),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// One thread: the work is waiting on others, and the store has threads of its own.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}

/// Unlike `println!`, it does not mind a reader that has gone, such as `head`.
fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Rows as lines, with their cells lined up.
fn columns<const N: usize>(rows: Vec<[String; N]>) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        row.iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
            .trim_end()
            .to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
