//! The job that takes the daily backup, deletes old ones, and has the newest copied off the machine.
//!
//! It runs every hour, also with `backup.daily` off: erased data must still leave the backups that are there.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::clock::{self, DAY, HOUR, MINUTE, Millis};
use crate::config::{Config, Settings};
use crate::health::{Health, State};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy};
use crate::lifecycle::{Erasure, Part};
use crate::store::{self, Db, Store, Tx, backups};

/// The job's kind, and the part in health.
const KIND: &str = "backup";
pub const PARTS: &[Part] = &[Part::job(KIND, Erasure::Impersonal)];
/// The last file that `backup.copy_command` took.
const COPIED: &str = "backup.copied";
const COPY_TIME: Duration = Duration::from_secs(3600);
/// The command's output may quote a credential, so it stays out of the log.
const COPY_OUTPUT: &str = "appliance-copy.log";
const FIRST_AFTER: Millis = 5 * MINUTE;

pub struct Daily {
    store: Store,
    config: Config,
    health: Health,
}

/// Never later than it was, or frequent restarts would put it off for good.
pub fn schedule(tx: &Tx<'_>) -> Result<()> {
    let soon = clock::now() + FIRST_AFTER;
    jobs::schedule(tx, KIND, "", jobs::due_at(tx, KIND, "")?.map_or(soon, |due| due.min(soon)))
}

/// Why the last attempt failed, if it did.
pub fn failure(db: &Db) -> Result<Option<String>> {
    db.value("SELECT error FROM jobs WHERE kind = ? AND state = 'ready' AND error IS NOT NULL", [KIND])
}

impl Daily {
    pub fn new(store: Store, config: Config, health: Health) -> Self {
        health.set(KIND, if config.get().backup.daily { State::Untried } else { State::Off });
        Self { store, config, health }
    }

    /// Returns when the next backup is due.
    async fn tend(&self, settings: &Settings) -> Result<Option<Millis>> {
        let (is_daily, cutoff) =
            (settings.backup.daily, clock::now() - Millis::from(settings.backup.keep_days.get()) * DAY);
        // While they are on, the newest stays however old: it may be the last that worked.
        let prune = || self.on_disk(move |data_dir| backups::prune(data_dir, cutoff, is_daily));
        let pruned = prune().await;
        if !is_daily {
            return pruned.map(|()| None);
        }
        // Settings that no longer load must not cost the backup.
        let file = self.config.sources().ok().map(|loaded| loaded.file);
        let (path, taken_at) = self.on_disk(|data_dir| take_if_due(data_dir, file)).await?;
        let pruned = prune().await;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if let Some(command) = &settings.backup.copy_command
            && self.store.read(|db| store::value(db, COPIED)).await?.as_ref() != Some(&name)
        {
            copy_away(command, &path, &self.store.folder().path().join(COPY_OUTPUT)).await?;
            self.store.write(move |tx| store::set_value(tx, COPIED, &name)).await?;
        }
        pruned.map(|()| Some(taken_at + DAY))
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let data_dir = self.store.folder().path().to_owned();
        tokio::task::spawn_blocking(move || work(&data_dir)).await?
    }
}

#[async_trait]
impl Handler for Daily {
    fn policy(&self) -> Policy {
        Policy { kind: KIND, concurrency: 1, attempts: u32::MAX, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        Ok(match self.tend(&self.config.get()).await {
            Ok(due) => {
                self.health.set(KIND, due.map_or(State::Off, |_| State::Ok));
                let next = due.unwrap_or(Millis::MAX).min(clock::now() + HOUR);
                Next::Done.with(move |tx| jobs::schedule(tx, KIND, "", next))
            }
            Err(error) => {
                self.health.set(KIND, State::Down);
                // An attempt can read the whole database, so it backs off further than other jobs.
                let wait = Duration::from_secs(4u64.saturating_pow(job.failures).min(3600));
                Next::Retry { reason: format!("{error:#}"), after: Some(wait) }.into()
            }
        })
    }
}

/// The newest daily backup, and when it was taken.
fn take_if_due(data_dir: &Path, settings_file: Option<PathBuf>) -> Result<(PathBuf, Millis)> {
    let now = clock::now();
    let is_fresh = |backup: &backups::Kept| backup.is_daily && (0..DAY).contains(&(now - backup.taken_at));
    if let Some(fresh) = backups::kept(data_dir).into_iter().find(is_fresh) {
        return Ok((fresh.path, fresh.taken_at));
    }
    let path = backups::take_daily(data_dir, settings_file).context("take the daily backup")?;
    tracing::info!("backed up to {}", path.display());
    Ok((path, now))
}

async fn copy_away(command: &str, backup: &Path, output: &Path) -> Result<()> {
    let log = File::options().create(true).write(true).truncate(true).mode(0o600).open(output);
    let log = log.with_context(|| format!("write {}", output.display()))?;
    let mut child = tokio::process::Command::new("/bin/sh")
        .args(["-c", command, "sh"])
        .arg(std::path::absolute(backup)?)
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .process_group(0)
        .spawn()
        .context("backup.copy_command needs /bin/sh")?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let status = tokio::time::timeout(COPY_TIME, child.wait()).await.ok().with_context(|| {
        format!("backup.copy_command did not finish in an hour; its output is in {}", output.display())
    })??;
    // Its id is free for another process now.
    group.0.take();
    ensure!(status.success(), "backup.copy_command failed ({status}); its output is in {}", output.display());
    Ok(())
}

/// Ends the shell and all that it started, when time is up or the server stops.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
