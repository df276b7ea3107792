//! `appliance round`.

use anyhow::Result;

use super::output::{columns, progress};
use crate::config::Settings;
use crate::matching::rounds::{Pair, Preview};
use crate::server::control::{self, Request};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the pairs and send nothing (the default)
    Preview,
    /// Hold a round now, besides any on the schedule
    Run,
}

pub async fn run(settings: &Settings, Arguments { action, json }: Arguments) -> Result<String> {
    let is_preview = !matches!(action, Some(Action::Run));
    let _bar = progress("pairing")?;
    let round: Preview = control::send(&settings.data_dir, Request::Round { is_preview }).await?;
    if json {
        return Ok(serde_json::to_string_pretty(&round)?);
    }
    let row =
        |Pair { handles, topics, .. }: &Pair| [handles[0].clone(), handles[1].clone(), topics.join(", ")];
    let mut lines = vec![columns(round.pairs.iter().map(row).collect())];
    if !round.left_out.is_empty() {
        lines.push(format!("No one new for: {}", round.left_out.join(", ")));
    }
    lines.push(match round.pairs.len() {
        0 => "There is no one to pair. Members need a card, and join with /rounds.".into(),
        _ if is_preview => "Nothing was sent. `appliance round run` holds this round now.".into(),
        _ => "Each pair is being asked.".into(),
    });
    lines.extend(
        round
            .next_at
            .map(|at| format!("The next scheduled round is at {}.", settings.community.time_zone.show(at))),
    );
    Ok(lines.join("\n").trim().into())
}
