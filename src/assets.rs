//! The embedded files, and the prompts among them as templates.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;

#[derive(rust_embed::Embed)]
#[folder = "assets"]
struct Assets;

/// An embedded text file, by its path under `assets/`.
pub fn find(path: &str) -> Option<String> {
    Assets::get(path).map(|file| String::from_utf8_lossy(&file.data).into())
}

/// The same, for a path written in the source.
pub fn file(path: &str) -> String {
    find(path).unwrap_or_else(|| panic!("assets/{path} is not embedded"))
}

/// An embedded file's SHA-256. It is worked out at build time, so asking does not read the file into memory.
pub fn hash(path: &str) -> [u8; 32] {
    Assets::get(path).unwrap_or_else(|| panic!("assets/{path} is not embedded")).metadata.sha256_hash()
}

/// The paths of the files in `folder`, relative to it.
pub fn under(folder: &str) -> impl Iterator<Item = String> + use<> {
    let folder = folder.to_owned();
    Assets::iter().filter_map(move |path| path.strip_prefix(&folder).map(Into::into))
}

/// Text for a model, from `assets/prompts/<name>.md`.
pub fn prompt(name: &str, values: impl Serialize) -> Result<String> {
    static PROMPTS: LazyLock<Environment<'static>> = LazyLock::new(|| {
        environment(Assets::iter().filter_map(|path| {
            Some((path.strip_prefix("prompts/")?.strip_suffix(".md")?.into(), file(&path)))
        }))
    });
    render(&PROMPTS, name, values)
}

pub(crate) fn environment(sources: impl IntoIterator<Item = (String, String)>) -> Environment<'static> {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    templates.set_auto_escape_callback(|_| AutoEscape::None);
    for (name, source) in sources {
        templates.add_template_owned(name, source).expect("embedded templates are valid");
    }
    templates
}

pub(crate) fn render(templates: &Environment<'_>, name: &str, values: impl Serialize) -> Result<String> {
    let rendered = templates.get_template(name).and_then(|template| template.render(Serde(values)));
    Ok(rendered.with_context(|| format!("fill in the template {name}"))?.trim().into())
}
