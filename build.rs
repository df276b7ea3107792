//! Names the commit for `--version`, makes an enum of the wording's keys, and watches the folders that macros embed, which do not notice a new file.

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
    write_wording_keys();
}

/// Writes `enum Key`, with a variant for each English entry, so that a misspelt key does not compile.
fn write_wording_keys() {
    let entries = fs::read_to_string("assets/wording/en.toml").expect("the English wording is there");
    let is_key = |name: &&str| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    let (mut variants, mut names) = (String::new(), String::new());
    for name in entries.lines().filter_map(|line| Some(line.split_once(" = \"")?.0)).filter(is_key) {
        let words = name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]);
        variants += &format!("{},", String::from_iter(words));
        names += &format!("{name:?},");
    }
    let source = format!(
        "/// An entry of the wording.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
        #[serde(rename_all = \"snake_case\")]
        pub enum Key {{ {variants} }}
        const NAMES: &[&str] = &[{names}];"
    );
    let path = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR")).join("wording_keys.rs");
    fs::write(path, source).expect("OUT_DIR can be written");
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
