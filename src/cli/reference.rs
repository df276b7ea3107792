//! `appliance completions` and `appliance man`, both made from the command line's own definition.

use std::path::Path;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::aot::{Bash, Fish, Zsh, generate};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub fn completions(mut command: Command, shell: Shell) -> Result<String> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    match shell {
        Shell::Bash => generate(Bash, &mut command, name, &mut script),
        Shell::Zsh => generate(Zsh, &mut command, name, &mut script),
        Shell::Fish => generate(Fish, &mut command, name, &mut script),
    }
    Ok(String::from_utf8(script)?)
}

pub fn write_man_pages(command: Command, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .with_context(|| format!("write the man pages to {}", folder.display()))
}
