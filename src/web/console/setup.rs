//! First-run set-up: a model, a bot, and the community. Each is tried for real before it is saved.

use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use axum::{Form, Json};
use qrcodegen::{QrCode, QrCodeEcc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::settings::{self, Submitted};
use crate::assets;
use crate::community::invites;
use crate::community::organisers;
use crate::config::{Loaded, WebUrl};
use crate::operations::checks;
use crate::store::{self, Tx};
use crate::web::fault::{Answer, Fault};
use crate::web::{State, Web};

/// The name under which the store notes that set-up has been gone through, if only to skip it all.
pub const FINISHED: &str = "web.set_up";

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Model,
    /// Lists the provider's models, and saves nothing.
    Models,
    Telegram,
    Community,
    Done,
}

pub async fn page(web: State, Path(step): Path<Step>) -> Answer {
    show(&web, step, Value::Null).await
}

pub async fn take(web: State, Path(step): Path<Step>, Form(form): Form<Submitted>) -> Answer {
    let config = &web.connector.config;
    let loaded = config.sources().map_err(Fault::refusal)?;
    let changes = match step {
        Step::Model | Step::Models => model_changes(&loaded, form)?,
        Step::Telegram => {
            settings::changes(&loaded, &without_blank(form, "telegram.token"), &["telegram.token"])?
        }
        Step::Community => settings::changes(&loaded, &form, &["community.", "limits."])?,
        Step::Done => return finish(&web).await,
    };
    let tried = config.try_out(&changes).map_err(Fault::refusal)?;
    let next = match step {
        Step::Models => {
            return Ok(
                Json(checks::models(&web.client, &tried).await.map_err(Fault::refusal)?).into_response()
            );
        }
        Step::Model => {
            checks::model(&web.client, &tried).await.map(|_| "telegram").map_err(Fault::refusal)?
        }
        Step::Telegram => {
            let bot = checks::telegram_token(&web.client, &tried).await.map_err(Fault::refusal)?;
            web.store
                .write(move |tx| store::set_value(tx, invites::BOT_USERNAME, &bot))
                .await
                .map(|()| "community")?
        }
        Step::Community | Step::Done => "done",
    };
    config.save(&changes).map_err(Fault::refusal)?;
    if step == Step::Community {
        finish(&web).await
    } else {
        Ok(Redirect::to(&format!("/admin/setup/{next}")).into_response())
    }
}

/// A key that is left blank stays, but only for the server that it was given for.
pub fn model_changes(loaded: &Loaded, form: Submitted) -> Result<Vec<(String, String)>, Fault> {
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

/// Until an organiser is on Telegram, the bot's link is the one that makes the operator one.
async fn finish(web: &Web) -> Answer {
    let has_bot = web.connector.config.get().telegram.token.is_some();
    let finish = move |tx: &Tx<'_>| {
        store::set_value(tx, FINISHED, "yes")?;
        (has_bot && !organisers::any_on_telegram(tx)?).then(|| invites::issue_for_operator(tx)).transpose()
    };
    let link = web.store.write(finish).await?.and_then(|issued| issued.link);
    show(web, Step::Done, json!(link)).await
}

async fn show(web: &Web, step: Step, organisers_link: Value) -> Answer {
    let loaded = web.connector.config.sources().map_err(Fault::refusal)?;
    let bot = web
        .store
        .read(|db| store::value(db, invites::BOT_USERNAME))
        .await?
        .filter(|_| loaded.settings.telegram.token.is_some());
    let link =
        organisers_link.as_str().map(Into::into).or(bot.as_ref().map(|bot| format!("https://t.me/{bot}")));
    let providers = providers()?;
    let model = &loaded.settings.model;
    let is_hosted = model.url.as_ref().is_some_and(|url| url.url().scheme() == "https");
    let is_chosen = |provider: &&Value| is_hosted && provider["model"] == json!(model.name);
    let prices = providers.iter().find(is_chosen).map(|provider| &provider["prices"]);
    let values = json!({
        "step": if step == Step::Models { Step::Model } else { step },
        "settings": settings::by_key(&loaded),
        "file": loaded.file,
        "providers": providers,
        "prices": prices,
        "bot": bot,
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
