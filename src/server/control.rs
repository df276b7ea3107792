//! How the CLI reaches the data: through a running server's socket, or else by opening the store.
//! Either way one process writes, and the same function does the work.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use crate::auth::invites::{self, Terms};
use crate::auth::keys::{self, Holder};
use crate::clock::Millis;
use crate::jobs::{self, JobId};
use crate::matching::rounds;
use crate::mcp::agents::{Ports, change_agent};
use crate::messaging::endpoints::{self, Access};
use crate::messaging::firewall::Policy;
use crate::messaging::remove_agent;
use crate::messaging::{history, verify};
use crate::operations::export;
use crate::safety;
use crate::store::{Folder, Store, Tx, backups};

const SOCKET: &str = "appliance.sock";
const REQUEST_BYTES: u64 = 1 << 20;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    FailedJobs { limit: u32 },
    RetryJobs { only: Option<JobId> },
    SafetyEvents { limit: u32 },
    Agents,
    AddAgent { name: String, port: Option<u16>, is_registered: bool },
    RotateAgent { name: String },
    RemoveAgent { name: String, erase: bool },
    AgentPolicy { name: String, replacement: Option<Policy> },
    ExportConversation { name: String, address: String, from: i64 },
    Verify,
    Export { what: export::What, format: export::Format, after: i64 },
    NoteBackup { taken_at: Millis },
    Invites,
    Login { base_url: String, signs_out: bool },
    Invite(Terms),
    RevokeInvite { id: i64 },
    Round { is_preview: bool },
}

pub async fn send<T: DeserializeOwned>(data_dir: &Path, request: Request) -> Result<T> {
    if !Folder::has_data(data_dir) {
        if matches!(request, Request::AddAgent { .. } | Request::Invite(_) | Request::Login { .. }) {
            return Ok(serde_json::from_value(execute(&Store::open(data_dir)?, None, request).await?)?);
        }
        bail!(
            "there is no data in {}; run this with the user and data_dir of `appliance serve`",
            data_dir.display()
        );
    }
    let folder = File::open(data_dir)?;
    let answer = match UnixStream::connect(socket_path(data_dir, &folder)).await {
        Ok(mut server) => {
            server.write_all(&serde_json::to_vec(&request)?).await?;
            server.shutdown().await?;
            let mut answer = Vec::new();
            server.read_to_end(&mut answer).await?;
            serde_json::from_slice::<Result<Value, String>>(&answer)
                .context("the server stopped before it answered")?
                .map_err(|error| anyhow!(error))?
        }
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
            execute(&Store::open(data_dir)?, None, request).await?
        }
        Err(error) => return Err(error).context("reach the running server"),
    };
    Ok(serde_json::from_value(answer)?)
}

/// `ports` is the running server's, if this is one.
async fn execute(store: &Store, ports: Option<&Ports>, request: Request) -> Result<Value> {
    Ok(match request {
        Request::FailedJobs { limit } => json!(store.read(move |db| jobs::failed(db, limit)).await?),
        Request::SafetyEvents { limit } => {
            json!(store.read(move |db| safety::events::recent(db, limit)).await?)
        }
        Request::Verify => json!(verify::store(store).await?),
        Request::Export { what, format, after } => {
            json!(store.read(move |db| export::page(db, what, format, after)).await?)
        }
        Request::NoteBackup { taken_at } => {
            json!(store.write(move |tx| backups::note_elsewhere(tx, taken_at)).await?)
        }
        Request::Login { base_url, signs_out } => {
            // A running server knows its address better than the settings of whoever asks.
            let is_running = ports.is_some();
            let issue = move |tx: &Tx<'_>| {
                if signs_out {
                    keys::revoke_all(tx, Holder::Operator)?;
                }
                keys::sign_in_link(
                    tx,
                    Holder::Operator,
                    &keys::base_url(tx)?.filter(|_| is_running).unwrap_or(base_url),
                )
            };
            json!(store.write(issue).await?)
        }
        Request::Invites => json!(store.read(invites::open).await?),
        Request::Invite(terms) => json!(store.write(move |tx| invites::issue(tx, terms, None)).await?),
        Request::RevokeInvite { id } => json!(store.write(move |tx| invites::revoke(tx, id)).await?),
        Request::Round { is_preview } => json!(rounds::run(store, is_preview).await?),
        Request::Agents => json!(store.read(endpoints::list).await?),
        Request::AddAgent { name, port, is_registered } => {
            json!(
                change_agent(store, ports, name, move |tx, name| endpoints::add(
                    tx,
                    name,
                    port,
                    is_registered
                ))
                .await?
            )
        }
        Request::RotateAgent { name } => json!(change_agent(store, ports, name, endpoints::rotate).await?),
        Request::RemoveAgent { name, erase } => {
            json!(change_agent(store, ports, name, move |tx, name| remove_agent(tx, name, erase)).await?)
        }
        Request::AgentPolicy { name, replacement } => {
            let change = move |tx: &Tx<'_>| {
                let Access { endpoint, policy, .. } = endpoints::named(tx, &name)?;
                let Some(replacement) = replacement.map(|policy| policy.adopt(tx)).transpose()? else {
                    return Ok(policy);
                };
                endpoints::set_policy(tx, endpoint, &replacement).map(|()| replacement)
            };
            json!(store.write(change).await?)
        }
        Request::ExportConversation { name, address, from } => {
            let page = move |db: &_| {
                let agent = endpoints::named(db, &name)?.agent.context("it is not registered")?;
                Ok(serde_json::to_value(history::export(db, &agent, &address, from)?)?)
            };
            store.read(page).await?
        }
        Request::RetryJobs { only } => json!(store.write(move |tx| jobs::retry_failed(tx, only)).await?),
    })
}

pub(super) struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    pub fn bind(store: &Store) -> Result<Self> {
        let data_dir = store.folder().path();
        let path = data_dir.join(SOCKET);
        // We hold the folder's lock, so one that is there was left by a crash.
        let _ = fs::remove_file(&path);
        let folder = File::open(data_dir)?;
        let socket = UnixListener::bind(socket_path(data_dir, &folder))
            .with_context(|| format!("listen on {}", path.display()))?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(Self { socket, path })
    }

    pub async fn serve(self, store: Store, ports: Arc<Ports>) {
        loop {
            match self.socket.accept().await {
                Ok((client, _)) => _ = tokio::spawn(answer(client, store.clone(), ports.clone())),
                Err(_) => tokio::time::sleep(jobs::backoff(1)).await,
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn answer(mut client: UnixStream, store: Store, ports: Arc<Ports>) -> Result<()> {
    let mut request = Vec::new();
    (&mut client).take(REQUEST_BYTES).read_to_end(&mut request).await?;
    let answer = match serde_json::from_slice(&request) {
        Ok(request) => execute(&store, Some(&ports), request).await.map_err(|error| format!("{error:#}")),
        Err(_) => Err("the running server does not know this command; restart it with this binary".into()),
    };
    Ok(client.write_all(&serde_json::to_vec(&answer)?).await?)
}

/// A socket's path is limited to about 100 bytes, so a deep folder is named by its open descriptor.
fn socket_path(data_dir: &Path, folder: &File) -> PathBuf {
    let path = data_dir.join(SOCKET);
    if path.as_os_str().len() < 100 {
        path
    } else {
        format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd()).into()
    }
}
