//! A stack inside `serve`: its services supervised, and their tools on offer while they work.
//!
//! All of it runs in the background. Whatever goes wrong here costs tools, never the bot.

mod connection;
mod link;
mod supervisor;
mod tool;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Map, Value};
use tokio::task::JoinSet;

use super::catalog::{Catalog, Missing};
use super::{Services, Voice};
use crate::config::Config;
use crate::health::{Health, State};
use link::Link;
use supervisor::Supervised;
pub use tool::OutsideTool;

#[derive(Default)]
pub struct Sidecars {
    links: Vec<Arc<Link>>,
}

impl Sidecars {
    /// Starts the work for `stack` in `tasks`. It fails only if there is no such stack.
    /// No tool's name will be longer than `name_limit`.
    pub fn start(
        config: &Config,
        health: &Health,
        name_limit: usize,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self> {
        let settings = config.get();
        let Some(name) = &settings.stack else { return Ok(Self::default()) };
        let catalog = Catalog::new(&settings.catalog_dir);
        let stack = match catalog.stack(name) {
            Ok(stack) => stack,
            Err(error) if error.is::<Missing>() => return Err(error),
            Err(error) => {
                tracing::error!("carrying on without the stack {name}; fix it and restart: {error:#}");
                health.set("stack", State::Down);
                return Ok(Self::default());
            }
        };
        stack.notices.iter().for_each(|notice| tracing::warn!("{notice}"));

        let services = Services::new(settings.clone(), Voice::Log).ok();
        if services.is_none() && !stack.services.is_empty() {
            tracing::info!(
                "there is no container runtime here, so services are attached by URL and only probed"
            );
        }
        let mut supervised = HashMap::new();
        for name in &stack.services {
            let service = Arc::new(Supervised::new(name, settings.clone(), health.clone()));
            let url = stack
                .servers
                .iter()
                .filter(|server| server.service.as_ref() == Some(name))
                .find_map(|server| server.url.clone());
            match services.clone() {
                Some(services) => tasks.spawn(service.clone().keep_up(services)),
                None => tasks.spawn(service.clone().only_probe(catalog.clone(), url)),
            };
            supervised.insert(name, service);
        }

        let links = stack.servers.iter().map(|server| {
            let service = server.service.as_ref().and_then(|name| supervised.get(name)).cloned();
            let link =
                Arc::new(Link::new(server.clone(), service, settings.clone(), health.clone(), name_limit));
            tasks.spawn(link.clone().keep_connected());
            link
        });
        Ok(Self { links: links.collect() })
    }

    /// Those that work right now, always in the same order. Of two with one name, the first stays.
    pub fn tools(&self) -> Vec<Arc<OutsideTool>> {
        let mut tools: Vec<Arc<OutsideTool>> = Vec::new();
        for tool in self.links.iter().flat_map(|link| link.tools()) {
            if !tools.iter().any(|known| known.name == tool.name) {
                tools.push(tool);
            }
        }
        tools
    }

    /// Calls a tool for the member with `uid`. The error is for the model to read.
    pub async fn call(&self, name: &str, arguments: Map<String, Value>, uid: &str) -> Result<String, String> {
        for link in &self.links {
            if let Some(tool) = link.tools().into_iter().find(|tool| tool.name == name) {
                return link.call(&tool, arguments, uid).await;
            }
        }
        Err("that tool is unavailable just now".into())
    }
}
