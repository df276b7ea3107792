//! Tells systemd when the server is ready, alive and stopping. See sd_notify(3).

use std::env;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::MissedTickBehavior;

use crate::store::{self, Store};

const SOCKET_VARIABLE: &str = "NOTIFY_SOCKET";
pub const SOCKET_FLAG: &str = "notify-socket";

/// Podman and the like would use an inherited NOTIFY_SOCKET to report themselves as this service.
/// Safe Rust cannot unset a variable, so the process starts over, with the same id and the socket in a flag.
pub fn hide_socket() -> Result<()> {
    let Some(socket) = env::var(SOCKET_VARIABLE).ok().filter(|socket| !socket.is_empty()) else {
        return Ok(());
    };
    let mut again = Command::new(env::current_exe().context("find this program")?);
    again.args(env::args_os().skip(1)).arg(format!("--{SOCKET_FLAG}={socket}")).env_remove(SOCKET_VARIABLE);
    Err(again.exec()).context("start again without NOTIFY_SOCKET")
}

/// It does nothing without a socket.
#[derive(Clone)]
pub(super) struct Notifier {
    socket: Option<String>,
}

impl Notifier {
    pub fn new(socket: Option<String>) -> Self {
        Self { socket }
    }

    pub fn tell(&self, state: &str) {
        let Some(name) = &self.socket else { return };
        let send = || {
            let address = name
                .strip_prefix('@')
                .map_or_else(|| SocketAddr::from_pathname(name), SocketAddr::from_abstract_name)?;
            let socket = UnixDatagram::unbound()?;
            socket.set_nonblocking(true)?;
            socket.send_to_addr(state.as_bytes(), &address)
        };
        if let Err(error) = send() {
            tracing::warn!("cannot tell systemd {state}: {error}");
        }
    }

    /// Falls silent if this thread or the store hangs, so that systemd restarts the server.
    pub async fn feed_watchdog(self, store: Store) {
        let Some(limit) = self.socket.as_ref().and_then(|_| watchdog_limit()) else { return };
        let mut ticks = tokio::time::interval(limit / 2);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            // A read, since a restart mends no full disk, and erasing can keep the writer for minutes.
            match store.read(store::signing_secret).await {
                Ok(_) => self.tell("WATCHDOG=1"),
                Err(error) => tracing::error!("the store does not answer: {error:#}"),
            }
        }
    }
}

fn watchdog_limit() -> Option<Duration> {
    let is_ours = env::var("WATCHDOG_PID").ok().is_none_or(|id| id == std::process::id().to_string());
    let micros = env::var("WATCHDOG_USEC").ok()?.parse().ok()?;
    (is_ours && micros > 0).then(|| Duration::from_micros(micros))
}
