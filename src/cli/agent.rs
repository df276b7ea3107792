//! `appliance agent`.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::output::columns;
use crate::config::Settings;
use crate::files;
use crate::messaging::endpoints::{self, Listed, Tokens};
use crate::messaging::history::ExportPage;
use crate::server::control::{self, Request};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make an endpoint, and print its address and tokens
    Add {
        name: String,
        /// Also serve it without a token on this loopback port, to every user of this machine. 0 picks one.
        #[arg(long)]
        port: Option<u16>,
        /// Leave it to the `register` tool to name the agent
        #[arg(long)]
        unregistered: bool,
    },
    /// List the endpoints
    List,
    /// Make new tokens, and end the old ones
    Rotate { name: String },
    /// Remove an agent and its inbox. Its name is never reused.
    Remove {
        name: String,
        /// Erase the content of its posts too
        #[arg(long)]
        erase: bool,
    },
    /// Print an agent's firewall policy, or replace it with a file's
    Policy { name: String, file: Option<PathBuf> },
    /// Print one of an agent's conversations, for `appliance verify FILE`
    Export { name: String, address: String },
}

pub async fn run(settings: &Settings, Arguments { action, json }: Arguments) -> Result<String> {
    let data_dir = &settings.data_dir;
    let (value, plain) = match action {
        Action::Add { name, port, unregistered } => {
            let port = port.map(free_port).transpose()?;
            let tokens = control::send(
                data_dir,
                Request::AddAgent { name: name.clone(), port, is_registered: !unregistered },
            )
            .await?;
            credentials(settings, &name, port, tokens)
        }
        Action::Rotate { name } => credentials(
            settings,
            &name,
            None,
            control::send(data_dir, Request::RotateAgent { name: name.clone() }).await?,
        ),
        Action::Remove { name, erase } => {
            control::send::<()>(data_dir, Request::RemoveAgent { name: name.clone(), erase }).await?;
            (json!({ "removed": name }), Some(format!("Removed {name}.")))
        }
        Action::List => list(settings, control::send(data_dir, Request::Agents).await?),
        Action::Policy { name, file } => {
            let read = |path: PathBuf| {
                let content =
                    files::read(&path)?.with_context(|| format!("{} does not exist", path.display()))?;
                serde_json::from_str(&content).with_context(|| format!("read {}", path.display()))
            };
            (
                control::send(
                    data_dir,
                    Request::AgentPolicy { name, replacement: file.map(read).transpose()? },
                )
                .await?,
                None,
            )
        }
        Action::Export { name, address } => return export(data_dir, &name, &address).await,
    };
    plain.filter(|_| !json).map_or_else(|| Ok(serde_json::to_string_pretty(&value)?), Ok)
}

async fn export(data_dir: &Path, name: &str, address: &str) -> Result<String> {
    #[derive(Serialize)]
    struct Export {
        #[serde(flatten)]
        seal: Value,
        records: Vec<Box<RawValue>>,
    }
    let mut records = Vec::new();
    loop {
        let request = Request::ExportConversation {
            name: name.into(),
            address: address.into(),
            from: records.len().try_into()?,
        };
        let page: ExportPage = control::send(data_dir, request).await?;
        ensure!(
            !page.records.is_empty(),
            "records are missing from this conversation; `appliance verify` says where"
        );
        records.extend(page.records);
        if let Some(seal) = page.seal {
            return Ok(serde_json::to_string_pretty(&Export { seal, records })?);
        }
    }
}

fn credentials(
    settings: &Settings,
    name: &str,
    port: Option<u16>,
    Tokens { owner, runtime }: Tokens,
) -> (Value, Option<String>) {
    let (url, local_url) = (url(settings, name), port.map(local_url));
    let local =
        local_url.as_ref().map(|url| format!("local url      {url} (no token)\n")).unwrap_or_default();
    let plain = format!(
        "url            {url}\n{local}owner token    {owner}\nruntime token  {runtime}\n\nThe tokens are not shown again."
    );
    (
        json!({ "name": name, "url": url, "token": owner, "runtime_token": runtime, "local_url": local_url }),
        Some(plain),
    )
}

fn list(settings: &Settings, agents: Vec<Listed>) -> (Value, Option<String>) {
    let rows: Vec<Value> = agents
        .iter()
        .map(|agent| json!({ "name": agent.name, "address": agent.address, "url": url(settings, &agent.name), "local_url": agent.port.map(local_url), "pending": agent.pending }))
        .collect();
    let cell = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.as_i64().map_or("-".into(), |count| count.to_string()), Into::into)
    };
    let cells = rows
        .iter()
        .map(|row| ["name", "address", "pending", "url", "local_url"].map(|field| cell(&row[field])));
    let table = columns(
        std::iter::once(["NAME", "ADDRESS", "PENDING", "URL", "LOCAL URL"].map(String::from))
            .chain(cells)
            .collect(),
    );
    (
        json!(rows),
        Some(if rows.is_empty() { "No agents. `appliance agent add NAME` makes one.".into() } else { table }),
    )
}

fn url(settings: &Settings, name: &str) -> String {
    endpoints::url(&settings.base_url(settings.listen.0), name)
}

fn local_url(port: u16) -> String {
    format!("http://127.0.0.1:{port}/mcp")
}

fn free_port(port: u16) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot use port {port}; choose another, or 0 for any"))?;
    Ok(listener.local_addr()?.port())
}
