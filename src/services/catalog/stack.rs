//! `stack.yaml`, resolved with its parents and its recipes.

use anyhow::Result;
use serde::Deserialize;

use super::Catalog;
use super::document::{Document, Others, or_default};
use super::recipe::{Persist, Recipe, Server};

const FIELDS: &[&str] = &["name", "description", "extends", "recipes", "services"];
const HARNESS_FIELDS: &[&str] = &[
    "config",
    "harness",
    "harnesses",
    "permissions",
    "instructions",
    "forward_git_credentials",
    "ssh_keys",
    "forward_aws_sso",
    "hatago",
    "state",
];

#[derive(Default)]
pub struct Stack {
    /// In the order first named, each once.
    pub services: Vec<String>,
    pub servers: Vec<Server>,
    /// Each with its recipe's name.
    pub persist: Vec<(String, Persist)>,
    pub notices: Vec<String>,
}

#[derive(Deserialize)]
struct Manifest {
    name: Option<String>,
    extends: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    recipes: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    services: Vec<String>,
    #[serde(rename = "description")]
    _description: Option<String>,
    #[serde(flatten)]
    others: Others,
}

impl Stack {
    pub(super) fn resolve(catalog: &Catalog, name: &str) -> Result<Self> {
        let mut stack = Self::default();
        let lineage = lineage(catalog, name, &mut stack.notices)?;
        let mut seen = Vec::new();
        for (document, manifest) in &lineage {
            for name in &manifest.recipes {
                if !seen.contains(&name) {
                    seen.push(name);
                    let recipe = catalog
                        .document("recipe", name)
                        .map_err(|error| document.fault(&["recipes", name], error))?;
                    stack.add_recipe(name, &recipe)?;
                }
            }
        }
        stack.add_services(lineage.iter().flat_map(|(_, manifest)| &manifest.services));
        Ok(stack)
    }

    fn add_recipe(&mut self, name: &str, document: &Document) -> Result<()> {
        let (recipe, notices) = Recipe::read(document)?;
        self.notices.extend(notices);
        self.add_services(
            recipe.mcp.servers.iter().filter_map(|server| server.service.as_ref()).chain(&recipe.services),
        );
        for server in recipe.mcp.servers {
            if self.servers.iter().any(|known| known.name == server.name) {
                return Err(document.fault(
                    &["servers", &server.name],
                    "the stack has a server of this name already; rename one",
                ));
            }
            self.servers.push(server);
        }
        self.persist.extend(recipe.persist.into_iter().map(|entry| (name.into(), entry)));
        Ok(())
    }

    fn add_services<'a>(&mut self, names: impl Iterator<Item = &'a String>) {
        for name in names {
            if !self.services.contains(name) {
                self.services.push(name.clone());
            }
        }
    }
}

/// The stack and those that it extends, eldest first.
fn lineage(catalog: &Catalog, name: &str, notices: &mut Vec<String>) -> Result<Vec<(Document, Manifest)>> {
    let (mut names, mut lineage) = (Vec::new(), Vec::new());
    let mut next = Some((name.to_owned(), catalog.document("stack", name)?));
    while let Some((name, document)) = next {
        let manifest: Manifest = document.parse()?;
        notices.extend(document.check_fields(&[], &manifest.others, FIELDS, HARNESS_FIELDS)?);
        if manifest.name.as_ref().is_some_and(|given| *given != name) {
            return Err(document.fault(&["name"], format!("write `name: {name}`, to match its folder")));
        }
        names.push(name);
        next = match &manifest.extends {
            Some(parent) if names.contains(parent) => {
                return Err(document
                    .fault(&["extends"], format!("this goes in a circle: {}, {parent}", names.join(", "))));
            }
            Some(parent) => Some((
                parent.clone(),
                catalog.document("stack", parent).map_err(|error| document.fault(&["extends"], error))?,
            )),
            None => None,
        };
        lineage.insert(0, (document, manifest));
    }
    Ok(lineage)
}
