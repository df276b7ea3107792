//! `stack.yaml`, resolved with its parents and its recipes.

use std::collections::HashMap;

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
                    stack.add_recipe(catalog, name, &recipe)?;
                }
            }
        }
        for (document, manifest) in &lineage {
            manifest
                .services
                .iter()
                .for_each(|name| stack.add_service(catalog, name, document, &["services", name]));
        }
        if let Some((document, _)) = lineage.last().filter(|_| seen.is_empty() && stack.services.is_empty()) {
            stack.notices.push(format!("{}: it does nothing; give it recipes or services", document.origin));
        }
        Ok(stack)
    }

    fn add_recipe(&mut self, catalog: &Catalog, name: &str, document: &Document) -> Result<()> {
        let (recipe, notices) = Recipe::read(document)?;
        self.notices.extend(notices);
        for server in recipe.mcp.servers {
            if self.servers.iter().any(|known| known.name == server.name) {
                return Err(document.fault(
                    &["servers", &server.name],
                    "the stack has a server of this name already; rename one",
                ));
            }
            if let Some(name) = &server.service {
                self.add_service(catalog, name, document, &["servers", &server.name, "service"]);
            }
            self.servers.push(server);
            self.check_tool_names(document)?;
        }
        recipe
            .services
            .iter()
            .for_each(|name| self.add_service(catalog, name, document, &["services", name]));
        self.persist.extend(recipe.persist.into_iter().map(|entry| (name.into(), entry)));
        Ok(())
    }

    /// A missing one is only a notice: the rest can work, and without a runtime it may need no manifest.
    fn add_service(&mut self, catalog: &Catalog, name: &str, document: &Document, path: &[&str]) {
        if self.services.iter().all(|known| known != name) {
            self.services.push(name.into());
            let missing = catalog.document("service", name).err();
            self.notices.extend(missing.map(|error| document.fault(path, error).to_string()));
        }
    }

    fn check_tool_names(&self, document: &Document) -> Result<()> {
        let mut taken = HashMap::new();
        for server in &self.servers {
            for tool in &server.tools {
                let name = server.tool_name(tool);
                if let Some(other) = taken.insert(name.clone(), tool) {
                    return Err(document.fault(
                        &["servers", &server.name, "tools"],
                        format!("{other} and {tool} would both be {name}; list only one, or rename a server"),
                    ));
                }
            }
        }
        Ok(())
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
