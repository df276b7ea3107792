//! The daily backup: taking, pruning and copying.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use super::{fix_port, mode, names, outgrow_the_disk, stop};
use crate::support::*;

const WAIT_MINUTES: &str = "SELECT (run_at / 1000 - unixepoch()) / 60 FROM jobs WHERE kind = 'backup'";

fn make_due(app: &App) {
    app.database().execute("UPDATE jobs SET run_at = 1 WHERE kind = 'backup'", []).unwrap();
}

/// Has the job run now, and waits until it has gone well.
async fn tend(app: &App) {
    make_due(app);
    app.signal(Signal::HUP);
    let is_over = "SELECT run_at > 1 AND failures = 0 FROM jobs WHERE kind = 'backup'";
    until("the backup job", || (app.count(is_over) == 1).then_some(())).await;
}

fn age(path: &Path, days: u64) {
    File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
}

/// A real backup in the folder, by this name and so many days old.
async fn plant(app: &App, name: &str, days: u64) -> PathBuf {
    let path = app.data_dir().join("backups").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    app.json(&["backup", path.to_str().unwrap()]).await;
    age(&path, days);
    path
}

#[tokio::test]
async fn one_is_taken_a_day_and_copied_once() {
    let mut world = World::start(&[("APPLIANCE_BACKUP__COPY_COMMAND", r#"echo "$1" >> copied"#)]).await;
    world.join(ANA, "I build boats").await;
    world.app.write("appliance.toml", "community.name = 'Makers'");
    let backups = world.app.data_dir().join("backups");
    assert!(!backups.exists() && (3..=5).contains(&world.app.count(WAIT_MINUTES)));

    tend(&world.app).await;
    tend(&world.app).await;
    let [name] = &names(&backups)[..] else { panic!("{:?}", names(&backups)) };
    let path = backups.join(name);
    assert_eq!((mode(&backups), mode(&path)), (0o700, 0o600));
    assert_eq!(world.health().await.1["parts"]["backup"], "ok");
    let copied = world.app.folder.path().join("copied");
    assert_eq!(fs::read_to_string(&copied).unwrap(), format!("{}\n", path.display()));
    world.app.json(&["restore", path.to_str().unwrap(), "--data-dir", "new"]).await;
    assert_has!(world.app.run(&["export", "--data-dir", "new"]).await.out, "I build boats");
    assert_has!(fs::read_to_string(world.app.folder.path().join("new/appliance.toml")).unwrap(), "Makers");

    let yesterdays = backups.join("appliance-daily-yesterday.tar");
    fs::rename(path, &yesterdays).unwrap();
    age(&yesterdays, 1);
    tend(&world.app).await;
    assert_eq!(names(&backups).len(), 2);

    fs::set_permissions(world.app.data_dir(), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    world.restart().await;
    assert_eq!(mode(&world.app.data_dir()), 0o700);
}

#[tokio::test]
async fn every_old_copy_goes_even_with_daily_backups_off() {
    let world = World::start(&[("APPLIANCE_BACKUP__DAILY", "false")]).await;
    let (app, data_dir) = (&world.app, world.app.data_dir());
    plant(app, "appliance-daily-old.tar", 9).await;
    plant(app, "by-hand", 8).await;
    let recent = plant(app, "recent", 6).await;
    app.write("data/appliance-replaced-x/appliance.db", "");
    age(&data_dir.join("appliance-replaced-x"), 8);
    for name in ["appliance-before-upgrade-damaged.tar", "appliance-unfinished-1", "someone-elses.tar"] {
        app.write(&format!("data/backups/{name}"), "something");
        age(&data_dir.join("backups").join(name), 8);
    }
    tend(app).await;
    assert_eq!(names(&data_dir.join("backups")), ["recent", "someone-elses.tar"]);
    assert!(!data_dir.join("appliance-replaced-x").exists());
    age(&recent, 8);
    tend(app).await;
    assert!(!recent.exists());
    assert_eq!(world.health().await.1["parts"]["backup"], "off");
}

#[tokio::test]
async fn while_new_ones_fail_the_newest_is_kept() {
    let mut world = World::start(&[]).await;
    plant(&world.app, "older", 10).await;
    plant(&world.app, "newest", 9).await;
    stop(&mut world.app).await;
    make_due(&world.app);
    outgrow_the_disk(&world.app);
    world.restart().await;
    world.until_part_is("backup", "down").await;
    world.app.logged("make room").await;
    assert_eq!(names(&world.app.data_dir().join("backups")), ["newest"]);
}

#[tokio::test]
async fn a_failed_copy_shows_and_is_tried_again() {
    let command = r#"echo CANARY-password >&2; cp "$1" remote/"#;
    let mut world =
        World::start(&[("APPLIANCE_BACKUP__COPY_COMMAND", command), ("PATH", "/usr/bin:/bin")]).await;
    fix_port(&mut world.app);
    make_due(&world.app);
    world.app.signal(Signal::HUP);
    world.app.logged("backup.copy_command failed (exit status: 1)").await;
    assert_eq!(world.app.run(&["health"]).await.out, "degraded: backup\n");
    assert_has!(world.app.run(&["doctor"]).await.out, "To fix: backup.", "appliance-copy.log");

    let remote = world.app.folder.path().join("remote");
    fs::create_dir(&remote).unwrap();
    world.until_part_is("backup", "ok").await;
    assert_eq!(names(&remote), names(&world.app.data_dir().join("backups")));
    assert_eq!(names(&remote).len(), 1);
}

#[tokio::test]
async fn a_copy_that_hangs_ends_with_the_server() {
    let command = "sleep 60 & echo $! > child; wait";
    let settings = [
        ("APPLIANCE_BACKUP__COPY_COMMAND", command),
        ("PATH", "/usr/bin:/bin"),
        ("APPLIANCE_SHUTDOWN_SECONDS", "0"),
    ];
    let mut world = World::start(&settings).await;
    world.ask(ANA, "hi").await;
    make_due(&world.app);
    world.app.signal(Signal::HUP);
    let child = world.app.folder.path().join("child");
    let child: u32 = until("the copy", || fs::read_to_string(&child).ok()?.trim().parse().ok()).await;
    assert_eq!(world.ask(ANA, "still there?").await.text, "Heard: still there?");
    stop(&mut world.app).await;
    let is_running =
        || fs::read_to_string(format!("/proc/{child}/stat")).is_ok_and(|stat| !stat.contains(") Z"));
    until("the copy to end", || (!is_running()).then_some(())).await;
}
