//! The bot's fixed wording: embedded in several languages, under whatever the operator has rewritten.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow, bail};
use minijinja::value::ValueKind;
use minijinja::{Environment, State, Value, context};
use parking_lot::RwLock;
use serde::Serialize;

use crate::{assets, files, text};

include!(concat!(env!("OUT_DIR"), "/wording_keys.rs"));

/// The one language that has every entry.
const ENGLISH: &str = "en";

/// The entries that others use as filters.
const PARTS: [&str; 4] = ["card", "reason", "namesakes", "place"];

/// Each language's entries, by name.
type Sources = BTreeMap<String, BTreeMap<String, String>>;

/// Templates are named `<language>/<entry>`, and compiled when first used.
pub struct Wording {
    templates: Environment<'static>,
    languages: Vec<String>,
    fallback: String,
}

static EMBEDDED: LazyLock<Arc<Wording>> = LazyLock::new(|| Arc::new(Wording::new(embedded(), ENGLISH)));
/// Like the log, it is one for the process: nearly every rule has something to say.
static CURRENT: RwLock<Option<Arc<Wording>>> = RwLock::new(None);

impl Key {
    /// Its name in the wording's files.
    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }
}

/// A fixed message, as Markdown, for a reader of `language`. Every value is escaped, so a member's text stays text.
pub fn render(language: Option<&str>, key: Key, values: impl Serialize) -> Result<String> {
    let name = key.name();
    // A slip in the operator's wording must not undo the change that it reports.
    current().render(language, name, &values).or_else(|error| {
        tracing::warn!("using the built-in wording: {error:#}");
        EMBEDDED.render(language, name, values)
    })
}

/// The languages that have any entries.
pub fn languages() -> Vec<String> {
    current().languages.clone()
}

/// The language in which a reader of `language` is written to.
pub fn spoken(language: Option<&str>) -> String {
    current().spoken(language).into()
}

fn current() -> Arc<Wording> {
    CURRENT.read().clone().unwrap_or_else(|| EMBEDDED.clone())
}

impl Wording {
    /// The embedded wording under the `<language>.toml` files in `folder`. `fallback` is for readers of other languages.
    pub fn load(folder: Option<&Path>, fallback: &str) -> Result<Self> {
        let mut sources = embedded();
        for (language, entries) in
            folder.map(|folder| overrides(folder, &sources[ENGLISH])).transpose()?.unwrap_or_default()
        {
            sources.entry(language).or_default().extend(entries);
        }
        let fallback = tag(fallback);
        if !sources.contains_key(&fallback) {
            let known = Vec::from_iter(sources.into_keys()).join(", ");
            bail!(
                "there is no wording for community.language `{fallback}`; use one of {known}, or put {fallback}.toml in wording_dir"
            );
        }
        Ok(Self::new(sources, &fallback))
    }

    /// Makes it what the bot says from now on.
    pub fn install(self) {
        *CURRENT.write() = Some(Arc::new(self));
    }

    fn new(sources: Sources, fallback: &str) -> Self {
        let (languages, mut templates) = (sources.keys().cloned().collect(), assets::environment([]));
        templates.set_formatter(|out, _, value| {
            let shown = value.to_string();
            Ok(out.write_str(&if value.is_safe() { shown } else { text::escape_markdown(&shown) })?)
        });
        for part in PARTS {
            templates.add_filter(part, move |state: &State<'_, '_>, values: Value| {
                let language = state.name().split('/').next().unwrap_or(ENGLISH);
                let values = if values.kind() == ValueKind::Seq {
                    context! { items => values }
                } else {
                    values
                };
                let filled = state.env().get_template(&format!("{language}/{part}"))?.render(values)?;
                Ok::<_, minijinja::Error>(Value::from_safe_string(filled.trim().into()))
            });
        }
        templates.set_loader(move |path| {
            let (language, name) = path.split_once('/').unwrap_or_default();
            Ok([language, primary(language), ENGLISH]
                .iter()
                .find_map(|tried| sources.get(*tried)?.get(name).cloned()))
        });
        Self { templates, languages, fallback: fallback.into() }
    }

    fn render(&self, language: Option<&str>, name: &str, values: impl Serialize) -> Result<String> {
        assets::render(&self.templates, &format!("{}/{name}", self.spoken(language)), values)
    }

    fn spoken(&self, language: Option<&str>) -> &str {
        let wanted = tag(language.unwrap_or_default());
        [&wanted, primary(&wanted)]
            .into_iter()
            .find_map(|tried| self.languages.iter().find(|known| *known == tried))
            .unwrap_or(&self.fallback)
    }
}

fn embedded() -> Sources {
    let read = |file: String| {
        let entries =
            toml::from_str(&assets::file(&format!("wording/{file}"))).expect("the wording is valid TOML");
        (file.trim_end_matches(".toml").to_owned(), entries)
    };
    assets::under("wording/").map(read).collect()
}

fn overrides(folder: &Path, english: &BTreeMap<String, String>) -> Result<Sources> {
    let mut sources = Sources::new();
    for file in folder.read_dir().with_context(|| format!("read wording_dir, {}", folder.display()))? {
        let path = file?.path();
        let name = tag(&path.file_name().unwrap_or_default().to_string_lossy());
        let Some(language) = name.strip_suffix(".toml").filter(|_| !name.starts_with('.')) else { continue };
        let entries: BTreeMap<String, String> = toml::from_str(&files::read(&path)?.unwrap_or_default())
            .with_context(|| format!("{} must hold lines such as start = \"Hello\"", path.display()))?;
        for (name, source) in &entries {
            check(name, source, english).with_context(|| format!("{name} in {}", path.display()))?;
        }
        sources.insert(language.into(), entries);
    }
    Ok(sources)
}

/// Whether `source` can stand in for the English entry called `name`.
fn check(name: &str, source: &str, english: &BTreeMap<String, String>) -> Result<()> {
    let original = english.get(name).ok_or_else(|| {
        let nearest = english.keys().min_by_key(|known| strsim::damerau_levenshtein(name, known));
        anyhow!("there is no such entry; the nearest is {}", nearest.map_or("", String::as_str))
    })?;
    if source.trim().is_empty() {
        bail!("it is empty; leave it out to keep the built-in wording");
    }
    let templates = Environment::new();
    let values =
        |source| templates.template_from_str(source).map(|template| template.undeclared_variables(false));
    let known = values(original)?;
    if let Some(unknown) = values(source)?.difference(&known).min() {
        let mut known = Vec::from_iter(known.iter().map(String::as_str));
        known.sort_unstable();
        bail!("it has no value called {unknown}; it has [{}]", known.join(", "));
    }
    Ok(())
}

/// `pt_BR` as `pt-br`.
fn tag(language: &str) -> String {
    language.trim().to_lowercase().replace('_', "-")
}

fn primary(tag: &str) -> &str {
    tag.split('-').next().unwrap_or_default()
}
