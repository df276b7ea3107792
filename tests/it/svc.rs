//! `appliance svc` on real Podman.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::podman::{self, WEB_SERVER, app_with, change, container, exec, row};
use crate::support::*;

async fn fetch(change: &Value, file: &str) -> String {
    client()
        .get(format!("http://{}/{file}", change["address"].as_str().unwrap()))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap()
}

/// Gives `app` a stack whose one recipe has a persist entry called `store`.
fn persist(app: &mut App, entry: &str) {
    app.write("catalog/stacks/s/stack.yaml", "recipes: [r]");
    app.write(
        "catalog/recipes/r/recipe.yaml",
        format!("persist:\n  - {{name: store, scope: project, {entry}}}"),
    );
    app.set(&[("APPLIANCE_STACK", "s")]);
}

const IN_PROJECT: &str = "scope: project\ndata: {persist: store}\n";

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_service_is_built_kept_current_and_keeps_its_data_until_purged() {
    let app = app_with("cycle", "port: 8080", WEB_SERVER);
    assert_eq!(row(&app, "cycle").await["state"], "absent");
    let first = app.run(&["svc", "up", "cycle"]).await;
    assert_has!(first.err, "building test-cycle", "FROM python:3-alpine");
    assert_has!(first.out, "cycle: started, at 127.0.0.1:");
    exec("cycle", "echo kept > /data/note").await;
    let id = container("cycle").await;
    assert_has!(podman::run("podman", &["port", &id]).await, "8080/tcp -> 127.0.0.1:");
    assert_eq!(
        podman::run("podman", &["inspect", "--format", "{{.HostConfig.RestartPolicy.Name}}", &id]).await,
        "always"
    );
    assert_eq!(
        (change(&app, &["up", "cycle"]).await["result"].as_str(), container("cycle").await),
        (Some("unchanged"), id.clone())
    );
    assert_has!(app.run(&["svc", "logs", "cycle"]).await.out, "serving");

    let drifts = [
        ("port: 8080\npublish: stable", WEB_SERVER.into(), "settings"),
        ("port: 8080\npublish: stable", format!("{WEB_SERVER} "), "source files"),
    ];
    for (manifest, script, what) in drifts {
        podman::write_service(&app, "cycle", manifest, &script);
        let listed = row(&app, "cycle").await;
        assert_eq!((&listed["state"], &listed["healthy"]), (&json!("running"), &json!(true)));
        assert_has!(listed["drift"], what);
        let recreated = change(&app, &["up", "cycle"]).await;
        assert_has!(recreated["reason"], what);
        assert_eq!(fetch(&recreated, "note").await, "kept\n");
    }
    assert_eq!(row(&app, "cycle").await["drift"], Value::Null);
    podman::run("podman", &["rename", &container("cycle").await, "renamed-by-hand"]).await;
    assert_eq!(change(&app, &["recreate", "cycle"]).await["result"], "recreated");

    for expected in ["taken_down", "already_down"] {
        assert_eq!(change(&app, &["down", "cycle"]).await["result"], expected);
    }
    assert_eq!(
        (row(&app, "cycle").await["state"].as_str(), container("cycle").await.as_str()),
        (Some("down"), "")
    );
    assert_eq!(fetch(&change(&app, &["up", "cycle"]).await, "note").await, "kept\n");

    std::fs::remove_dir_all(app.folder.path().join("catalog")).unwrap();
    assert_eq!(row(&app, "cycle").await["note"], "not in this catalog");
    assert_eq!(change(&app, &["down", "cycle", "--purge"]).await["result"], "purged");
    assert_lacks!(podman::run("podman", &["volume", "ls"]).await, "cycle-data");
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_failed_start_shows_the_last_probe_and_the_log() {
    let mut app = app_with("dies", "port: 8080", "echo cannot read my settings; exit 3");
    assert_has!(app.error(&["svc", "up", "dies"]).await, "it exited", "cannot read my settings");

    app.set(&[("APPLIANCE_SVC__HEALTH_SECONDS", "2")]);
    let manifest = "port: 8080\nclient_env: {P: '{password}'}\nhealthcheck: echo access denied for $HARNESSED_SVC_PASSWORD; false";
    podman::write_service(&app, "denies", manifest, WEB_SERVER);
    assert_has!(
        app.error(&["svc", "up", "denies"]).await,
        "not healthy within",
        "access denied for ********",
        "serving"
    );
    assert_has!(app.error(&["svc", "up", "denies"]).await, "running but unhealthy");
    assert_eq!(row(&app, "denies").await["healthy"], false);

    podman::write_service(&app, "shy", "port: 8080", &WEB_SERVER.replace("-p 8080", "-p 127.0.0.1:8080"));
    assert_has!(app.error(&["svc", "up", "shy"]).await, "must listen on 0.0.0.0");
    app.write("catalog/services/shy/Dockerfile", "FROM python:3-alpine\nNONSENSE");
    assert_has!(app.error(&["svc", "up", "shy"]).await, "could not build test-shy");
    assert_eq!(row(&app, "shy").await["state"], "running", "a failed build leaves the old container");
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn no_image_runs_until_the_scan_passes_it() {
    let mut app = app_with("scanned", "port: 8080", WEB_SERVER);
    app.write("scan", "echo \"findings in $1\"; test -e approved");
    app.set(&[("APPLIANCE_SVC__SCAN", "sh scan")]);
    for _ in 0..2 {
        assert_has!(
            app.error(&["svc", "up", "scanned"]).await,
            "findings in test-scanned",
            "svc.scan refused"
        );
        assert_eq!(container("scanned").await, "");
    }
    app.write("approved", "");
    assert_eq!(change(&app, &["up", "scanned"]).await["result"], "started");
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn commands_at_once_take_turns_and_make_one_container() {
    let app = app_with("race", "port: 8080\npublish: stable", WEB_SERVER);
    let changes = futures_util::future::join_all([(); 3].map(|()| change(&app, &["up", "race"]))).await;
    assert_eq!(changes.iter().filter(|change| change["result"] == "started").count(), 1);
    assert!(changes.iter().all(|change| change["address"] == changes[0]["address"]));
    assert_eq!(container("race").await.lines().count(), 1);
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_stable_port_lasts_is_never_silently_changed_and_can_be_given_up() {
    let app = app_with("fixed", "port: 8080\npublish: stable\nclient_env: {PORT: '{port}'}", WEB_SERVER);
    let address = change(&app, &["up", "fixed"]).await["address"].clone();
    assert_eq!(change(&app, &["recreate", "fixed"]).await["address"], address);
    change(&app, &["down", "fixed"]).await;
    assert_has!(address, app.json(&["svc", "env", "fixed"]).await["PORT"].as_str().unwrap());

    let _stranger = std::net::TcpListener::bind(address.as_str().unwrap()).unwrap();
    assert_has!(app.error(&["svc", "up", "fixed"]).await, "another program has taken its port", "--new-port");
    assert_ne!(change(&app, &["up", "fixed", "--new-port"]).await["address"], address);

    let registry = ".local/share/appliance-svc/ports.json";
    let whole = std::fs::read_to_string(app.folder.path().join(registry)).unwrap();
    app.write(registry, &whole[..10]);
    assert_has!(app.error(&["svc", "recreate", "fixed"]).await, "ports.json is damaged");
    app.write(registry, whole);
    change(&app, &["down", "fixed", "--purge"]).await;
    assert_eq!(std::fs::read_to_string(app.folder.path().join(registry)).unwrap(), "{}");
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn clients_get_their_variables_on_the_host_and_on_the_shared_network() {
    let manifest = "port: 8080\nclient_env:\n  URL: 'http://{host}:{port}/secret'\n  PASSWORD: '{password}'\n  AWKWARD: \"it's $HOME `x`\"";
    let mut app =
        app_with("reach", manifest, &format!("echo $HARNESSED_SVC_PASSWORD > /data/secret; {WEB_SERVER}"));
    assert_has!(app.error(&["svc", "env", "reach"]).await, "appliance svc up reach");
    change(&app, &["up", "reach"]).await;
    let password = app.json(&["svc", "env", "reach"]).await["PASSWORD"].as_str().unwrap().to_owned();
    let exports = app.run(&["svc", "env", "reach"]).await.out;
    assert_eq!(
        podman::run("sh", &["-c", &format!("{exports}busybox wget -Y off -qO- $URL; echo \"$AWKWARD\"")])
            .await,
        format!("{password}\nit's $HOME `x`")
    );
    let dotenv = app.run(&["svc", "env", "reach", "--format", "dotenv"]).await.out;
    assert_eq!(
        dotenvy::from_read_iter(dotenv.as_bytes()).next().unwrap().unwrap(),
        ("AWKWARD".into(), "it's $HOME `x`".into())
    );
    assert_eq!(
        app.folder
            .path()
            .join(".local/share/appliance-svc/passwords/reach")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    let command_line = podman::run(
        "podman",
        &["inspect", "--format", "{{.Config.CreateCommand}}", &container("reach").await],
    )
    .await;
    assert_has!(command_line, "HARNESSED_SVC_PASSWORD");
    assert_lacks!(command_line, password);

    let unshared = app.run(&["svc", "env", "reach", "--for", "container"]).await;
    assert_has!(unshared.out + &unshared.err, "host.containers.internal", "set svc.network");
    app.set(&[("HARNESSED_NET", "test-shared")]);
    assert_eq!(change(&app, &["up", "reach"]).await["result"], "recreated");
    assert_eq!(
        app.json(&["svc", "env", "reach", "--for", "container"]).await["URL"],
        "http://reach:8080/secret"
    );
    let client = [
        "run",
        "--rm",
        "--http-proxy=false",
        "--network",
        "test-shared",
        "python:3-alpine",
        "wget",
        "-qO-",
        "http://reach:8080/secret",
    ];
    assert_eq!(podman::run("podman", &client).await, password);
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_socket_is_checked_for_length_and_a_stale_one_cleared() {
    let serve = "exec python3 -c \"import signal, socket, sys; signal.signal(15, lambda *_: sys.exit()); s = socket.socket(socket.AF_UNIX); \
                 s.bind('/data/run/s.sock'); s.listen(); [s.accept()[0].close() for _ in iter(int, 1)]\"";
    let mut app = app_with(
        "by-socket",
        &format!("{IN_PROJECT}socket: run/s.sock\nclient_env: {{AT: 'unix:{{socket}}'}}"),
        serve,
    );
    assert_has!(app.error(&["svc", "up", "by-socket"]).await, "--stack");
    persist(&mut app, "location: host");
    assert_has!(
        app.error(&["svc", "up", "by-socket", "--set", &format!("svc.state_dir={}", "d".repeat(80))]).await,
        "107 bytes"
    );

    change(&app, &["up", "by-socket"]).await;
    assert_eq!(podman::run("podman", &["port", &container("by-socket").await]).await, "");
    podman::run("podman", &["kill", &container("by-socket").await]).await;
    app.set(&[("APPLIANCE_STACK", "")]);
    assert_eq!(change(&app, &["up", "by-socket"]).await["reason"], "it had stopped");
    let variables = app.json(&["svc", "env", "by-socket"]).await;
    let socket = variables["HARNESSED_BY_SOCKET_SOCKET"].as_str().unwrap();
    assert_eq!(variables["AT"], format!("unix:{socket}"));
    std::os::unix::net::UnixStream::connect(socket).unwrap();

    change(&app, &["down", "by-socket", "--purge"]).await;
    assert!(!std::path::Path::new(socket).parent().unwrap().exists());
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn worktrees_share_a_project_its_data_stays_put_and_sync_runs_inside() {
    let manifest =
        format!("{IN_PROJECT}port: 8080\nsync: 'cd $HARNESSED_PROJECT_DIR && cat store/note && exit 7'");
    let mut app = app_with("tracker", &manifest, WEB_SERVER);
    persist(&mut app, "location: in_repo, vcs: ignored");
    let home = app.folder.path().to_str().unwrap().to_owned();
    app.set(&[("APPLIANCE_CATALOG_DIR", &format!("{home}/catalog"))]);
    let set_up = format!(
        "cd {home}; mkdir other; git init -q main; cd main; git -c user.name=T -c user.email=t@example.org commit -q --allow-empty -m x; git worktree add -q ../side"
    );
    podman::run("sh", &["-ec", &set_up]).await;

    app.work_in("side");
    assert_has!(app.error(&["svc", "sync", "tracker"]).await, "is not running");
    let shared = change(&app, &["up", "tracker"]).await;
    app.write("main/store/note", "ours");
    assert_eq!(podman::run("git", &["-C", &format!("{home}/main"), "status", "--short"]).await, "");
    app.work_in("main");
    assert_eq!(change(&app, &["up", "tracker"]).await["result"], "unchanged");
    let synced = app.run(&["svc", "sync", "tracker"]).await;
    assert_eq!((synced.out.as_str(), synced.code), ("ours", Some(7)));

    app.work_in("other");
    assert_lacks!(fetch(&change(&app, &["up", "tracker"]).await, "note").await, "ours");
    change(&app, &["down", "tracker", "--purge"]).await;

    app.work_in("main");
    persist(&mut app, "location: host");
    assert_has!(app.error(&["svc", "up", "tracker"]).await, "its data is in", "main/store");
    assert_eq!(fetch(&shared, "note").await, "ours");
    assert_has!(app.error(&["svc", "sync", "ping"]).await, "no sync command");
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn an_outside_lock_holder_is_named_and_the_old_container_left_running() {
    let script = format!("cd /data; python3 -c 'import time; time.sleep(600)' & {WEB_SERVER}");
    let mut app = app_with("locked", &format!("{IN_PROJECT}port: 8080\nexclusive_lock: python3"), &script);
    persist(&mut app, "location: in_repo, vcs: tracked");
    change(&app, &["up", "locked"]).await;
    assert_eq!(
        change(&app, &["recreate", "locked"]).await["result"],
        "recreated",
        "its own process is no obstacle"
    );
    let id = container("locked").await;

    let lock = app.folder.path().join("store/LOCK");
    let hold =
        "import fcntl, sys; f = open(sys.argv[1], 'w'); fcntl.flock(f, fcntl.LOCK_EX); sys.stdin.read()";
    let mut holder = std::process::Command::new("/usr/bin/python3")
        .args(["-c", hold])
        .arg(&lock)
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    until("the lock to be taken", || lock.exists().then_some(())).await;
    assert_has!(
        app.error(&["svc", "recreate", "locked"]).await,
        format!("python3 (process {})", holder.id())
    );
    assert_eq!(container("locked").await, id);
    holder.wait().unwrap();

    assert_has!(change(&app, &["down", "locked", "--purge"]).await["reason"], "git tracks it");
    assert!(lock.exists());
}

async fn shell(app: &App, script: &str) {
    podman::run("sh", &["-ec", &format!("cd {}; {script}", app.folder.path().display())]).await;
}

async fn purge(app: &App, name: &str) -> Value {
    change(app, &["down", name, "--purge"]).await["reason"].clone()
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_purge_leaves_a_folder_that_is_not_the_services_alone() {
    let manifest = format!("{IN_PROJECT}port: 8080");
    let mut app = app_with("one", &manifest, WEB_SERVER);
    podman::write_service(&app, "two", &manifest, WEB_SERVER);
    persist(&mut app, "location: in_repo, vcs: ignored");
    let store = app.folder.path().join("store");
    shell(&app, "git init -q").await;

    change(&app, &["up", "one", "two"]).await;
    assert_has!(purge(&app, "one").await, "since two.", "uses it too");
    assert!(store.exists());
    assert_eq!((purge(&app, "two").await, store.exists()), (Value::Null, false));

    change(&app, &["up", "one"]).await;
    shell(&app, "echo Ana > store/members.csv; git add -f store").await;
    assert_has!(purge(&app, "one").await, "git tracks it");
    shell(&app, "git rm -rq --cached store").await;
    change(&app, &["up", "one"]).await;
    assert_has!(purge(&app, "one").await, "not made for this service");
    assert!(store.join("members.csv").exists());
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_volume_is_never_swapped_nor_purged_from_under_others() {
    let app = app_with("pg", "port: 8080", WEB_SERVER);
    podman::run("podman", &["volume", "create", "pg-data"]).await;
    assert_has!(purge(&app, "pg").await, "pg-data was left", "not made for this service");
    change(&app, &["up", "pg"]).await;
    for name in ["pg", "pg-twin"] {
        podman::write_service(&app, name, "port: 8080\nvolume: pg-both", WEB_SERVER);
    }
    assert_has!(app.error(&["svc", "up", "pg"]).await, "its data is in the volume pg-data");
    assert_has!(purge(&app, "pg").await, "pg-data was left");

    change(&app, &["up", "pg", "pg-twin"]).await;
    change(&app, &["down", "pg-twin"]).await;
    assert_has!(purge(&app, "pg").await, "pg-twin uses it too");
    assert_eq!(purge(&app, "pg-twin").await, Value::Null);
    let volumes = podman::run("podman", &["volume", "ls"]).await;
    assert_has!(volumes, "pg-data");
    assert_lacks!(volumes, "pg-both");
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_project_keeps_its_data_through_git_init_and_a_move() {
    let mut app = app_with("mover", &format!("{IN_PROJECT}port: 8080"), WEB_SERVER);
    persist(&mut app, "location: host");
    let catalog = app.folder.path().join("catalog");
    app.set(&[("APPLIANCE_CATALOG_DIR", catalog.to_str().unwrap())]);
    shell(&app, "mkdir here").await;
    app.work_in("here");
    change(&app, &["up", "mover"]).await;
    for (script, folder) in [("git init -q here", "here"), ("mv here there", "there")] {
        shell(&app, script).await;
        app.work_in(folder);
        assert_eq!(change(&app, &["up", "mover"]).await["result"], "unchanged");
    }
    purge(&app, "mover").await;

    persist(&mut app, "location: in_repo, vcs: ignored");
    change(&app, &["up", "mover"]).await;
    shell(&app, "mv there yonder").await;
    app.work_in("yonder");
    assert_eq!(purge(&app, "mover").await, Value::Null);
    assert!(!app.folder.path().join("yonder/store").exists());

    change(&app, &["up", "mover"]).await;
    shell(&app, "rm -rf yonder/.git; mv yonder there").await;
    app.work_in("there");
    assert_has!(
        app.error(&["svc", "up", "mover"]).await,
        "there/store holds the data of mover.",
        "another project"
    );
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_changed_scope_or_state_dir_is_refused_and_the_old_container_can_be_taken_down() {
    let mut app = app_with("shifty", "port: 8080", WEB_SERVER);
    persist(&mut app, "location: host");
    app.set(&[("http_proxy", "http://user:CANARY@127.0.0.1:9")]);
    change(&app, &["up", "shifty"]).await;
    assert_lacks!(exec("shifty", "env").await, "CANARY");
    for action in ["up", "down", "env"] {
        let refusal = app.error(&["svc", action, "shifty", "--set", "svc.state_dir=elsewhere"]).await;
        assert_has!(refusal, "was started with svc.state_dir", "appliance-svc, not");
    }

    for scope in [IN_PROJECT, ""] {
        podman::write_service(&app, "shifty", &format!("{scope}port: 8080"), WEB_SERVER);
        assert_has!(app.error(&["svc", "up", "shifty"]).await, "a container of the other scope");
        assert_eq!(change(&app, &["down", "shifty"]).await["result"], "taken_down");
        assert_eq!(change(&app, &["up", "shifty"]).await["result"], "started");
    }
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_container_that_never_ran_is_not_said_to_have_stopped() {
    let app = app_with("unborn", "port: 8080", "");
    app.write("catalog/services/unborn/Dockerfile", "FROM python:3-alpine\nCMD [\"nothing\"]");
    assert_has!(app.error(&["svc", "up", "unborn"]).await, "`podman run` failed");
    assert_has!(app.error(&["svc", "up", "unborn"]).await, "it had failed to start");
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_scaffold_logs_whole_lines_and_explains_a_wrong_signature() {
    let mut app = App::new();
    podman::admit(&mut app);
    assert!(app.run(&["svc", "new", "club"]).await.ok);
    change(&app, &["up", "club"]).await;
    assert_eq!(app.run(&["svc", "logs", "club"]).await.out, "serving add_note, read_notes on port 8080\n");
    for (parameters, fix) in [
        ("member: str, days: list[str]", "hours: annotate `days` as str"),
        ("day: str", "hours: make `member: str` its first"),
    ] {
        let tools = format!("from server import tool\n@tool()\ndef hours({parameters}): pass");
        app.write("catalog/services/club/tools.py", tools);
        assert_has!(app.error(&["svc", "up", "club"]).await, fix);
    }
}
