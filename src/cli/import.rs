//! `appliance import`.

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use crate::config::Loaded;
use crate::import::{self, Count, Options, Report};

#[derive(clap::Subcommand)]
pub enum Source {
    /// Import a socialagent database, all or nothing. Stop `serve` first. It is safe to repeat.
    Socialagent {
        /// The database [default: DATABASE_URL, which keeps a password off the command line]
        #[arg(long, value_name = "postgres://…")]
        from: Option<String>,
        /// Count what would be imported, and keep none of it
        #[arg(long)]
        dry_run: bool,
        /// Leave conversations with harnessd, even though its address is set
        #[arg(long)]
        no_transcripts: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(
    loaded: &Loaded,
    Source::Socialagent { from, dry_run, no_transcripts, json }: Source,
) -> Result<String> {
    let from = from
        .as_ref()
        .or(loaded.postgres_url.as_ref())
        .context("name the database with --from postgres://…, or set DATABASE_URL")?;
    let bar = ProgressBar::new(0).with_style(ProgressStyle::with_template(
        "importing {wide_bar} {human_pos}/{human_len}, {eta} left",
    )?);
    let progress = |done: u64, total: u64| {
        bar.set_length(total);
        bar.set_position(done);
    };
    let report = import::socialagent(
        &loaded.settings,
        Options { from, dry_run, transcripts: !no_transcripts },
        progress,
    )
    .await;
    bar.finish_and_clear();
    let report = report.context("nothing was imported")?;
    Ok(if json { serde_json::to_string_pretty(&report)? } else { describe(&report) })
}

fn describe(report: &Report) -> String {
    let row = |name: &str, Count { read, added }: Count| format!("{name:10} {read:>9} {added:>9}");
    let mut lines = vec![
        format!("{:10} {:>9} {:>9}", "", "read", "added"),
        row("members", report.members),
        row("cards", report.cards),
        row("insights", report.insights),
        row("activity", report.activity),
        row("messages", report.messages) + &format!("  ({} of them pending)", report.pending_messages),
    ];
    lines.push(match report.exchanges {
        Some(count) => row("exchanges", count),
        None => "Transcripts were not read. To bring them too, run this again with --harness-url.".into(),
    });
    if report.members_without_transcript > 0 {
        lines.push(format!(
            "Members whose conversation harnessd does not have: {}.",
            report.members_without_transcript
        ));
    }
    if report.shortened_cards > 0 {
        lines.push(format!("Profiles shortened to fit a card: {}.", report.shortened_cards));
    }
    if report.dry_run {
        lines.push("This was a dry run: nothing was kept.".into());
    }
    lines.join("\n")
}
