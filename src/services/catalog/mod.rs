//! Services, recipes and stacks. One in `catalog_dir` hides an embedded one of the same name.

mod document;
mod recipe;
mod service;
mod stack;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::{assets, files};
use document::Document;

pub use recipe::{Location, Persist, PersistScope, Server, Vcs};
pub use service::{Publish, Scope, Service, Token, fill};
pub use stack::Stack;

#[derive(Clone)]
pub struct Catalog {
    folder: PathBuf,
}

/// There is nothing of that name, as opposed to something broken.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missing(String);

impl Catalog {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into() }
    }

    pub fn service(&self, name: &str) -> Result<Service> {
        Service::read(&self.document("service", name)?, name)
    }

    pub fn stack(&self, name: &str) -> Result<Stack> {
        Stack::resolve(self, name)
    }

    /// The names of every `service`, `recipe` or `stack`.
    pub fn names(&self, kind: &str) -> BTreeSet<String> {
        let manifest = format!("{kind}.yaml");
        let own = self.folder.join(format!("{kind}s")).read_dir().into_iter().flatten().flatten();
        let own = own
            .filter(|entry| entry.path().join(&manifest).is_file())
            .filter_map(|entry| entry.file_name().into_string().ok());
        let embedded = assets::under(&format!("catalog/{kind}s/"))
            .filter_map(|path| Some(path.strip_suffix(&format!("/{manifest}"))?.into()));
        own.chain(embedded).collect()
    }

    /// A service's folder on disk. `None` for an embedded one.
    pub fn service_folder(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.join("services").join(name)).filter(|folder| folder.join("service.yaml").is_file())
    }

    fn document(&self, kind: &str, name: &str) -> Result<Document> {
        let relative = format!("{kind}s/{name}/{kind}.yaml");
        if name.split('/').all(is_segment) {
            let path = self.folder.join(&relative);
            if let Some(content) = files::read(&path)? {
                return Ok(Document::new(path.display().to_string(), content));
            }
            if path.with_extension("yml").exists() {
                bail!("rename {} to {kind}.yaml", path.with_extension("yml").display());
            }
            if let Some(content) = assets::find(&format!("catalog/{relative}")) {
                return Ok(Document::new(format!("the embedded {relative}"), content));
            }
        }
        let known = self.names(kind).into_iter().collect::<Vec<_>>().join(", ");
        bail!(Missing(format!(
            "there is no {kind} {name} in {} or built in; there are: {known}",
            self.folder.display()
        )))
    }
}

/// One part of a path, which cannot lead out of its folder.
fn is_segment(part: &str) -> bool {
    !matches!(part, "" | "." | "..")
        && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// Whether `name` can serve in a container's name, a host name and an image's tag alike.
pub fn is_service_name(name: &str) -> bool {
    let is_plain = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    name.len() <= 40 && name.split(['-', '_']).all(is_plain)
}

pub const NAME_RULE: &str = "use at most 40 lower-case letters and digits, in words joined by - or _";
