//! A backup's file: a tar of a manifest, the database and perhaps the settings.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};

use super::folder::{DATABASE, SETTINGS};
use crate::clock::{self, Millis, SECOND};
use crate::text;

const MANIFEST: &str = "appliance-backup.json";
/// For the manifest and the settings, which are held in memory.
const SMALL_BYTES: u64 = 2 << 20;
const BUFFER_BYTES: usize = 256 << 10;

#[derive(Deserialize, Serialize)]
pub struct Manifest {
    pub version: String,
    /// The database's.
    pub format: i64,
    pub taken_at: Millis,
    files: BTreeMap<String, Contents>,
}

#[derive(PartialEq, Eq, Deserialize, Serialize)]
struct Contents {
    bytes: u64,
    sha256: String,
}

impl Manifest {
    pub fn database_bytes(&self) -> u64 {
        self.files.get(DATABASE).map_or(0, |contents| contents.bytes)
    }
}

pub(super) fn write(
    out: &File,
    mut database: &File,
    settings: Option<&str>,
    format: i64,
    taken_at: Millis,
) -> Result<()> {
    let mut files = BTreeMap::from([(DATABASE.into(), copy(database, io::sink())?)]);
    database.rewind()?;
    if let Some(settings) = settings {
        files.insert(SETTINGS.into(), copy(settings.as_bytes(), io::sink())?);
    }
    let manifest = Manifest { version: env!("CARGO_PKG_VERSION").into(), format, taken_at, files };
    let listing = serde_json::to_vec_pretty(&manifest)?;

    let mut archive = tar::Builder::new(BufWriter::with_capacity(BUFFER_BYTES, out));
    let mut add = |name: &str, bytes: u64, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime((taken_at / SECOND).unsigned_abs());
        archive.append_data(&mut header, name, content)
    };
    add(MANIFEST, listing.len().try_into()?, &mut &listing[..])?;
    if let Some(settings) = settings {
        add(SETTINGS, settings.len().try_into()?, &mut settings.as_bytes())?;
    }
    add(DATABASE, manifest.database_bytes(), &mut database)?;
    Ok(archive.into_inner()?.flush()?)
}

/// Reads only the file's start.
pub fn manifest(path: &Path) -> Result<Manifest> {
    let mut file = File::open(path).context("it cannot be opened")?;
    let mut start = [0; 15];
    ensure!(
        file.read_exact(&mut start).is_err() || &start != b"SQLite format 3",
        "it is a bare database, not a backup; with the server stopped, put it in an empty data_dir as {DATABASE}"
    );
    file.rewind()?;
    let mut archive = tar::Archive::new(file);
    let first = archive.entries()?.next().and_then(Result::ok);
    let first = first.filter(|entry| *entry.path_bytes() == *MANIFEST.as_bytes());
    let first = first.context("it is not a file that `appliance backup` wrote")?;
    serde_json::from_reader(BufReader::new(first.take(SMALL_BYTES))).ok().with_context(|| damaged(MANIFEST))
}

/// Checks each file against `manifest`, passes the database on, and returns the settings.
/// No name in the archive is ever used as a path.
pub(super) fn unpack(path: &Path, manifest: &Manifest, mut database: impl Write) -> Result<Option<String>> {
    let mut archive = tar::Archive::new(File::open(path)?);
    let (mut found, mut settings) = (BTreeMap::new(), Vec::new());
    for entry in archive.entries()?.map_while(Result::ok) {
        match &*String::from_utf8_lossy(&entry.path_bytes()).into_owned() {
            DATABASE if !found.contains_key(DATABASE) => found.insert(DATABASE, copy(entry, &mut database)?),
            SETTINGS if !found.contains_key(SETTINGS) => {
                found.insert(SETTINGS, copy(entry.take(SMALL_BYTES), &mut settings)?)
            }
            _ => None,
        };
    }
    ensure!(
        manifest.files.keys().eq(found.keys()) && found.contains_key(DATABASE),
        damaged("its list of files")
    );
    for ((name, expected), found) in manifest.files.iter().zip(found.values()) {
        if found.bytes < expected.bytes {
            bail!("it is cut short: {name} has {} of {} bytes; copy it again", found.bytes, expected.bytes);
        }
        ensure!(found == expected, damaged(name));
    }
    found.contains_key(SETTINGS).then(|| Ok(String::from_utf8(settings)?)).transpose()
}

/// For a file's name: `2027-01-02T082000Z`.
pub(super) fn stamp(at: Millis) -> String {
    let exact = clock::iso(at).replace(':', "");
    format!("{}Z", exact.split('.').next().unwrap_or_default())
}

fn damaged(part: &str) -> String {
    format!(
        "it is damaged or cut short: {part} is not as it was written; copy it again, or use another backup"
    )
}

fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<Contents> {
    let (mut hash, mut bytes) = (digest::Context::new(&digest::SHA256), 0);
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let count = from.read(&mut buffer)?;
        if count == 0 {
            return Ok(Contents { bytes, sha256: text::hex(hash.finish().as_ref()) });
        }
        hash.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
        bytes += count as u64;
    }
}
