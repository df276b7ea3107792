//! Real Podman, on the throwaway storage that `.ci/with-podman` makes.

use std::process::Command;

use serde_json::Value;

use super::App;

/// A tiny web server that serves /data, and stops when it is told to.
pub const WEB_SERVER: &str = "trap 'exit 0' TERM; echo serving; httpd -f -p 8080 -h /data & wait";

/// Lets `app` reach that Podman.
pub fn admit(app: &mut App) {
    std::env::var("TEST_PODMAN")
        .expect("run this under .ci/with-podman, so that it touches no real container");
    for name in ["PATH", "CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF"] {
        app.set(&[(name, &std::env::var(name).unwrap())]);
    }
}

/// A fresh folder with one service, whose container runs `script`.
pub fn app_with(name: &str, manifest: &str, script: &str) -> App {
    let mut app = App::new();
    admit(&mut app);
    write_service(&app, name, manifest, script);
    app
}

pub fn write_service(app: &App, name: &str, manifest: &str, script: &str) {
    app.write(
        &format!("catalog/services/{name}/service.yaml"),
        format!("name: {name}\nimage: test-{name}\n{manifest}"),
    );
    app.write(
        &format!("catalog/services/{name}/Dockerfile"),
        format!("FROM python:3-alpine\nCMD {}", serde_json::json!(["sh", "-c", script])),
    );
}

pub async fn run(program: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    command.args(arguments);
    let output = tokio::task::spawn_blocking(move || command.output().unwrap()).await.unwrap();
    assert!(output.status.success(), "{program} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// The ids of a service's containers, one to a line.
pub async fn container(name: &str) -> String {
    run("podman", &["ps", "--all", "--quiet", "--filter", &format!("label=harnessed-service={name}")]).await
}

pub async fn exec(name: &str, script: &str) -> String {
    run("podman", &["exec", &container(name).await, "sh", "-c", script]).await
}

/// The service's row in `svc list`.
pub async fn row(app: &App, name: &str) -> Value {
    app.json(&["svc", "list"])
        .await
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .unwrap()
        .clone()
}

/// What one `svc` command did to one service.
pub async fn change(app: &App, arguments: &[&str]) -> Value {
    app.json(&[&["svc"], arguments].concat()).await[0].clone()
}
