//! The registry of stable ports. It is never reset: clients have these numbers written down.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};

use super::state::State;

const FILE: &str = "ports.json";
/// Below the range that Linux gives to outgoing connections, any of which could take a port first.
const RANGE: std::ops::Range<u16> = 20_000..32_768;

type Registry = BTreeMap<String, u16>;

pub fn recorded(state: &State, instance: &str) -> Result<Option<u16>> {
    Ok(read(state)?.get(instance).copied())
}

/// Gives the instance a free port that no one, itself included, has been promised.
pub async fn allocate(state: &State, instance: &str) -> Result<u16> {
    let _lock = state.lock(FILE, || {}).await?;
    let mut registry = read(state)?;
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(RANGE)).take(500);
    let port = candidates
        .find(|port| !registry.values().any(|taken| taken == port) && is_free(*port))
        .context("found no free port on loopback")?;
    registry.insert(instance.into(), port);
    write(state, &registry).map(|()| port)
}

pub async fn release(state: &State, instance: &str) -> Result<()> {
    let _lock = state.lock(FILE, || {}).await?;
    let mut registry = read(state)?;
    registry.remove(instance).map_or(Ok(()), |_| write(state, &registry))
}

pub fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}

fn read(state: &State) -> Result<Registry> {
    let Some(content) = state.read(FILE)? else { return Ok(Registry::new()) };
    serde_json::from_str(&content).with_context(|| {
        format!(
            "{} is damaged; repair it, or delete it to give every service a new port",
            state.path(FILE).display()
        )
    })
}

fn write(state: &State, registry: &Registry) -> Result<()> {
    state.write(FILE, &serde_json::to_string_pretty(registry)?)
}
