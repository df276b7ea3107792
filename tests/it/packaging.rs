//! What a package relies on: the version, generated references, the service's settings, and systemd's notices.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Signal, geteuid};
use tokio::net::UnixDatagram;
use tokio::time::timeout;

use crate::support::{App, until};

const SERVICE_USER: u32 = 61_001;
const OTHER_USER: u32 = 61_002;

/// As the package leaves it, with the test's own folder for /etc/appliance.
fn packaged() -> App {
    let mut app = App::new();
    let etc = app.folder.path().join("etc");
    app.write("etc/appliance.toml", format!("data_dir = {:?}", app.data_dir()));
    app.set(&[("APPLIANCE_DATA_DIR", ""), ("CONFIGURATION_DIRECTORY", etc.to_str().unwrap())]);
    app
}

#[tokio::test]
async fn the_version_names_the_commit() {
    let version = App::new().run(&["--version"]).await.out;
    assert_eq!(version, format!("appliance {} ({})\n", env!("CARGO_PKG_VERSION"), env!("COMMIT")));
}

#[tokio::test]
async fn completions_and_man_pages_need_no_settings() {
    let app = App::new();
    app.write("appliance.toml", "not even TOML");
    for (shell, mark) in [("bash", "complete -F"), ("zsh", "#compdef appliance"), ("fish", "complete -c")] {
        assert_has!(app.run(&["completions", shell]).await.out, mark, "serve", "data-dir");
    }
    assert!(app.run(&["man", "pages"]).await.ok);
    let page = |name: &str| fs::read_to_string(app.folder.path().join("pages").join(name));
    assert_has!(page("appliance.1").unwrap(), "appliance\\-serve(1)");
    assert_has!(page("appliance-agent-add.1").unwrap(), "\\-\\-set");
    assert!(page("appliance-man.1").is_err() && !app.data_dir().exists());
}

#[tokio::test]
async fn the_services_settings_come_after_the_users_own_but_before_roots() {
    let app = packaged();
    assert_has!(app.run(&["config"]).await.out, "etc/appliance.toml");
    assert_lacks!(app.run(&["config", "--data-dir", "mine"]).await.out, "etc/appliance.toml");
    for own in
        [".local/share/appliance/appliance.db", ".local/share/appliance/appliance.toml", "appliance.toml"]
    {
        app.write(own, "");
        let is_the_services = app.run(&["config"]).await.out.contains("etc/appliance.toml");
        assert_eq!(is_the_services, geteuid().is_root() && own != "appliance.toml", "{own}");
        fs::remove_file(app.folder.path().join(own)).unwrap();
    }
}

#[test]
fn a_user_who_may_not_read_them_is_told_to_use_sudo() {
    let app = packaged();
    let home = app.folder.path();
    let set_mode =
        |name: &str, mode| fs::set_permissions(home.join(name), Permissions::from_mode(mode)).unwrap();
    // The build's folder may be closed to other users.
    let (built, program) = (env!("CARGO_BIN_EXE_appliance"), home.join("program"));
    assert!(Command::new("cp").arg(built).arg(&program).status().unwrap().success());
    set_mode("", 0o755);
    let run = |arguments: &[&str]| {
        let mut command = Command::new(&program);
        command.args(arguments).current_dir(home).env_clear();
        command.env("HOME", home).env("CONFIGURATION_DIRECTORY", home.join("etc"));
        if geteuid().is_root() {
            command.uid(OTHER_USER).gid(OTHER_USER);
        }
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    fs::create_dir(home.join("data")).unwrap();
    for closed in ["etc", "etc/appliance.toml", "data"] {
        set_mode(closed, 0);
        assert_has!(run(&["login"]), "run this with sudo");
        assert_eq!(run(&["completions", "bash"]), "");
        assert_has!(run(&["verify", "missing.json"]), "read missing.json");
        set_mode(closed, 0o755);
    }
}

#[tokio::test]
async fn root_leaves_only_files_that_the_service_owns_and_has_only_its_rights() {
    if !geteuid().is_root() {
        return eprintln!("skipped: it needs root");
    }
    let mut app = packaged();
    let (home, data_dir) = (app.folder.path().to_owned(), app.folder.path().join("data"));
    fs::create_dir(&data_dir).unwrap();
    fs::set_permissions(&home, Permissions::from_mode(0o755)).unwrap();
    for owned in ["etc", "data"] {
        chown(home.join(owned), Some(SERVICE_USER), Some(SERVICE_USER)).unwrap();
    }
    let succeeds = async |app: &App, arguments: &[&str]| {
        let output = app.run(arguments).await;
        assert!(output.ok, "{}", output.err);
        for entry in walkdir::WalkDir::new(&data_dir) {
            let entry = entry.unwrap();
            assert!(entry.metadata().is_ok_and(|file| file.uid() == SERVICE_USER), "{entry:?}");
        }
    };
    succeeds(&app, &["login"]).await;
    assert_has!(app.error(&["backup", "in-roots-folder.tar"]).await, "ran as user 61001", "/var/tmp");
    succeeds(&app, &["backup", "data/backups/bot.tar"]).await;
    succeeds(&app, &["restore", "data/backups/bot.tar", "--force"]).await;
    app.start().await;
    succeeds(&app, &["invite"]).await;
    succeeds(&app, &["backup", "data/while-running.tar"]).await;

    fs::create_dir(home.join("roots")).unwrap();
    app.write("etc/appliance.toml", format!("data_dir = {:?}", home.join("roots")));
    app.error(&["login"]).await;
    assert_eq!(fs::read_dir(home.join("roots")).unwrap().count(), 0);
}

#[tokio::test]
async fn systemd_hears_of_readiness_life_and_stopping_and_children_cannot_speak_for_it() {
    let mut app = App::new();
    let path = app.folder.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    let next = async |seconds| {
        let mut state = [0; 64];
        let length = timeout(Duration::from_secs(seconds), systemd.recv(&mut state)).await.ok()?.unwrap();
        Some(String::from_utf8_lossy(&state[..length]).into_owned())
    };
    app.set(&[
        ("NOTIFY_SOCKET", path.to_str().unwrap()),
        ("WATCHDOG_USEC", "400000"),
        ("APPLIANCE_BACKUP__COPY_COMMAND", "export -p >partial && /bin/mv partial inherited"),
    ]);
    app.start().await;
    for state in ["READY=1", "WATCHDOG=1", "WATCHDOG=1"] {
        assert_eq!(next(40).await.unwrap(), state);
    }

    let rename = |from: &str, to: &str| {
        app.database().execute("UPDATE instance SET name = ? WHERE name = ?", [to, from])
    };
    rename("signing_secret", "lost").unwrap();
    app.logged("the store does not answer").await;
    while next(1).await.is_some() {}
    rename("lost", "signing_secret").unwrap();
    assert_eq!(next(40).await.unwrap(), "WATCHDOG=1");

    app.signal(Signal::TERM);
    while next(40).await.unwrap() != "STOPPING=1" {}
    assert!(app.exit().await.success());

    app.database().execute("UPDATE jobs SET run_at = 0", []).unwrap();
    app.start().await;
    let inherited = until("a child", || fs::read_to_string(app.folder.path().join("inherited")).ok()).await;
    assert_lacks!(inherited, "NOTIFY_SOCKET");
}
