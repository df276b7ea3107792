//! Looking after a server.

mod backup;
mod daily;
mod doctor;
mod export;
mod monitoring;

use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use rustix::process::Signal;

use crate::support::*;

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn names(folder: &Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Stops the server as an operator would, which leaves everything in the one file.
async fn stop(app: &mut App) {
    app.signal(Signal::TERM);
    assert!(app.exit().await.success());
}

/// Gives later commands the port that the server picked.
fn fix_port(app: &mut App) {
    let address = app.url.replace("http://", "");
    app.set(&[("LISTEN_ADDR", &address)]);
}

/// Makes a stopped server's database as large as the disk's free space, with a hole that takes none.
fn outgrow_the_disk(app: &App) {
    let pages = u32::try_from(appliance::store::disk::free_bytes(&app.data_dir()).unwrap() / 4096).unwrap();
    let file = std::fs::File::options().write(true).open(app.data_dir().join("appliance.db")).unwrap();
    file.set_len(u64::from(pages) * 4096).unwrap();
    file.write_all_at(&pages.to_be_bytes(), 28).unwrap();
}
