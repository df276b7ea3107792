//! `appliance config`.

use anyhow::Result;
use serde_json::Value;

use super::output::columns;
use crate::config::Loaded;
use crate::text;

const VALUE_CHARS: usize = 60;

pub fn show(loaded: &Loaded, json: bool) -> Result<String> {
    let settings = loaded.effective();
    if json {
        return Ok(serde_json::to_string_pretty(&settings)?);
    }
    let shown = |value: &Value| match value {
        Value::Null => "(none)".into(),
        Value::String(text) if text.contains(char::is_whitespace) => text::one_line(text, VALUE_CHARS),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    Ok(columns(
        settings.into_iter().map(|setting| [setting.key, shown(&setting.value), setting.source]).collect(),
    ))
}
