//! Names the commit for `--version`, and watches the folders that macros embed, which do not notice a new file.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=migrations");
    println!("cargo::rerun-if-changed=assets");
    println!("cargo::rerun-if-env-changed=GIT_COMMIT");
    let given = env::var("GIT_COMMIT").ok().filter(|commit| !commit.trim().is_empty());
    let commit = given.or_else(from_git).or_else(from_package).unwrap_or_else(|| "unknown".into());
    let commit = commit.trim();
    let is_hash = commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    println!("cargo::rustc-env=COMMIT={}", commit.get(..7).filter(|_| is_hash).unwrap_or(commit));
}

fn from_git() -> Option<String> {
    // Without this, sources unpacked inside another repository would take its commit.
    if !Path::new(".git").exists() {
        return None;
    }
    // A debug build may name an older commit, which is better than compiling again after each one.
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        let branch = git(&["symbolic-ref", "HEAD"]);
        let moved_by_a_commit = ["HEAD", "logs/HEAD"].into_iter().chain(branch.as_deref());
        for path in moved_by_a_commit.filter_map(|name| git(&["rev-parse", "--git-path", name])) {
            if Path::new(&path).exists() {
                println!("cargo::rerun-if-changed={path}");
            }
        }
    }
    git(&["rev-parse", "HEAD"])
}

/// `cargo package` leaves the commit in this file.
fn from_package() -> Option<String> {
    let info = fs::read_to_string(".cargo_vcs_info.json").ok()?;
    Some(info.split('"').skip_while(|part| *part != "sha1").nth(2)?.into())
}

fn git(arguments: &[&str]) -> Option<String> {
    let output =
        Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().into())
}
