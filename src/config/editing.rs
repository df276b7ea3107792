//! Changing the settings file for the operator, with their comments and layout kept.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use toml_edit::{DocumentMut, Item, Table, Value};

use super::{Config, Loaded, Settings};
use crate::files;

/// Keys and their new values. An empty value goes back to the default.
pub type Changes = [(String, String)];

impl Config {
    /// The settings as they would be after `changes`.
    pub fn try_out(&self, changes: &Changes) -> Result<Settings> {
        self.draft(changes).map(|(_, _, settings)| settings)
    }

    /// Writes `changes` to the settings file, and applies them. Nothing is written unless all are valid.
    pub fn save(&self, changes: &Changes) -> Result<()> {
        let (path, draft, settings) = self.draft(changes)?;
        settings.wording()?;
        files::replace(&path, &draft)?;
        self.reload().map(drop)
    }

    fn draft(&self, changes: &Changes) -> Result<(PathBuf, String, Settings)> {
        let loaded = self.sources()?;
        let known = loaded.effective();
        // It has just been read without fault, so the parser has no line to quote.
        let mut file: DocumentMut = files::read(&loaded.file)?.unwrap_or_default().parse()?;
        for (key, value) in changes {
            let setting = known
                .iter()
                .find(|setting| setting.key == *key)
                .with_context(|| format!("there is no setting {key}"))?;
            if setting.is_fixed {
                bail!("{key} is set by {}; change it there", setting.source);
            }
            let is_text = setting.value.is_string() || setting.value.is_null();
            set(&mut file, key, &value.trim().replace("\r\n", "\n"), is_text);
        }
        let draft = file.to_string();
        let settings = Loaded::read_as_if(&self.flags, Some(&draft))?.settings;
        Ok((loaded.file, draft, settings))
    }
}

fn set(file: &mut DocumentMut, key: &str, text: &str, is_text: bool) {
    let (holder, name) = match key.split_once('.') {
        Some((section, name)) => (file.entry(section).or_insert(Item::Table(Table::new())), name),
        None => (file.as_item_mut(), key),
    };
    let plain = text
        .parse::<Value>()
        .ok()
        .filter(|value| !is_text && (value.is_integer() || value.is_float() || value.is_bool()));
    let mut value = plain.unwrap_or_else(|| text.into());
    // An unset key stays as an empty one, since its comments hang on it.
    match holder.get(name).and_then(Item::as_value) {
        Some(old) => *value.decor_mut() = old.decor().clone(),
        None if text.is_empty() => return,
        None => {}
    }
    holder[name] = Item::Value(value);
}
