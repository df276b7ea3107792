//! Sidecar services, by the same operations as `appliance svc`.

use axum::extract::Path;
use serde::Deserialize;
use serde_json::json;

use super::view::done;
use crate::services::{Services, Up, Voice};
use crate::web::error::{Answer, PageError};
use crate::web::{State, Web};

const LOG_LINES: u32 = 300;

pub async fn page(web: State) -> Answer {
    let listed = async { services(&web)?.list().await }.await;
    let mut tools = web.health.parts();
    tools.retain(|part, _| part.starts_with("tools:"));
    let (stack, fault) =
        (web.config.get().stack.clone(), listed.as_ref().err().map(|error| format!("{error:#}")));
    web.console("services", json!({ "rows": listed.ok(), "fault": fault, "stack": stack, "tools": tools }))
}

pub async fn logs(web: State, Path(name): Path<String>) -> Answer {
    let log = async { services(&web)?.log_text(&name, LOG_LINES).await }.await;
    let fault = log.as_ref().err().map(|error| format!("{error:#}"));
    web.console("service", json!({ "name": name, "log": log.ok(), "fault": fault, "lines": LOG_LINES }))
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Up,
    Down,
}

pub async fn act(web: State, Path((name, action)): Path<(String, Action)>) -> Answer {
    let services = services(&web).map_err(PageError::refusal)?;
    // A task of its own, so that closing the page does not stop a build half way.
    let change = tokio::spawn(async move {
        match action {
            Action::Up => services.up(&name, Up::default()).await.map(|_| "up"),
            Action::Down => services.down(&name, false).await.map(|_| "down"),
        }
    });
    done("/admin/services", change.await.map_err(anyhow::Error::new)?.map_err(PageError::refusal)?)
}

fn services(web: &Web) -> anyhow::Result<Services> {
    Services::new(web.config.get(), Voice::Log)
}
