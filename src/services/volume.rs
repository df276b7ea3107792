//! The named volume that holds a global service's data.

use anyhow::{Result, bail};
use serde_json::Value;

use super::Services;
use super::runtime::{CHANGE, SERVICE_LABEL};

/// A file for each service, which names its volume from `up` until a purge.
const CLAIMS: &str = "volumes";
const LOCK: &str = "volumes.all";

impl Services {
    /// Makes the volume and records it, unless the service's data is in another.
    pub(super) async fn claim_volume(&self, name: &str, volume: &str) -> Result<()> {
        let _lock = self.state.lock(LOCK, || {}).await?;
        if let Some(last) = self.state.read(&record(name))?.filter(|last| last != volume)
            && self.volume(&last).await?.is_some()
        {
            bail!(
                "its data is in the volume {last}, but would now be looked for in {volume}; write `volume: {last}`, or take it down, copy the data over and remove {last}"
            );
        }
        if self.volume(volume).await?.is_none() {
            let label = format!("--label={SERVICE_LABEL}={name}");
            self.runtime.run(&["volume", "create", &label, volume], CHANGE).await?;
        }
        self.state.write(&record(name), volume)
    }

    /// Destroys the volume that the service last used, or else the one that its manifest names.
    /// If that is not its alone, it is left, and this says why.
    pub(super) async fn purge_volume(&self, name: &str) -> Result<Option<String>> {
        let _lock = self.state.lock(LOCK, || {}).await?;
        let last = self.state.read(&record(name))?;
        let named = || Some(self.catalog.service(name).ok()?.volume());
        let Some(volume) = last.clone().or_else(named) else { return Ok(None) };
        let sharer =
            self.state.read_all(CLAIMS)?.into_iter().find(|(other, used)| other != name && *used == volume);
        let is_ours = |found: &Value| {
            found["Labels"][SERVICE_LABEL].as_str().is_some_and(|maker| maker == name || last.is_some())
        };
        let objection = match (self.volume(&volume).await?, sharer) {
            (None, _) => None,
            (_, Some((other, _))) => Some(format!("{other} uses it too")),
            (Some(found), _) if !is_ours(&found) => Some("it was not made for this service".into()),
            _ => self.runtime.run(&["volume", "rm", &volume], CHANGE).await.map(|_| None)?,
        };
        self.state.remove(&record(name))?;
        Ok(objection.map(|objection| format!("the volume {volume} was left, since {objection}")))
    }

    /// Podman also answers to the start of a name.
    async fn volume(&self, volume: &str) -> Result<Option<Value>> {
        let names = self.runtime.run(&["volume", "ls", "--quiet"], CHANGE).await?;
        let exact = names.lines().find(|name| *name == volume);
        Ok(self.runtime.inspect("volume", exact.as_slice()).await?.pop())
    }
}

fn record(name: &str) -> String {
    format!("{CLAIMS}/{name}")
}
