//! The persona and the settings. Those that run programs or name files cannot be changed from a browser.

use std::collections::BTreeMap;

use axum::Form;
use serde_json::{Value, json};

use super::view::done;
use crate::assets;
use crate::config::{Effective, Loaded};
use crate::operations::checks;
use crate::web::State;
use crate::web::error::{Answer, PageError};

const EDITABLE: &[&str] =
    &["community.", "persona.", "rounds.", "limits.", "embeddings.model", "voice.model"];

const IN_PROMPT: [&str; 3] = ["persona.prompt", "community.purpose", "community.questions"];

pub type Submitted = BTreeMap<String, String>;

pub async fn page(web: State) -> Answer {
    let loaded = web.config.sources().map_err(PageError::refusal)?;
    let persona = assets::file("prompts/persona.md");
    web.console(
        "settings",
        json!({ "settings": by_key(&loaded), "file": loaded.file, "persona": persona.trim() }),
    )
}

pub async fn save(web: State, Form(form): Form<Submitted>) -> Answer {
    let config = &web.config;
    let changes = changes(&config.sources().map_err(PageError::refusal)?, &form, EDITABLE)?;
    if changes.iter().any(|(key, _)| IN_PROMPT.contains(&key.as_str())) {
        let tried = config.try_out(&changes).map_err(PageError::refusal)?;
        checks::persona(&web.engine, &tried).await.map_err(PageError::refusal)?;
    }
    config.save(&changes).map_err(PageError::refusal)?;
    done("/admin/settings", "save")
}

/// Each setting as a form shows it. Secrets are masked.
pub fn by_key(loaded: &Loaded) -> Value {
    let shown = |setting: Effective| {
        (
            setting.key.clone(),
            json!({ "value": as_text(&setting), "source": setting.source, "is_fixed": setting.is_fixed }),
        )
    };
    Value::Object(loaded.effective().into_iter().map(shown).collect())
}

/// The fields that differ from what the form showed, so that neither a default nor a mask is written down.
pub fn changes(
    loaded: &Loaded,
    form: &Submitted,
    allowed: &[&str],
) -> Result<Vec<(String, String)>, PageError> {
    if let Some(key) = form.keys().find(|key| !allowed.iter().any(|start| key.starts_with(start))) {
        return Err(PageError::refusal(format!(
            "{key} cannot be changed here; edit {}",
            loaded.file.display()
        )));
    }
    let known = loaded.effective();
    let is_same =
        |key: &str, value: &str| known.iter().any(|setting| setting.key == key && as_text(setting) == value);
    let typed = form.iter().map(|(key, value)| (key.clone(), value.trim().replace("\r\n", "\n")));
    Ok(typed.filter(|(key, value)| !is_same(key, value)).collect())
}

fn as_text(setting: &Effective) -> String {
    match &setting.value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}
