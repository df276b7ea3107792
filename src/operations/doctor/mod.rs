//! Tries everything that a server depends on, whether or not one is running, and changes nothing.

mod data;
mod providers;
mod runtime;

use anyhow::Result;
use serde::Serialize;

use super::status::{self, Report};
use crate::config::Loaded;
use crate::diagnosis::{Finding, Running, Status, failure, off, ok, warning};
use crate::store::Folder;
use crate::{channels, http};

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    /// What was found and, unless that is fine, what to do.
    pub detail: String,
}

enum Server {
    Stopped,
    Answering(Report<String>),
    /// Something holds `data_dir`, but `/health` cannot be read.
    Silent(anyhow::Error),
}

pub async fn examine(loaded: Result<Loaded>) -> Result<Vec<Check>> {
    let loaded = match loaded {
        Ok(loaded) => loaded,
        Err(error) => {
            let finding = Err(failure(error, "Correct that, and the other checks can run."));
            return Ok(vec![check(("settings", finding))]);
        }
    };
    let (settings, client) = (&loaded.settings, &http::client()?);
    let on_disk = settings.clone();
    let on_disk = tokio::task::spawn_blocking(move || data::examine(&on_disk));
    let server = match status::ask(settings).await {
        Ok(report) => Server::Answering(report),
        Err(error) if Folder::is_in_use(&settings.data_dir) => Server::Silent(error),
        Err(_) => Server::Stopped,
    };
    let running = match &server {
        Server::Stopped => Running::No,
        Server::Answering(report) => Running::Answering(&report.parts),
        Server::Silent(_) => Running::Silent,
    };
    let (on_disk, channels, model, embeddings, harness, screener, runtime) = tokio::join!(
        on_disk,
        channels::examine(client, settings, running),
        providers::model(client, settings),
        providers::embeddings(client, settings),
        providers::harness(client, settings),
        providers::screener(client, settings),
        runtime::examine(settings, running),
    );
    let harness = if data::has_stranded_copies(settings) {
        warning(
            "It still holds an erased conversation. Set harness.url again until the server has deleted that.",
        )
    } else {
        harness
    };
    let certificate = examine_certificate(&server).map(|finding| ("certificate", finding));
    let first = [("settings", examine_settings(&loaded)), ("server", examine_server(server))];
    let last = [
        ("model", model),
        ("embeddings", embeddings),
        ("harnessd", harness),
        ("screener", screener),
        ("containers", runtime),
    ];
    Ok(first.into_iter().chain(certificate).chain(on_disk?).chain(channels).chain(last).map(check).collect())
}

fn check((name, finding): (&'static str, Finding)) -> Check {
    let (status, detail) = finding.unwrap_or_else(|error| (Status::Failed, format!("{error:#}")));
    Check { name, status, detail }
}

fn examine_settings(loaded: &Loaded) -> Finding {
    loaded
        .settings
        .wording()
        .map_err(|error| failure(error, "Correct wording_dir or community.language."))?;
    match &loaded.notices()[..] {
        [] => ok("The settings and the wording load."),
        notices => warning(notices.join(" ")),
    }
}

/// `None` unless a server is running with HTTPS of its own.
fn examine_certificate(server: &Server) -> Option<Finding> {
    let Server::Answering(report) = server else { return None };
    let state = |part| report.parts.get(part).map(String::as_str);
    Some(match (state(http::CERTIFICATE)?, state(http::RENEWAL)) {
        ("ok", Some("down")) => warning("It is valid, but could not be renewed. The server's log says why."),
        ("ok", _) => ok("It is valid."),
        ("untried", _) => warning("The server is asking for one."),
        _ => Err(anyhow::anyhow!("The server has no valid certificate. Its log says what to check.")),
    })
}

fn examine_server(server: Server) -> Finding {
    match server {
        Server::Stopped => off("It is not running. `appliance serve` starts it."),
        Server::Silent(error) => warning(failure(format!("data_dir is in use, but {error:#}"), "")),
        Server::Answering(report) => match report.status {
            status::Status::Ok => ok("It is running."),
            // That goes by each part's last use, which the other checks may have overtaken.
            status::Status::Degraded => warning(format!(
                "It is running, but these failed when last used: {}. Its log has the reasons.",
                report.degraded.join(", ")
            )),
            status::Status::Down => {
                anyhow::bail!(
                    "It cannot write its database. Check the free space and permissions of data_dir."
                )
            }
        },
    }
}
