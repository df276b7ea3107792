//! First-run set-up: a model, a bot, and the community. Each is tried for real before it is saved.

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use axum::{Form, Json};
use qrcodegen::{QrCode, QrCodeEcc};
use serde::Deserialize;
use serde_json::{Value, json};

use super::settings::{self, Submitted};
use crate::auth::invites;
use crate::community::organisers;
use crate::config::{Loaded, WebUrl};
use crate::delivery::platforms;
use crate::operations::checks;
use crate::store::{self, Tx};
use crate::web::error::{Answer, PageError};
use crate::web::{State, Web};
use crate::{assets, channels};

/// The name under which the store notes that set-up has been gone through, if only to skip it all.
pub const FINISHED: &str = "web.set_up";

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Step {
    Model,
    /// Lists the provider's models, and saves nothing.
    Models,
    Bot,
    Community,
    Done,
}

impl Step {
    fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Models => "models",
            Self::Bot => channels::SET_UP.0,
            Self::Community => "community",
            Self::Done => "done",
        }
    }
}

impl TryFrom<String> for Step {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let all = [Self::Model, Self::Models, Self::Bot, Self::Community, Self::Done];
        all.into_iter().find(|step| step.name() == name).ok_or("set-up has no such step")
    }
}

pub async fn page(web: State, Path(step): Path<Step>) -> Answer {
    show(&web, step, Value::Null).await
}

pub async fn take(web: State, Path(step): Path<Step>, Form(form): Form<Submitted>) -> Answer {
    let config = &web.config;
    let loaded = config.sources().map_err(PageError::refusal)?;
    let changes = match step {
        Step::Model | Step::Models => model_changes(&loaded, form)?,
        Step::Bot => {
            settings::changes(&loaded, &without_blank(form, channels::SET_UP.1), &[channels::SET_UP.1])?
        }
        Step::Community => settings::changes(&loaded, &form, &["community.", "limits."])?,
        Step::Done => return finish(&web).await,
    };
    let tried = config.try_out(&changes).map_err(PageError::refusal)?;
    let next = match step {
        Step::Models => {
            return Ok(
                Json(checks::models(&web.client, &tried).await.map_err(PageError::refusal)?).into_response()
            );
        }
        Step::Model => {
            checks::model(&web.client, &tried).await.map(|_| Step::Bot).map_err(PageError::refusal)?
        }
        Step::Bot => {
            let (id, bot) = channels::find_bot(&web.client, &tried).await.map_err(PageError::refusal)?;
            web.store.write(move |tx| platforms::describe(tx, &id, &bot)).await.map(|()| Step::Community)?
        }
        Step::Community | Step::Done => Step::Done,
    };
    config.save(&changes).map_err(PageError::refusal)?;
    if step == Step::Community {
        finish(&web).await
    } else {
        Ok(Redirect::to(&format!("/admin/setup/{}", next.name())).into_response())
    }
}

/// A key that is left blank stays, but only for the server that it was given for.
pub fn model_changes(loaded: &Loaded, form: Submitted) -> Result<Vec<(String, String)>, PageError> {
    let mut changes = settings::changes(
        loaded,
        &without_blank(form, "model.key"),
        &["model.url", "model.key", "model.name", "model.mode"],
    )?;
    let value =
        |key: &str| changes.iter().find(|(changed, _)| changed == key).map(|(_, value)| value.clone());
    let origin = |url: Option<&WebUrl>| url.map(|url| url.url().origin());
    let known = &loaded.settings.model;
    let has_moved = value("model.url")
        .is_some_and(|url| origin(WebUrl::try_from(url).ok().as_ref()) != origin(known.url.as_ref()));
    if has_moved && known.key.is_some() && value("model.key").is_none() {
        changes.push(("model.key".into(), String::new()));
    }
    Ok(changes)
}

fn without_blank(mut form: Submitted, secret: &str) -> Submitted {
    form.retain(|key, value| key != secret || !value.trim().is_empty());
    form
}

/// Until an organiser can be notified, the bot's link is the one that makes the operator one.
async fn finish(web: &Web) -> Answer {
    let has_bot = channels::has_bot(&web.config.get());
    let finish = move |tx: &Tx<'_>| {
        store::set_value(tx, FINISHED, "yes")?;
        (has_bot && !organisers::any_notifiable(tx)?).then(|| invites::issue_for_operator(tx)).transpose()
    };
    let link = web.store.write(finish).await?.and_then(|issued| issued.link);
    show(web, Step::Done, json!(link)).await
}

async fn show(web: &Web, step: Step, organisers_link: Value) -> Answer {
    let loaded = web.config.sources().map_err(PageError::refusal)?;
    let bot = web
        .store
        .read(platforms::listings)
        .await?
        .into_iter()
        .next()
        .filter(|_| channels::has_bot(&loaded.settings));
    let link = organisers_link.as_str().map(Into::into).or(bot.as_ref().map(|bot| bot.link.clone()));
    let providers = providers()?;
    let model = &loaded.settings.model;
    let is_hosted = model.url.as_ref().is_some_and(|url| url.url().scheme() == "https");
    let is_chosen = |provider: &&Value| is_hosted && provider["model"] == json!(model.name);
    let prices = providers.iter().find(is_chosen).map(|provider| &provider["prices"]);
    let values = json!({
        "step": if step == Step::Models { Step::Model.name() } else { step.name() },
        "settings": settings::by_key(&loaded),
        "file": loaded.file,
        "providers": providers,
        "prices": prices,
        "bot": bot.map(|bot| bot.username),
        "link": link,
        "is_organisers": !organisers_link.is_null(),
        "code": link.as_deref().and_then(qr_code),
    });
    web.console("setup", values)
}

/// The providers to choose from. In a container, 127.0.0.1 is the container, so a local one gets the host's name.
fn providers() -> anyhow::Result<Vec<Value>> {
    let mut providers: Vec<Value> = serde_json::from_str(&assets::file("web/providers.json"))?;
    let Some(host) = container_host() else { return Ok(providers) };
    for provider in providers.iter_mut().filter(|provider| provider["container_note"].is_string()) {
        let text = |field: &str| provider[field].as_str().unwrap_or_default();
        let (url, note) =
            (text("url").replace("127.0.0.1", host), [text("container_note"), text("note")].join(" "));
        (provider["url"], provider["note"]) = (url.into(), note.into());
    }
    Ok(providers)
}

/// The name of the machine outside, if this runs in a container.
fn container_host() -> Option<&'static str> {
    if std::env::var_os("container").is_some_and(|runtime| runtime == "podman") {
        Some("host.containers.internal")
    } else {
        std::fs::exists("/.dockerenv").unwrap_or(false).then_some("host.docker.internal")
    }
}

/// An SVG path with a unit square for each dark module.
fn qr_code(link: &str) -> Option<Value> {
    let code = QrCode::encode_text(link, QrCodeEcc::Medium).ok()?;
    let modules = (0..code.size()).flat_map(|y| (0..code.size()).map(move |x| (x, y)));
    let path: String =
        modules.filter(|(x, y)| code.get_module(*x, *y)).map(|(x, y)| format!("M{x} {y}h1v1h-1z")).collect();
    Some(json!({ "size": code.size(), "path": path }))
}
