//! Finds a process outside the service's container that has its data folder open.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::runtime::Container;

/// The kernel keeps this much of a process's name.
const NAME_BYTES: usize = 15;
const MAX_FILES: usize = 100_000;

/// The id of a `program` that holds a lock in `folder`, has a file open there, or works there.
pub fn find(program: &str, folder: &Path, ours: Option<&Container>) -> Result<Option<u64>> {
    let folder = folder.canonicalize()?;
    let processes = fs::read_dir("/proc").context("exclusive_lock needs /proc")?;
    let pids = processes.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut suspects = pids
        .filter(|pid| is_named(*pid, program) && !ours.is_some_and(|container| is_inside(*pid, container)));
    Ok(suspects.find(|pid| has_open(*pid, &folder) || has_locked(*pid, &folder)))
}

/// `comm` can be read for any user's process, and names a script rather than its interpreter.
fn is_named(pid: u64, program: &str) -> bool {
    read(pid, "comm").trim_end() == &program[..program.floor_char_boundary(NAME_BYTES)]
        || fs::read_link(path(pid, "exe")).is_ok_and(|exe| exe.ends_with(program))
}

fn is_inside(pid: u64, container: &Container) -> bool {
    let parent = |pid: &u64| {
        read(*pid, "status")
            .lines()
            .find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
            .filter(|parent| *parent > 0)
    };
    read(pid, "cgroup").contains(&container.id)
        || std::iter::successors(Some(pid), parent).any(|ancestor| ancestor == container.pid)
}

fn has_open(pid: u64, folder: &Path) -> bool {
    let descriptors = fs::read_dir(path(pid, "fd")).into_iter().flatten().flatten().map(|entry| entry.path());
    descriptors
        .chain([path(pid, "cwd")])
        .any(|link| fs::read_link(link).is_ok_and(|target| target.starts_with(folder)))
}

/// The lock table is public and goes by inode, so it also shows other users and other containers.
fn has_locked(pid: u64, folder: &Path) -> bool {
    let table = fs::read_to_string("/proc/locks").unwrap_or_default();
    let held = table.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, _, _, holder, file, ..] if holder.parse() == Ok(pid) => file.rsplit(':').next()?.parse().ok(),
        _ => None,
    });
    let inodes: HashSet<u64> = held.collect();
    let files = walkdir::WalkDir::new(folder).into_iter().take(if inodes.is_empty() { 0 } else { MAX_FILES });
    files.flatten().any(|file| file.metadata().is_ok_and(|file| inodes.contains(&file.ino())))
}

fn path(pid: u64, name: &str) -> PathBuf {
    format!("/proc/{pid}/{name}").into()
}

/// Empty for a process that has gone.
fn read(pid: u64, name: &str) -> String {
    fs::read_to_string(path(pid, name)).unwrap_or_default()
}
