//! `appliance jobs`.

use anyhow::{Result, bail};
use serde_json::json;

use crate::clock;
use crate::config::Settings;
use crate::jobs::{Failed, JobId};
use crate::server::control::{self, Request};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// The most to list, newest first
    #[arg(long, default_value_t = 50)]
    limit: u32,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Run failed work again
    Retry {
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        id: Option<JobId>,
        /// Every failed job
        #[arg(long)]
        all: bool,
    },
}

pub async fn run(settings: &Settings, Arguments { action, limit, json }: Arguments) -> Result<String> {
    if let Some(Action::Retry { id, .. }) = action {
        let count: usize = control::send(&settings.data_dir, Request::RetryJobs { only: id }).await?;
        if let (Some(id), 0) = (id, count) {
            bail!("there is no failed job {id}; `appliance jobs` lists them");
        }
        return Ok(if json {
            json!({ "retried": count }).to_string()
        } else {
            format!("Put {count} back in the queue.")
        });
    }
    let failed: Vec<Failed> = control::send(&settings.data_dir, Request::FailedJobs { limit }).await?;
    if json {
        return Ok(serde_json::to_string_pretty(&failed)?);
    }
    let line = |job: &Failed| {
        format!(
            "{:>6}  {}  {} for {}: {}\n",
            job.id,
            clock::date_time(job.failed_at),
            job.kind,
            job.key,
            job.error
        )
    };
    Ok(if failed.is_empty() { "No failed jobs.".into() } else { failed.iter().map(line).collect() })
}
