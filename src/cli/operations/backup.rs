//! `appliance backup` and `appliance restore`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::DecimalBytes;

use super::signals::tidily;
use crate::cli::output::progress;
use crate::clock;
use crate::config::Loaded;
use crate::server::control;
use crate::store::inspection::Inspection;
use crate::store::{backups, restore};

#[derive(clap::Args)]
pub struct Backup {
    /// The file to write, such as appliance.tar
    #[arg(value_name = "FILE")]
    path: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Restore {
    /// What `appliance backup` wrote, or a file from data_dir's backups/
    #[arg(value_name = "FILE")]
    path: PathBuf,
    /// Set aside the data that is there
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn take(loaded: &Loaded, Backup { path, force, json }: Backup) -> Result<String> {
    let (data_dir, bar) = (&loaded.settings.data_dir, progress("{msg}")?);
    let (from, settings_file, to) = (data_dir.clone(), Some(loaded.file.clone()), path.clone());
    let take = move || backups::take(&from, settings_file, &to, force, &|step| bar.set_message(step));
    let taken = tidily(&path, async { tokio::task::spawn_blocking(take).await? }).await;
    let taken = taken.context("no backup was written")?;
    // For `doctor` and the metrics. Opening an older store would upgrade it, which a backup must not do.
    if Inspection::of_folder(data_dir).is_ok_and(|database| database.is_current()) {
        let note = control::Request::NoteBackup { taken_at: taken.taken_at };
        if let Err(error) = control::send::<()>(data_dir, note).await {
            tracing::warn!("the backup is whole, but its time could not be recorded: {error:#}");
        }
    }
    if json {
        return Ok(serde_json::to_string_pretty(&taken)?);
    }
    let settings = taken.settings.map_or_else(
        || ". There is no settings file, so save your variables too".into(),
        |file| format!(", and {}", file.display()),
    );
    Ok(format!(
        "Wrote and checked {} ({}).\nIt holds the database with its keys{settings}. Keep it private.",
        path.display(),
        DecimalBytes(taken.bytes)
    ))
}

pub fn restore(
    Loaded { settings, file: in_use, .. }: &Loaded,
    Restore { path, force, json }: Restore,
) -> Result<String> {
    let bar = progress("{msg}")?;
    let restored = restore::restore(&path, &settings.data_dir, force, &|step| bar.set_message(step))
        .with_context(|| format!("{} was not restored", path.display()))?;
    if json {
        return Ok(serde_json::to_string_pretty(&restored)?);
    }
    let (time, data_dir) = (clock::date_time(restored.taken_at), settings.data_dir.display());
    let mut lines = vec![format!("Restored the backup of {time} into {data_dir}.")];
    lines.extend(restored.replaced.as_ref().map(|folder| {
        format!(
            "The data that was there is in {}, which the server deletes after {} days.",
            folder.display(),
            settings.backup.keep_days
        )
    }));
    lines.extend(restored.settings.as_ref().map(|file| {
        if file == in_use {
            return format!("The backup's settings are in {}.", file.display());
        }
        format!(
            "The backup's settings are in {}, which is not read. Copy what you need to {}.",
            file.display(),
            in_use.display()
        )
    }));
    Ok(lines.join("\n"))
}
