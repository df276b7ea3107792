//! How the operator gets from a terminal to the console.

use std::io::{IsTerminal, Write};
use std::net::SocketAddr;

use anyhow::Result;

use crate::auth::keys::{self, Holder};
use crate::config::{self, Settings};
use crate::store::{self, Store};

/// Notes where the pages are, and prints a sign-in link unless a browser is signed in or a log would keep it.
pub(super) async fn greet(
    store: &Store,
    settings: &Settings,
    listening: SocketAddr,
    is_demo: bool,
) -> Result<()> {
    // A container's output is its log, and whoever reads a log could use a public link from anywhere.
    let is_exposed = std::process::id() == 1 || settings.public_url.is_some();
    let may_print = is_demo || !is_exposed || std::io::stdout().is_terminal();
    let base_url = settings.base_url(listening);
    let base = base_url.clone();
    let link = store.write(move |tx| {
        store::set_value(tx, store::BASE_URL, &base)?;
        (may_print && !keys::is_operator_signed_in(tx)?)
            .then(|| keys::sign_in_link(tx, Holder::Operator, &base))
            .transpose()
    });
    match link.await? {
        // Standard output, since the log holds no secrets.
        Some(link) => _ = writeln!(std::io::stdout(), "\n{}\n", instructions(&link)),
        None => {
            tracing::info!("the console is at {base_url}/admin; `appliance login` signs a browser in")
        }
    }
    Ok(())
}

pub fn instructions(link: &str) -> String {
    let tunnel = tunnel(link)
        .map(|line| format!("First run this on your own computer, and leave it running:\n\n    {line}\n\n"));
    format!(
        "{}Open the console with this link. It works once, within an hour; `appliance login` makes another.\n\n    {link}",
        tunnel.unwrap_or_default()
    )
}

/// The command that brings a loopback `link` to the computer from which this was started over SSH.
fn tunnel(link: &str) -> Option<String> {
    let (link, connection) = (url::Url::parse(link).ok()?, std::env::var("SSH_CONNECTION").ok()?);
    let [_, _, server, ssh_port] = Vec::from_iter(connection.split_whitespace())[..] else { return None };
    let (host, port) =
        (link.host_str().filter(|host| config::is_loopback(host))?, link.port_or_known_default()?);
    let user =
        ["SUDO_USER", "USER"].into_iter().find_map(|name| std::env::var(name).ok()).map(|user| user + "@");
    let flag = if ssh_port == "22" { String::new() } else { format!(" -p {ssh_port}") };
    Some(format!("ssh -L {port}:{host}:{port}{flag} {}{server}", user.unwrap_or_default()))
}
