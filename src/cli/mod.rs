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
mod output;
mod owner;
mod reference;
mod round;
mod safety;
mod start;
mod svc;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::Config;
use crate::server;

use output::print;
use start::{Needs, Start};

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
    let mut start = Start::new(settings.into_flags(matches));
    dispatch(command, &mut start).map_err(|error| start.explain(error))
}

fn dispatch(command: Command, start: &mut Start) -> Result<ExitCode> {
    let mut settings = || start.load(Needs::Data).map(|loaded| loaded.settings);
    match command {
        Command::Serve { demo, notify_socket } => serve(start, demo, notify_socket),
        Command::Login(arguments) => print(&block_on(login::run(&settings()?, arguments))?),
        Command::Invite(arguments) => print(&block_on(invite::run(&settings()?, arguments))?),
        Command::Round(arguments) => print(&block_on(round::run(&settings()?, arguments))?),
        Command::Agent(arguments) => print(&block_on(agent::run(&settings()?, arguments))?),
        Command::Jobs(arguments) => print(&block_on(jobs::run(&settings()?, arguments))?),
        Command::Safety(arguments) => print(&block_on(safety::run(&settings()?, arguments))?),
        Command::Verify(arguments) => {
            print(&block_on(verify::run(&start.load(arguments.needs())?.settings, arguments))?)
        }
        Command::Config { json } => print(&config::show(&start.load_with_notices()?, json)?),
        Command::Import(source) => print(&block_on(import::run(&start.load(Needs::Data)?, source))?),
        Command::Svc(arguments) => {
            return block_on(svc::run(start.load(Needs::Services)?.settings, arguments));
        }
        Command::Operations(command) => return block_on(operations::run(start.load(Needs::Data), command)),
        Command::Completions { shell } => print(&reference::completions(definition(), shell)?),
        Command::Man { folder } => reference::write_man_pages(definition(), &folder),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn serve(start: &mut Start, is_demo: bool, notify_socket: Option<String>) -> Result<()> {
    if notify_socket.is_none() {
        server::systemd::hide_socket()?;
    }
    let demo = is_demo.then(|| server::Demo::prepare(&mut start.flags)).transpose()?;
    let settings = start.load_with_notices()?.settings;
    block_on(server::serve(Config::new(settings, start.flags.clone()), demo, notify_socket))
}

/// One thread: the work is waiting on others, and the store has threads of its own.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}
