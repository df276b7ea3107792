//! Stacks the sources, checks the result, and can say where each value came from.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use figment::Figment;
use serde::Serialize;
use serde_json::Value;

use super::settings::{ALIASES, Settings, from_home};
use super::sources::{self, Entry, Variables};
use crate::files;

const DEFAULT: &str = "default";
pub const FILE_NAME: &str = "appliance.toml";

/// What the command line adds to the other sources.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub file: Option<PathBuf>,
    pub entries: Vec<Entry>,
    /// If any are given, only the variables for keys that start with one of these count.
    pub variables_for: &'static [&'static str],
    /// The command can do without the packaged service's settings, if this user may not read them.
    pub needs_no_data: bool,
}

/// Checked settings, with their origins.
pub struct Loaded {
    pub settings: Settings,
    /// socialagent's `DATABASE_URL`, which only `import` reads.
    pub postgres_url: Option<String>,
    /// The settings file, which need not exist.
    pub file: PathBuf,
    layers: Figment,
}

/// One setting as `appliance config` shows it. Secrets are already masked.
#[derive(Serialize)]
pub struct Effective {
    pub key: String,
    pub value: Value,
    pub source: String,
    pub variables: Vec<String>,
    /// It comes from a variable or a flag, so the file cannot change it.
    #[serde(skip)]
    pub is_fixed: bool,
}

impl Loaded {
    /// Reads defaults < file < `.env` < environment < flags.
    pub fn read(flags: &Flags) -> Result<Self> {
        Self::read_as_if(flags, None)
    }

    /// The same, as if the file said `draft`.
    pub(super) fn read_as_if(flags: &Flags, draft: Option<&str>) -> Result<Self> {
        let variables = [Variables::from_dotenv()?, Variables::from_environment()];
        let mut above: Vec<Entry> = variables.iter().flat_map(Variables::entries).collect();
        above.retain(|entry| {
            flags.variables_for.is_empty()
                || flags.variables_for.iter().any(|start| entry.key.starts_with(start))
        });
        above.extend(flags.entries.iter().cloned());
        above.retain(is_set);

        let keys: Vec<String> = flatten(&Settings::default()).into_iter().map(|(key, _)| key).collect();
        let mut layers = Figment::new();
        let file = file_of(flags, &above)?;
        let text =
            draft.map_or_else(|| files::read(&file), |draft| Ok(Some(draft.into())))?.unwrap_or_default();
        for entry in sources::file_entries(&file, &text)?.into_iter().filter(is_set).chain(above) {
            if !keys.contains(&entry.key) {
                bail!(unknown_key(&entry, &keys));
            }
            layers = layers.merge(entry);
        }

        let bad_value = |key: &str, fix: &dyn std::fmt::Display| {
            anyhow!("bad value for {key} (from {}): {fix}", source_of(&layers, key))
        };
        let mut settings: Settings = layers
            .extract_lossy()
            .map_err(|error| bad_value(&error.path.join("."), &explain(&error.kind)))?;
        for (key, path) in settings.files() {
            let is_from_file = source_of(&layers, key) == file.display().to_string();
            *path = if is_from_file { file.with_file_name("") } else { PathBuf::new() }.join(from_home(path));
        }
        settings.derive_defaults(layers.contains("listen"));
        if let Some((key, fix)) = settings.fault() {
            return Err(bad_value(key, &fix));
        }

        let database_url = variables
            .iter()
            .rev()
            .find_map(|variables| variables.get("DATABASE_URL").filter(|url| !url.is_empty()));
        let postgres_url = database_url.filter(|url| url.starts_with("postgres")).map(Into::into);
        let loaded = Self { settings, postgres_url, file, layers };
        if loaded.system_file().is_some() && !flags.needs_no_data {
            ensure_access(&loaded.settings.data_dir)?;
        }
        Ok(loaded)
    }

    /// The settings file, if it is the packaged service's.
    pub fn system_file(&self) -> Option<&Path> {
        (self.file == system_file()).then_some(&self.file)
    }

    /// What the operator should hear, though it does not stop start-up.
    pub fn notices(&self) -> Vec<&'static str> {
        let mcp = &self.settings.mcp;
        let is_remote = mcp.url.as_ref().is_some_and(|url| !url.is_loopback());
        let notices = [
            (
                self.postgres_url.is_some(),
                "DATABASE_URL is ignored: data lives in SQLite, in data_dir. \
                 To bring a socialagent database over, run `appliance import socialagent`.",
            ),
            (
                self.settings.public_url.as_ref().is_some_and(|url| url.url().scheme() == "http"),
                "public_url is not HTTPS, which only a self-hosted Bot API server accepts for a webhook.",
            ),
            (
                is_remote && mcp.listen.0.ip().is_loopback(),
                "mcp.url is not on this machine's loopback, but mcp.listen is. \
                 Unless a proxy joins the two, set mcp.listen to :8082, or harnessd's runs will have no tools.",
            ),
        ];
        notices.into_iter().filter_map(|(applies, notice)| applies.then_some(notice)).collect()
    }

    pub fn effective(&self) -> Vec<Effective> {
        flatten(&self.settings)
            .into_iter()
            .map(|(key, value)| {
                let aliases = ALIASES.iter().filter(|(_, of)| *of == key).map(|(name, _)| name.to_string());
                let source = source_of(&self.layers, &key);
                Effective {
                    is_fixed: source != DEFAULT && source != self.file.display().to_string(),
                    source,
                    variables: std::iter::once(sources::variable_of(&key)).chain(aliases).collect(),
                    key,
                    value,
                }
            })
            .collect()
    }
}

fn is_set(entry: &Entry) -> bool {
    !entry.value.trim().is_empty()
}

fn file_of(flags: &Flags, above: &[Entry]) -> Result<PathBuf> {
    if let Some(path) = &flags.file {
        ensure!(path.exists(), "--config names {}, which does not exist", path.display());
        return Ok(path.clone());
    }
    if Path::new(FILE_NAME).exists() {
        return Ok(FILE_NAME.into());
    }
    if let Some(data_dir) = above.iter().rfind(|entry| entry.key == "data_dir") {
        return Ok(from_home(Path::new(data_dir.value.trim())).join(FILE_NAME));
    }
    let (own, system) = (Settings::default().data_dir.join(FILE_NAME), system_file());
    // A folder left by one `sudo appliance serve` must not have `sudo appliance backup` save the wrong community.
    let is_administrator = rustix::process::geteuid().is_root() && system.exists();
    if !is_administrator && (own.exists() || own.with_file_name("appliance.db").exists()) {
        return Ok(own);
    }
    match ensure_access(&system) {
        Ok(()) if system.exists() => Ok(system),
        Err(error) if !flags.needs_no_data => Err(error),
        _ => Ok(own),
    }
}

/// The packaged service's settings. The variable is the one by which systemd names their folder.
fn system_file() -> PathBuf {
    let named = std::env::var_os("CONFIGURATION_DIRECTORY").filter(|folder| !folder.is_empty());
    named.map_or_else(|| "/etc/appliance".into(), PathBuf::from).join(FILE_NAME)
}

fn ensure_access(path: &Path) -> Result<()> {
    ensure!(
        !File::open(path).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied),
        "{} belongs to the appliance service; run this with sudo, or give --data-dir for a community of your own",
        path.display()
    );
    Ok(())
}

fn source_of(layers: &Figment, key: &str) -> String {
    layers.find_metadata(key).map_or_else(|| DEFAULT.into(), |origin| origin.name.to_string())
}

fn unknown_key(entry: &Entry, keys: &[String]) -> String {
    let typed = entry.key.to_lowercase();
    // A key in the wrong section, or in none, is nearer to its namesake than its spelling suggests.
    let distance = |key: &&String| {
        let leaf = key.rsplit('.').next().unwrap_or_default();
        strsim::damerau_levenshtein(&typed, key).min(strsim::damerau_levenshtein(&typed, leaf) + 1)
    };
    let nearest = keys.iter().min_by_key(distance).map_or("", String::as_str);
    format!(
        "unknown setting {} (from {}); the nearest is {nearest} ({})",
        entry.key,
        entry.source,
        sources::variable_of(nearest)
    )
}

/// The library names Rust types; an operator needs plain words.
fn explain(fault: &figment::error::Kind) -> String {
    use figment::error::Kind::{InvalidType, InvalidValue};
    let (InvalidType(found, wanted) | InvalidValue(found, wanted)) = fault else {
        return fault.to_string();
    };
    let least = u8::from(wanted.contains("nonzero"));
    match wanted.rsplit(' ').next() {
        Some("u16") => format!("expected a whole number from {least} to {}; found {found}", u16::MAX),
        Some("u32" | "u64") => {
            format!("expected a whole number from {least}, in plain digits; found {found}")
        }
        Some("i64") => format!("expected a whole number, such as -1001234567890; found {found}"),
        Some("boolean") => format!("expected true or false; found {found}"),
        _ => fault.to_string(),
    }
}

fn flatten(settings: &Settings) -> Vec<(String, Value)> {
    let Ok(Value::Object(top)) = serde_json::to_value(settings) else {
        return Vec::new();
    };
    let mut flat = Vec::new();
    for (name, value) in top {
        match value {
            Value::Object(section) => {
                flat.extend(section.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)))
            }
            value => flat.push((name, value)),
        }
    }
    flat.sort_by_key(|(key, _)| key.contains('.'));
    flat
}
