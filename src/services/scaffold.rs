//! Writes a working service, with its recipe and a stack, for the operator to change.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::catalog::{NAME_RULE, Service, is_service_name};
use crate::assets;

/// Returns the files that it wrote. It overwrites nothing but the schema.
pub fn write(catalog_dir: &Path, name: &str) -> Result<Vec<PathBuf>> {
    if !is_service_name(name) || name.starts_with(|c: char| c.is_ascii_digit()) {
        bail!("{name} cannot be a service's name; start with a letter, and {NAME_RULE}");
    }
    let prefix = name.to_uppercase().replace('-', "_");
    let template = |file: &str| {
        assets::file(&format!("scaffold/{file}")).replace("__name__", name).replace("__NAME__", &prefix)
    };
    let from_ping = |file: &str| assets::file(&format!("catalog/services/ping/{file}"));
    let files = [
        (format!("services/{name}/service.yaml"), template("service.yaml")),
        (format!("services/{name}/tools.py"), assets::file("scaffold/tools.py")),
        (format!("services/{name}/server.py"), from_ping("server.py")),
        (format!("services/{name}/Dockerfile"), from_ping("Dockerfile")),
        (format!("recipes/{name}/recipe.yaml"), template("recipe.yaml")),
        (format!("stacks/{name}/stack.yaml"), template("stack.yaml")),
    ]
    .map(|(path, content)| (catalog_dir.join(path), content));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.exists()) {
        bail!("{} exists already; choose another name, or remove it", path.display());
    }

    let mut written = Vec::new();
    for (path, content) in
        files.into_iter().chain([(catalog_dir.join("service.schema.json"), schema()? + "\n")])
    {
        let made = path
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(&path, content));
        made.with_context(|| format!("write {}", path.display()))?;
        written.push(path);
    }
    Ok(written)
}

/// The JSON Schema of `service.yaml`.
pub fn schema() -> Result<String> {
    Ok(serde_json::to_string_pretty(&schemars::schema_for!(Service))?)
}
