//! The index version, and the job that rebuilds the words index when it changes.
//!
//! Stored words and stems come from the word lists and the code of the release that indexed them. A release with
//! other lists would look for words that old documents were never given. So the job indexes every document again,
//! in place and a few at a time, while search goes on. It leaves vectors alone, since making them can cost money.

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::document::{DocumentId, Sources};
use super::terms;
use crate::jobs::{self, Handler, Job, JobId, Next, Outcome, Policy};
use crate::store::{self, Db, Tx};
use crate::{clock, text};

/// The kind of the job. There is at most one.
pub const REINDEX: &str = "reindex";
/// Raise this with any change of code that gives a document other words, stems or fields. A change to the word
/// lists is noticed without it.
const RULES_VERSION: u32 = 1;
/// The name under which the store keeps the version.
const VERSION_KEY: &str = "search.index_version";
/// Each step is one write, and other writes wait for it.
const DOCUMENTS_PER_STEP: u32 = 50;

/// The job's payload: the last document that was done. Kinds go in the order of their numbers.
#[derive(Clone, Copy, Deserialize, Serialize)]
struct Progress {
    kind: u8,
    after: DocumentId,
}

const START: Progress = Progress { kind: 0, after: DocumentId::MIN };

/// Starts a rebuild, unless the index is of this release's version or is being brought to it.
pub fn start_if_stale(tx: &Tx<'_>, sources: &Sources) -> Result<()> {
    let (stored, version) = (store::value(tx, VERSION_KEY)?.unwrap_or_default(), version());
    // A half-rebuilt index is of no release's version, so whichever release comes next will not trust it.
    let under_way = format!("rebuilding to {version}");
    if stored == version || (stored == under_way && jobs::is_busy(tx, REINDEX, "")?) {
        return Ok(());
    }
    jobs::cancel_line(tx, REINDEX, "")?;
    if next_batch(tx, sources, START)?.is_none() {
        return store::set_value(tx, VERSION_KEY, &version);
    }
    tracing::info!("rebuilding the search index for this release; search works meanwhile");
    store::set_value(tx, VERSION_KEY, &under_way)?;
    jobs::enqueue(tx, REINDEX, "", &START)
}

pub struct Reindexer(pub Sources);

#[async_trait]
impl Handler for Reindexer {
    fn policy(&self) -> Policy {
        Policy { kind: REINDEX, concurrency: 1, attempts: 10, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let (sources, job, progress) = (self.0.clone(), job.clone(), job.payload()?);
        Ok(Next::WaitUntil(clock::now())
            .with(move |tx| if step(tx, &sources, job.id, progress)? { Ok(()) } else { finish(tx, &job) }))
    }
}

/// Indexes the next few documents again and saves the job's place. Returns false if there were none left.
///
/// They are read in the transaction that indexes them, so one that was removed meanwhile cannot come back.
fn step(tx: &Tx<'_>, sources: &Sources, job: JobId, progress: Progress) -> Result<bool> {
    let Some((kind, ids)) = next_batch(tx, sources, progress)? else { return Ok(false) };
    let source = sources.of(kind)?;
    ids.iter().try_for_each(|id| source.reindex(tx, *id))?;
    jobs::save(tx, job, &Progress { kind, after: ids[ids.len() - 1] })?;
    Ok(true)
}

fn finish(tx: &Tx<'_>, job: &Job) -> Result<()> {
    jobs::cancel(tx, job)?;
    store::set_value(tx, VERSION_KEY, &version())
}

/// The number of a kind, and the ids of its documents that come next, of which there is at least one.
fn next_batch(db: &Db, sources: &Sources, progress: Progress) -> Result<Option<(u8, Vec<DocumentId>)>> {
    for source in sources.iter().filter(|source| source.kind().number >= progress.kind) {
        let kind = source.kind().number;
        let after = if kind == progress.kind { progress.after } else { START.after };
        let ids = source.ids_after(db, after, DOCUMENTS_PER_STEP)?;
        if !ids.is_empty() {
            return Ok(Some((kind, ids)));
        }
    }
    Ok(None)
}

fn version() -> String {
    format!("{RULES_VERSION}-{}", text::hex(&terms::lists_hash()[..8]))
}
