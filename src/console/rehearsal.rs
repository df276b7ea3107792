//! A rehearsal of a model, started from set-up. It can take minutes, so it runs on while its page looks in.

use std::sync::Arc;

use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

use super::settings::Submitted;
use super::setup;
use crate::channels::web::markdown;
use crate::config::Settings;
use crate::operations::rehearsal::{self, Report, script};
use crate::web::State;
use crate::web::error::{Answer, PageError};

const PART: &str = "/admin/rehearsal";

/// The latest rehearsal since the server started.
#[derive(Default)]
pub struct Latest {
    run: Mutex<Option<Run>>,
}

#[derive(Clone, Serialize)]
struct Run {
    #[serde(skip)]
    settings: Arc<Settings>,
    done: usize,
    of: usize,
    report: Option<Report>,
    error: Option<String>,
}

impl Run {
    fn is_over(&self) -> bool {
        self.report.is_some() || self.error.is_some()
    }
}

/// The part of set-up's page that shows it.
pub async fn part(web: State, shared: Extension<Arc<Latest>>) -> Answer {
    let Some(run) = shared.run.lock().clone() else {
        return web.console("rehearsal", json!({ "run": null }));
    };
    let outcomes = run.report.iter().flat_map(|report| &report.conversations);
    let replies =
        outcomes.map(|outcome| Vec::from_iter(outcome.replies.iter().map(|reply| markdown::html(reply))));
    let (model, saved) = (&run.settings.model, web.config.get());
    let values = json!({
        "name": model.name,
        "url": model.url,
        "is_saved": saved.model == *model,
        "replies": Vec::from_iter(replies),
        "is_over": run.is_over(),
        "run": run,
    });
    web.console("rehearsal", values)
}

/// Rehearses the model in set-up's form, without saving it.
pub async fn start(web: State, shared: Extension<Arc<Latest>>, Form(form): Form<Submitted>) -> Answer {
    let config = &web.config;
    let changes = setup::model_changes(&config.sources().map_err(PageError::refusal)?, form)?;
    let settings = Arc::new(config.try_out(&changes).map_err(PageError::refusal)?);
    let conversations = script::read(None)?;
    let mut latest = shared.run.lock();
    match latest.as_ref().filter(|run| !run.is_over()) {
        // A second tap joins the first, and pays for nothing.
        Some(run) if run.settings.model == settings.model => return Ok(Redirect::to(PART).into_response()),
        Some(run) => {
            return Err(PageError::refusal(format!(
                "Another model is being rehearsed, and has had {} of {} conversations. Try again when that is over.",
                run.done, run.of
            )));
        }
        None => {}
    }
    *latest =
        Some(Run { settings: settings.clone(), done: 0, of: conversations.len(), report: None, error: None });

    drop(latest);
    let web = web.0.clone();
    tokio::spawn(async move {
        let update = |change: &dyn Fn(&mut Run)| shared.run.lock().iter_mut().for_each(change);
        let played =
            rehearsal::rehearse(&web.client, &settings, &conversations, || update(&|run| run.done += 1))
                .await;
        let (error, report) = (played.as_ref().err().map(|error| format!("{error:#}")), played.ok());
        update(&|run| (run.report, run.error) = (report.clone(), error.clone()));
    });
    Ok(Redirect::to(PART).into_response())
}
