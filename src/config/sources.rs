//! Reads the settings file, `.env` and the environment into entries that remember their origin.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use figment::providers::Serialized;
use figment::value::{Dict, Map};
use figment::{Metadata, Profile, Provider};

use super::settings::ALIASES;
use crate::files;

const PREFIX: &str = "APPLIANCE_";
/// Stands in for `$` while `.env` is parsed.
const DOLLAR: &str = "\u{f8ff}";

/// One value for one key. `source` names the exact variable, file or flag.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub value: String,
    pub source: String,
}

impl Provider for Entry {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.source.clone())
    }

    fn data(&self) -> Result<Map<Profile, Dict>, figment::Error> {
        Serialized::default(&self.key, self.value.trim()).data()
    }
}

/// Variables from one place, and how to describe that place after a variable's name.
pub struct Variables {
    pairs: Vec<(String, String)>,
    place: &'static str,
}

impl Variables {
    pub fn from_environment() -> Self {
        let pairs = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
            .collect();
        Self { pairs, place: "" }
    }

    /// `.env` in the working folder, if there is one.
    pub fn from_dotenv() -> Result<Self> {
        let path = Path::new(".env");
        // Python's virtual environments often have this name.
        let text = if path.is_dir() { String::new() } else { files::read(path)?.unwrap_or_default() };
        // Only `${NAME}` is expanded. The library would also turn "$20 a month" into " a month".
        let text = text
            .replace('$', DOLLAR)
            .replace(&format!("{DOLLAR}{{"), "${")
            .replace(&format!("\\{DOLLAR}"), "\\$");
        let pairs = dotenvy::from_read_iter(text.as_bytes())
            .map(|line| match line {
                Ok((name, value)) => Ok((name.to_uppercase(), value.replace(DOLLAR, "$"))),
                // The library's message quotes the line, which may hold a secret.
                Err(dotenvy::Error::LineParse(line, _)) => {
                    let start = line.lines().next().unwrap_or_default().trim();
                    let number = text.lines().position(|line| line.contains(start)).unwrap_or(0) + 1;
                    bail!(".env line {number}: expected NAME=value; put a value with spaces or quotes inside quotes")
                }
                Err(other) => Err(other).context("read .env"),
            })
            .collect::<Result<_>>()?;
        Ok(Self { pairs, place: " in .env" })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The settings among them. A key's own variable comes last, so that it wins over an alias.
    pub fn entries(&self) -> Vec<Entry> {
        let aliased =
            ALIASES.iter().filter_map(|(name, key)| Some((*name, key.to_string(), self.get(name)?)));
        let own = self.pairs.iter().filter_map(|(name, value)| {
            let key = name.strip_prefix(PREFIX)?.to_lowercase().replace("__", ".");
            Some((name.as_str(), key, value.as_str()))
        });
        aliased
            .chain(own)
            .map(|(name, key, value)| Entry {
                key,
                value: value.into(),
                source: format!("{name}{}", self.place),
            })
            .collect()
    }
}

/// The variable that sets `key`.
pub fn variable_of(key: &str) -> String {
    format!("{PREFIX}{}", key.replace('.', "__").to_uppercase())
}

/// The entries of the TOML file at `path`, which says `text`.
pub fn file_entries(path: &Path, text: &str) -> Result<Vec<Entry>> {
    // The library's full message quotes the line, which may hold a secret.
    let table: toml::Table = toml::from_str(text).map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
        let line = before.iter().filter(|byte| **byte == b'\n').count() + 1;
        anyhow!("{} line {line}: {}", path.display(), error.message())
    })?;

    let mut entries = Vec::new();
    let mut pending: Vec<(String, toml::Value)> = table.into_iter().collect();
    while let Some((key, value)) = pending.pop() {
        if let toml::Value::Table(table) = value {
            pending.extend(table.into_iter().map(|(name, value)| (format!("{key}.{name}"), value)));
            continue;
        }
        let mut value = as_text(&value).with_context(|| {
            format!("{key} in {}: expected text, a number, true or false", path.display())
        })?;
        // So that the same file finds the same data from any working folder.
        if key.ends_with("_dir") && !value.is_empty() && !value.starts_with("~/") {
            value = path.with_file_name("").join(value).to_string_lossy().into();
        }
        entries.push(Entry { key, value, source: path.display().to_string() });
    }
    Ok(entries)
}

/// Every layer is read as text, so that one set of rules checks them all.
fn as_text(value: &toml::Value) -> Option<String> {
    match value {
        toml::Value::String(text) => Some(text.clone()),
        toml::Value::Integer(number) => Some(number.to_string()),
        toml::Value::Float(number) => Some(number.to_string()),
        toml::Value::Boolean(flag) => Some(flag.to_string()),
        toml::Value::Array(items) => Some(items.iter().map(as_text).collect::<Option<Vec<_>>>()?.join("\n")),
        toml::Value::Datetime(_) | toml::Value::Table(_) => None,
    }
}
