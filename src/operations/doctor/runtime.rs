//! The stack, and the container runtime if the stack needs one.

use std::sync::Arc;

use crate::config::Settings;
use crate::diagnosis::failure;
use crate::diagnosis::{Finding, Running, off, ok};
use crate::services::catalog::Catalog;
use crate::services::{Services, Voice};

pub async fn examine(settings: &Settings, server: Running<'_>) -> Finding {
    let Some(name) = &settings.stack else { return off("No stack is set, so no runtime is needed.") };
    let stack = Catalog::new(&settings.catalog_dir)
        .stack(name)
        .map_err(|error| failure(error, "Correct the setting `stack`, or its files in catalog_dir."))?;
    if stack.services.is_empty() {
        return off(format!("The stack {name} has no services, so no runtime is needed."));
    }
    // As under Compose, where something else runs them.
    let is_attached = |service: &String| {
        let is_reached = matches!(server, Running::Answering(parts)
            if parts.get(&format!("service:{service}")).is_some_and(|state| state == "ok"));
        is_reached
            || stack.servers.iter().any(|mcp| mcp.service.as_ref() == Some(service) && mcp.url.is_some())
    };
    let services = match Services::new(Arc::new(settings.clone()), Voice::Log) {
        Ok(services) => services,
        Err(_) if stack.services.iter().all(is_attached) => {
            return off(format!("There is no runtime, so the services of {name} are attached by URL."));
        }
        Err(error) => return Err(failure(error, "")),
    };
    services.list().await.map_err(|error| {
        failure(error, "Check that the runtime is running, and that this user may use it.")
    })?;
    ok(format!("The runtime answers, for the stack {name}."))
}
