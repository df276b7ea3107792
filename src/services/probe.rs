//! Whether a running service is ready: its healthcheck passes, and it can be reached as a client would.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{Instant, sleep, timeout};

use super::Services;
use super::instance::Instance;
use super::runtime::{CHANGE, QUERY, tail};

const PROBE_TIME: Duration = Duration::from_secs(10);
/// A runtime's port forwarder accepts even when nothing listens behind it, and hangs up within this time.
const HANG_UP_TIME: Duration = Duration::from_millis(25);

impl Services {
    /// One probe. The error is what it printed.
    pub(super) async fn probe(&self, instance: &Instance) -> Result<()> {
        let container = instance.running().context("it is not running")?;
        let check = async {
            let Some(script) = &instance.service.healthcheck else { return Ok(()) };
            let output =
                self.runtime.output(self.runtime.shell(&container.id, "-c", script), PROBE_TIME).await?;
            if output.status.success() {
                Ok(())
            } else {
                Err(anyhow!(
                    "its healthcheck ended with {}\n{}",
                    output.status,
                    instance.scrub(&tail(&output, 10))
                ))
            }
        };
        let (checked, reached) = tokio::join!(check, timeout(PROBE_TIME, reach(instance)));
        checked?;
        reached.context("connecting to it timed out")?
    }

    /// Probes until it is ready, has died, or is out of time.
    pub(super) async fn await_health(&self, instance: &mut Instance) -> Result<()> {
        let deadline = Instant::now() + self.health_time();
        let (id, restarts) = instance
            .container
            .as_ref()
            .map(|container| (container.id.clone(), container.restarts))
            .context("it has no container")?;
        let mut pause = Duration::from_millis(100);
        let (fault, last_probe) = loop {
            let Err(last_probe) = self.probe(instance).await else { return Ok(()) };
            instance.container = self.runtime.container(&id).await?;
            match &instance.container {
                None => bail!("its container was removed while it was starting"),
                Some(container) if !container.is_running() || container.restarts > restarts => {
                    // Or the runtime would restart it for ever.
                    self.runtime.run(&["stop", "-t", "1", &id], CHANGE).await?;
                    let code = Some(container.exit_code)
                        .filter(|code| *code != 0)
                        .map(|code| format!(" with code {code}"));
                    break (format!("it exited{} while starting", code.unwrap_or_default()), last_probe);
                }
                Some(_) if Instant::now() >= deadline => {
                    break (
                        format!(
                            "it was not healthy within svc.health_seconds ({} s)",
                            self.health_time().as_secs()
                        ),
                        last_probe,
                    );
                }
                Some(_) => sleep(pause).await,
            }
            pause = (pause * 2).min(Duration::from_secs(1));
        };
        let log = self.runtime.output(self.runtime.command(&["logs", "--tail", "20", &id]), QUERY).await?;
        bail!(
            "{fault}\nthe last probe: {}\nthe end of its log:\n{}",
            format!("{last_probe:#}").trim_end(),
            instance.scrub(&tail(&log, 20))
        )
    }
}

async fn reach(instance: &Instance) -> Result<()> {
    if let Some(path) = instance.socket() {
        return UnixStream::connect(&path)
            .await
            .map(drop)
            .with_context(|| format!("nothing listens on {}", path.display()));
    }
    let port = instance.host_port().context("the runtime reports no published port")?;
    let unheard = || {
        format!(
            "nothing answers on its port {}; it must listen on 0.0.0.0, not on 127.0.0.1",
            instance.service.published_port().unwrap_or(0)
        )
    };
    let mut connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.ok().with_context(unheard)?;
    match timeout(HANG_UP_TIME, connection.read(&mut [0])).await {
        Ok(Ok(0) | Err(_)) => bail!(unheard()),
        _ => Ok(()),
    }
}
