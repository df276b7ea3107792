//! Erasing a member. One commit deletes their own rows, and takes them out of other members' records. A job
//! then clears the files' free space, and only then are they told that it is done.

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{remote, upgrade};
use crate::clock::{self, DAY, HOUR, SECOND};
use crate::community::{MemberId, handles};
use crate::config::Config;
use crate::delivery::Route;
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::lifecycle::Registry;
use crate::store::{Db, Store, Topic, Tx};
use crate::wording::Key;

pub const KIND: &str = "erase";
pub const REWRITE: &str = "rewrite";
/// Writes wait while the file is rewritten. Up to this size that is a moment; a larger one waits for the night.
const REWRITTEN_AT_ONCE: i64 = 64 << 20;

#[derive(Deserialize, Serialize)]
struct Erasure {
    /// No other member has a record about them any more. For someone whom thousands know of, that takes several commits.
    #[serde(default)]
    is_forgotten: bool,
    /// Where to say that it is done.
    route: Option<Route>,
}

pub fn erase(tx: &Tx<'_>, registry: &Registry, member: MemberId, route: Option<&Route>) -> Result<()> {
    handles::anonymise(tx, member)?;
    registry.erase(tx, member)?;
    let is_forgotten = registry.forget_everywhere(tx, member)?;
    tx.announce_to(member);
    tx.announce_to(Topic::Erasure);
    let route = route.and_then(|route| Some(Route::to_chat(route.chat.clone()?, route.language.clone())));
    jobs::enqueue(tx, KIND, &member.to_string(), &Erasure { is_forgotten, route })
}

pub struct Eraser {
    pub store: Store,
    pub config: Config,
    pub registry: Registry,
}

#[async_trait]
impl Handler for Eraser {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 1, attempts: 3000, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let (id, member, Erasure { is_forgotten, route }) = (job.id, job.key.parse()?, job.payload()?);
        let (registry, settings) = (self.registry.clone(), self.config.get());
        if self.store.read(|db| jobs::is_busy(db, upgrade::KIND, "")).await? {
            return Ok(Next::WaitUntil(clock::now() + SECOND).into());
        }
        if !is_forgotten {
            return Ok(Next::WaitUntil(clock::now()).with(move |tx| {
                jobs::save(
                    tx,
                    id,
                    &Erasure { is_forgotten: registry.forget_everywhere(tx, member)?, route: route.clone() },
                )
            }));
        }
        let is_small = self.store.read(Db::bytes).await? <= REWRITTEN_AT_ONCE;
        if is_small {
            rewrite(&self.store).await?
        } else {
            self.store.empty_log().await?
        }
        Ok(Next::Done.with(move |tx| {
            // Also after a small one's rewriting, since the goodbye itself has their address.
            let at = if is_small {
                clock::now() + 3 * SECOND
            } else {
                (clock::now() - 3 * HOUR) / DAY * DAY + DAY + 3 * HOUR
            };
            jobs::schedule(tx, REWRITE, "", at)?;
            let values = json!({ "is_complete": is_small, "has_remote_copy": remote::is_stranded(tx, &settings, member)? });
            route.iter().try_for_each(|route| route.send_text(tx, Key::Forgotten, &values))
        }))
    }
}

/// Clears all that was deleted out of the files.
pub async fn rewrite(store: &Store) -> Result<()> {
    store.write(crate::search::compact).await?;
    store.rewrite().await
}

pub struct Rewriter(pub Store);

#[async_trait]
impl Handler for Rewriter {
    fn policy(&self) -> Policy {
        Policy { kind: REWRITE, concurrency: 1, attempts: 5, drains: false }
    }

    async fn run(&self, _: &Job) -> Result<Outcome> {
        rewrite(&self.0).await?;
        // An erasure that came meanwhile has moved this job on.
        let due = self.0.read(|db| jobs::due_at(db, REWRITE, "")).await?;
        Ok(due.filter(|at| *at > clock::now()).map_or(Next::Done, Next::WaitUntil).into())
    }
}
