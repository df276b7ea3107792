//! `appliance svc`.

use std::collections::BTreeMap;
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Serialize;

use super::output::{columns, print};
use crate::config::Settings;
use crate::services::catalog::Catalog;
use crate::services::{Change, Client, Row, Services, Up, Voice, scaffold};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Args)]
struct Names {
    /// [default: the services of --stack]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Build if need be, start, and wait until healthy. It does nothing if all is current.
    Up {
        #[command(flatten)]
        names: Names,
        /// Give up a stable port for another, when some other program has taken it
        #[arg(long)]
        new_port: bool,
    },
    /// Remove the container and keep its data. It stays down until `up`.
    Down {
        #[command(flatten)]
        names: Names,
        /// Destroy its data, password and stable port too
        #[arg(long, requires = "names")]
        purge: bool,
    },
    /// Replace the container, keeping its data
    Recreate(Names),
    /// Show each service's state, health, address and drift
    List,
    /// Show a service's log
    Logs {
        name: String,
        /// Keep printing new lines
        #[arg(long, short)]
        follow: bool,
        /// How many of the last lines to start with
        #[arg(long, default_value_t = 200, value_name = "LINES")]
        tail: u32,
    },
    /// Run a service's sync command inside its container
    Sync { name: String },
    /// Print the variables that a client needs. They may include a password.
    Env {
        #[command(flatten)]
        names: Names,
        #[arg(long, value_enum, default_value = "shell")]
        format: Format,
        /// Where the client runs
        #[arg(long = "for", value_enum, default_value = "host")]
        client: Client,
    },
    /// Write a working service, recipe and stack into the catalog
    New { name: String },
    /// Print the JSON Schema of service.yaml, for editors
    Schema,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Shell,
    Dotenv,
    Json,
}

pub async fn run(settings: Settings, Arguments { action, json }: Arguments) -> Result<ExitCode> {
    let settings = Arc::new(settings);
    let services = || Services::new(settings.clone(), Voice::Terminal);
    let bring_up = async |names: Names, how: Up<'_>| {
        change_each(&names.resolve(&settings)?, json, async |name| services()?.up(name, how).await).await
    };
    match action {
        Action::Up { names, new_port } => bring_up(names, Up { new_port, ..Up::default() }).await?,
        Action::Recreate(names) => bring_up(names, Up { recreate: true, ..Up::default() }).await?,
        Action::Down { names, purge } => {
            change_each(&names.resolve(&settings)?, json, async |name| services()?.down(name, purge).await)
                .await?
        }
        Action::List => show(&services()?.list().await?, json, |rows| table(rows))?,
        Action::Logs { name, follow, tail } => {
            return Ok(passed_on(services()?.logs(&name, follow, tail).await?));
        }
        Action::Sync { name } => return Ok(passed_on(services()?.sync(&name).await?)),
        Action::Env { names, format, client } => {
            let variables = services()?.client_env(&names.resolve(&settings)?, client).await?;
            show(&variables, json || matches!(format, Format::Json), |variables| {
                assignments(variables, format)
            })?;
        }
        Action::New { name } => show(&scaffold::write(&settings.catalog_dir, &name)?, json, |files| {
            let written: String = files.iter().map(|file| format!("wrote {}\n", file.display())).collect();
            format!(
                "{written}\nEdit tools.py, list its tools in recipe.yaml, then run: appliance serve --stack {name}"
            )
        })?,
        Action::Schema => print(&scaffold::schema()?)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Names {
    fn resolve(self, settings: &Settings) -> Result<Vec<String>> {
        if !self.names.is_empty() {
            return Ok(self.names);
        }
        let stack = Catalog::new(&settings.catalog_dir)
            .stack(settings.stack.as_ref().context("name a service, or a stack with --stack")?)?;
        stack.notices.iter().for_each(|notice| eprintln!("{notice}"));
        Ok(stack.services)
    }
}

/// One at a time, since a later service may need an earlier one.
async fn change_each(names: &[String], json: bool, act: impl AsyncFn(&str) -> Result<Change>) -> Result<()> {
    let mut changes = Vec::new();
    for name in names {
        let change = act(name).await?;
        if !json {
            let address =
                change.address.as_ref().map(|address| format!(", at {address}")).unwrap_or_default();
            let reason = change.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
            print(&format!("{name}: {}{reason}{address}", change.result.replace('_', " ")))?;
        }
        changes.push(change);
    }
    if json { print(&serde_json::to_string_pretty(&changes)?) } else { Ok(()) }
}

fn show<T: Serialize>(value: &T, json: bool, as_text: impl FnOnce(&T) -> String) -> Result<()> {
    print(&if json { serde_json::to_string_pretty(value)? } else { as_text(value) })
}

fn passed_on(status: ExitStatus) -> ExitCode {
    status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}

fn table(rows: &[Row]) -> String {
    let cells = rows.iter().map(|row| {
        let health = row.healthy.map_or("-", |is_healthy| if is_healthy { "healthy" } else { "unhealthy" });
        let [project, address] = [&row.project, &row.address].map(|cell| cell.as_deref().unwrap_or("-"));
        [
            &row.name,
            project,
            &row.state,
            health,
            address,
            row.drift.unwrap_or("-"),
            row.note.as_deref().unwrap_or_default(),
        ]
        .map(String::from)
    });
    columns(
        std::iter::once(["NAME", "PROJECT", "STATE", "HEALTH", "ADDRESS", "DRIFT", ""].map(String::from))
            .chain(cells)
            .collect(),
    )
}

fn assignments(variables: &BTreeMap<String, String>, format: Format) -> String {
    let line = |(name, value): (&String, &String)| {
        // Left bare where that is safe, since `--env-file` takes quotes for part of the value.
        let is_plain =
            value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:@,+=%".contains(&byte));
        match format {
            Format::Dotenv if is_plain => format!("{name}={value}\n"),
            Format::Dotenv => format!(
                "{name}=\"{}\"\n",
                value.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$").replace('\n', "\\n")
            ),
            _ => format!("export {name}='{}'\n", value.replace('\'', r"'\''")),
        }
    };
    variables.iter().map(line).collect()
}
