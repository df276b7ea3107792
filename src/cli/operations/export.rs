//! `appliance export`.

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use indicatif::ProgressBar;

use super::signals::tidily;
use crate::cli::output::progress;
use crate::config::Settings;
use crate::operations::export::{Format, Page, What};
use crate::server::control;
use crate::store::Folder;
use crate::store::staged::Staged;

#[derive(clap::Args)]
pub struct Arguments {
    /// [default: all of them, or members for CSV]
    what: Option<What>,
    #[arg(long, default_value = "jsonl")]
    format: Format,
    /// Write this file, readable only by you [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long, requires = "output")]
    force: bool,
}

pub async fn run(settings: &Settings, arguments: Arguments) -> Result<()> {
    let Some(path) = arguments.output.clone() else { return write(settings, arguments).await };
    Folder::refuse_own_file(&settings.data_dir, &path)?;
    tidily(&path, write(settings, arguments)).await
}

async fn write(settings: &Settings, Arguments { what, format, output, force }: Arguments) -> Result<()> {
    // A CSV file has room for one table.
    let one = what.or((format == Format::Csv).then_some(What::Members));
    let tables = one.as_ref().map_or(What::value_variants(), std::slice::from_ref);
    let staged = output.map(|path| Staged::new(&path, force)).transpose()?;
    let mut out: Box<dyn Write> =
        staged.as_ref().map_or(Box::new(std::io::stdout()), |staged| Box::new(staged.file()));
    let bar = if staged.is_none() && std::io::stdout().is_terminal() {
        ProgressBar::hidden()
    } else {
        progress("exporting: {human_pos} rows")?
    };
    for &what in tables {
        let mut next = Some(0);
        while let Some(after) = next {
            let request = control::Request::Export { what, format, after };
            let page: Page = control::send(&settings.data_dir, request).await?;
            match out.write_all(page.text.as_bytes()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
                written => written.context("write the export")?,
            }
            bar.inc(page.rows.try_into()?);
            next = page.next;
        }
    }
    drop(out);
    staged.map_or(Ok(()), Staged::finish)
}
