//! Brings a socialagent database over: from one snapshot of PostgreSQL, into one transaction here.

mod apply;
mod report;
mod source;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;

use crate::config::Settings;
use crate::engine::harness;
use crate::http;
use crate::lifecycle::{Erasure, Part};
use crate::store::Store;
pub use report::{Count, Report};
use source::{Record, Source};

/// Rows in flight between the two databases, so that memory does not grow with their size.
const IN_FLIGHT: usize = 256;
const TRANSCRIPTS_AT_ONCE: usize = 8;

pub struct Options<'a> {
    pub from: &'a str,
    pub dry_run: bool,
    /// Whether to read conversations from harnessd, if its address is set.
    pub transcripts: bool,
}

pub const PARTS: &[Part] =
    &[Part::table("imported", Erasure::Stays("it keeps a second import from bringing them back"))
        .not_exported("it has only ids")];

/// Undoes a finished import, and carries its counts out.
#[derive(Debug, thiserror::Error)]
#[error("dry run")]
struct DryRun(Report);

/// `progress` is told how many records are done, and of how many.
pub async fn socialagent(
    settings: &Settings,
    options: Options<'_>,
    progress: impl Fn(u64, u64),
) -> Result<Report> {
    let source = Source::connect(options.from).await?;
    let store = Store::open(&settings.data_dir)?;
    let client = http::client()?;
    let harness = harness::Api::new(&client, settings).filter(|_| options.transcripts);
    let (rows, users) = source.count().await?;
    let total = rows + harness.map_or(0, |_| users);

    // `None` marks the end. Without it, the reader has failed and everything is undone.
    let (records, mut arriving) = mpsc::channel::<Option<Record>>(IN_FLIGHT);
    let mut report = Report {
        dry_run: options.dry_run,
        exchanges: harness.map(|_| Count::default()),
        ..Report::default()
    };
    let writing = store.write(move |tx| {
        while let Some(record) = arriving.blocking_recv().context("reading stopped")? {
            apply::record(tx, record, &mut report)?;
        }
        if users > 0 && report.members_without_transcript == users {
            bail!("harnessd knows none of these conversations; check its address and its HARNESS_CONVERSATION_DB, or use --no-transcripts");
        }
        if report.dry_run { bail!(DryRun(report)) } else { Ok(report) }
    });
    let reading = async move {
        let transcripts = futures_util::stream::iter(harness).flat_map(|harness| {
            source
                .conversations()
                .map_ok(move |(user, conversation)| async move {
                    let advice = "start harnessd, or import without conversations by --no-transcripts";
                    let thread = harness
                        .transcript(&conversation)
                        .await
                        .map_err(|fault| anyhow!("read a transcript: {fault}; {advice}"))?;
                    Ok(Record::Transcript { user, thread })
                })
                .try_buffered(TRANSCRIPTS_AT_ONCE)
        });
        let mut all = std::pin::pin!(source.records().chain(transcripts).enumerate());
        while let Some((done, record)) = all.next().await {
            // The writer has failed, and will say why.
            if records.send(Some(record?)).await.is_err() {
                break;
            }
            progress(done as u64 + 1, total);
        }
        let _ = records.send(None).await;
        anyhow::Ok(())
    };
    let (written, read) = tokio::join!(writing, reading);
    read?;
    written.or_else(|error| error.downcast().map(|DryRun(report)| report))
}
