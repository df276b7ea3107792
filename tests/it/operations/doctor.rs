//! `appliance doctor`, and the checks that it shares with set-up.

use std::os::unix::fs::{FileExt, PermissionsExt};

use appliance::config::{Settings, WebUrl};
use appliance::operations::checks;
use axum::extract::Path;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{fix_port, names, outgrow_the_disk, stop};
use crate::support::screener::Screener;
use crate::support::*;

const POLLING: [(&str, &str); 2] =
    [("TELEGRAM_WEBHOOK_SECRET", ""), ("APPLIANCE_TELEGRAM__TIMEOUT_SECONDS", "1")];

/// One check as `status: detail`, with `settings` given by `--set`.
async fn finding(app: &App, name: &str, settings: &[&str]) -> String {
    let flags = settings.iter().flat_map(|setting| ["--set", setting]);
    let output = app.run(&Vec::from_iter(["doctor", "--json"].into_iter().chain(flags))).await;
    assert_lacks!(output.out.clone() + &output.err, "CANARY");
    let report: Value = serde_json::from_str(&output.out).unwrap();
    let checks = report["checks"].as_array().unwrap();
    let is_well = checks.iter().all(|check| check["status"] != "failed");
    assert_eq!((output.ok, &report["ok"]), (is_well, &json!(is_well)));
    let check = checks.iter().find(|check| check["name"] == name).expect(&output.out);
    format!("{}: {}", check["status"].as_str().unwrap(), check["detail"].as_str().unwrap())
}

/// The setting for a server that answers every POST with `status` and `body`.
async fn answering(key: &str, status: u16, body: Value) -> String {
    let answer = (axum::http::StatusCode::from_u16(status).unwrap(), Json(body));
    format!("{key}={}", serve(Router::new().fallback(post(async move || answer.clone()))).await)
}

/// The setting for a Bot API that gives `result` for all but `getMe`.
async fn bot_api(result: Value) -> String {
    let answer = async move |Path((_, method)): Path<(String, String)>| {
        Json(
            json!({ "ok": true, "result": if method == "getMe" { json!({ "username": "Bot" }) } else { result.clone() } }),
        )
    };
    format!("telegram.api_url={}", serve(Router::new().route("/{bot}/{method}", post(answer))).await)
}

#[tokio::test]
async fn with_nothing_set_parts_are_off_and_nothing_is_made() {
    let app = App::new();
    let output = app.run(&["doctor"]).await;
    assert_eq!((output.ok, &*output.err), (true, ""));
    for part in
        ["server", "database", "telegram", "model", "embeddings", "harnessd", "screener", "containers"]
    {
        assert_has!(output.out, format!("off  {part}"));
    }
    assert_eq!(names(app.folder.path()), [""; 0]);
}

#[tokio::test]
async fn a_running_server_passes_and_keeps_its_poll() {
    let mut world = World::start(&POLLING[..1]).await;
    world.ask(ANA, "hi").await;
    let telegram = world.telegram.clone();
    let ours = || telegram.calls("getUpdates").iter().all(|call| call.params["offset"].is_i64());
    assert_has!(finding(&world.app, "updates", &[]).await, "warning: ", "/health");
    fix_port(&mut world.app);
    let output = world.app.run(&["doctor"]).await;
    assert!(output.ok && ours(), "{}", output.out);
    assert_has!(output.out, "@Connector_Bot", "The server is polling", "fake called a tool", "It is whole");

    let conflict = "Conflict: terminated by other getUpdates request";
    world
        .telegram
        .intercept(move |method, _| (method == "getUpdates").then_some(Answer::Refuse(409, conflict)));
    world.ask(ANA, "this ends the poll").await;
    world.until_part_is("telegram", "down").await;
    assert_has!(finding(&world.app, "updates", &[]).await, "failed: ", "another program");
    assert_has!(finding(&world.app, "server", &[]).await, "warning: ", "telegram");
    assert!(ours());
}

#[tokio::test]
async fn without_a_server_it_looks_for_a_poller_and_takes_no_update() {
    let world = World::prepare(&POLLING).await;
    world.telegram.say(ANA, "waiting").await;
    assert_has!(finding(&world.app, "updates", &[]).await, "ok: ");
    assert_eq!(world.telegram.calls("getUpdates")[0].params, json!({ "limit": 1, "timeout": 1 }));
    world.telegram.intercept(|method, _| (method == "getUpdates").then_some(Answer::Refuse(409, "Conflict")));
    assert_has!(finding(&world.app, "updates", &[]).await, "failed: Another program is polling");
    world.telegram.set_webhook(Some("https://old.test/CANARY".into()));
    assert_has!(finding(&world.app, "updates", &[]).await, "failed: ", "webhook at old.test");
    assert_eq!(world.telegram.unconfirmed(), 1);
    assert!(world.telegram.calls("").iter().all(|call| call.method.starts_with("get")));
}

#[tokio::test]
async fn the_token_the_webhook_and_the_group() {
    let world = World::prepare(&[]).await;
    let (app, (_socket, closed)) = (&world.app, closed_port());
    assert_has!(finding(app, "telegram", &["telegram.token=1:CANARY"]).await, "failed: ", "@BotFather");
    assert_has!(
        finding(app, "telegram", &[&format!("telegram.api_url={closed}")]).await,
        "failed: ",
        "unreachable"
    );

    let (public, url) = ("public_url=https://bot.test", "https://bot.test/webhook/telegram");
    assert_has!(finding(app, "updates", &[]).await, "failed: No webhook", "public_url");
    assert_has!(finding(app, "updates", &[public]).await, "warning: No webhook");
    let error = |message: &str, at: i64, waiting: u32| json!({ "url": url, "last_error_message": message, "last_error_date": at, "pending_update_count": waiting });
    for (info, status, detail) in [
        (json!({ "url": url }), "ok: ", "bot.test"),
        (json!({ "url": "https://old.test/CANARY" }), "failed: ", "another address, at old.test"),
        (error("Connection refused", 1, 0), "ok: ", "1970-01-01"),
        (error("Connection refused", 1, 3), "failed: ", "3 updates: Connection refused"),
        (error("401 Unauthorized", appliance::clock::now() / 1000, 0), "failed: ", "webhook_secret"),
    ] {
        assert_has!(finding(app, "updates", &[public, &bot_api(info).await]).await, status, detail);
    }

    let group = &format!("community.group={}", GROUP.id);
    assert_has!(finding(app, "group", &[group]).await, "failed: The bot is not an admin");
    assert_has!(
        finding(app, "group", &[group, &bot_api(json!({ "status": "administrator" })).await]).await,
        "ok: "
    );
    for (parameters, fix) in [(json!({}), "send /id"), (json!({ "migrate_to_chat_id": -77 }), "group to -77")]
    {
        world.telegram.intercept(move |method, _| {
            (method == "getChatMember").then(|| Answer::RefuseWith(400, "chat not found", parameters.clone()))
        });
        assert_has!(finding(app, "group", &[group]).await, "failed: ", fix);
    }
}

#[tokio::test]
async fn the_model_must_call_a_tool() {
    let world = World::prepare(&[]).await;
    let (app, (_socket, closed)) = (&world.app, closed_port());
    assert_has!(finding(app, "model", &["model.key=CANARY-wrong"]).await, "failed: ", "check model.key");
    assert_has!(finding(app, "model", &[&format!("model.url={closed}")]).await, "failed: ", "is running");
    for (reply, fix) in [
        (Reply::Text("ready".into()), "without calling the tool"),
        (Reply::Error(404, json!({ "error": "no such model" })), "check model.name"),
        (Reply::Error(402, json!({})), "add credit"),
        (Reply::RetryAfter("5"), "rate limit"),
    ] {
        world.model.replies([reply]);
        assert_has!(finding(app, "model", &[]).await, "failed: ", fix);
    }

    let mut settings = Settings::default();
    settings.model.url = Some(WebUrl::fixed(&world.model.url));
    assert_has!(checks::models(&client(), &settings).await.unwrap_err(), "lists no models");
    world.model.offer(&["b", "a"]);
    assert_eq!(checks::models(&client(), &settings).await.unwrap(), ["a", "b"]);
}

#[tokio::test]
async fn embeddings_harnessd_and_the_screener() {
    let world = World::prepare(&[]).await;
    let (app, (_socket, closed)) = (&world.app, closed_port());
    for (url, expected) in [
        (
            answering("embeddings.url", 200, json!({ "data": [{ "embedding": [1, 0] }] })).await,
            "ok: e gives 2",
        ),
        (answering("embeddings.url", 200, json!({})).await, "not one vector for each text"),
        (answering("embeddings.url", 401, json!("CANARY")).await, "check embeddings.key"),
        (format!("embeddings.url={closed}"), "Check embeddings.url"),
    ] {
        assert_has!(finding(app, "embeddings", &["embeddings.model=e", &url]).await, expected);
    }

    world.harness.lock().quirks.key = Some("CANARY-right");
    let harness = &format!("harness.url={}", world.harness.url);
    assert_has!(finding(app, "harnessd", &[harness, "harness.key=CANARY-right"]).await, "ok: ");
    assert_has!(
        finding(app, "harnessd", &[harness, "harness.key=CANARY-wrong"]).await,
        "failed: ",
        "harness.key"
    );
    assert_has!(
        finding(app, "harnessd", &[&format!("harness.url={closed}")]).await,
        "failed: ",
        "is running"
    );
    assert_has!(
        finding(app, "harnessd", &[&format!("harness.url={}", world.model.url)]).await,
        "not harnessd"
    );
    assert!(world.harness.runs().is_empty());

    let screener = Screener::start().await;
    let safety = [&format!("safety.url={}/screen", screener.url), "safety.on_outage=allow"];
    assert_has!(finding(app, "screener", &safety).await, "ok: ");
    screener.fail_on("");
    assert_has!(finding(app, "screener", &safety).await, "failed: ", "HTTP 503");
    screener.script(|_| Some((200, json!({ "safe": false }).to_string())));
    assert_has!(finding(app, "screener", &safety).await, "failed: It blocked");
    screener.script(|_| Some((200, json!({ "safe": true }).to_string())));
    assert_has!(finding(app, "screener", &safety).await, "failed: It let a threat");
}

#[tokio::test]
async fn a_local_server_that_holds_less_than_the_setting_gets_a_warning() {
    let world = World::prepare(&[]).await;
    assert_has!(finding(&world.app, "model", &[]).await, "ok: ");
    assert_eq!((world.model.probes(), world.model.requests().len()), (2, 2));
    world.model.pose_as_ollama(4096);
    assert_has!(finding(&world.app, "model", &[]).await, "warning: ", "leaves 3072", "OLLAMA_CONTEXT_LENGTH");
    assert_has!(finding(&world.app, "model", &["model.context_tokens=4096"]).await, "ok: ");
    world.model.pose_as_llama_cpp(8192);
    assert_has!(finding(&world.app, "model", &[]).await, "warning: ", "leaves 6144");
}

#[tokio::test]
async fn settings_and_the_container_runtime() {
    let mut app = App::new();
    assert_has!(finding(&app, "settings", &["modle.name=x"]).await, "failed: ", "model.name");
    assert_has!(finding(&app, "settings", &["wording_dir=nowhere"]).await, "failed: ", "nowhere");
    assert_has!(finding(&app, "settings", &["public_url=http://bot.test"]).await, "warning: ", "HTTPS");

    let bin = app.folder.path().join("bin");
    app.set(&[("PATH", bin.to_str().unwrap())]);
    assert_has!(finding(&app, "containers", &["stack=nothing"]).await, "failed: ", "nothing");
    assert_has!(finding(&app, "containers", &["stack=ping"]).await, "failed: ", "apt install podman");
    for (script, expected) in [("echo no daemon >&2; exit 1", "no daemon"), ("true", "ok: ")] {
        app.write("bin/docker", format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(bin.join("docker"), PermissionsExt::from_mode(0o755)).unwrap();
        assert_has!(finding(&app, "containers", &["stack=ping"]).await, expected);
    }
    assert_eq!(names(app.folder.path()), ["bin"]);
}

#[tokio::test]
async fn the_disk_the_database_and_its_backups() {
    let mut app = App::new();
    app.start().await;
    app.logged("Telegram is off").await;
    stop(&mut app).await;
    assert_has!(finding(&app, "backup", &[]).await, "ok: None has been taken yet");
    app.database()
        .execute("UPDATE refinery_schema_history SET applied_on = '2020-01-01T00:00:00Z'", [])
        .unwrap();
    assert_has!(finding(&app, "backup", &[]).await, "failed: None", "appliance backup FILE");
    app.json(&["backup", "now.tar"]).await;
    assert_has!(finding(&app, "backup", &[]).await, "ok: ", "within the hour");
    let earlier = "UPDATE instance SET value = value - 3 * 86400000 WHERE name = 'backup.elsewhere_at'";
    app.database().execute(earlier, []).unwrap();
    assert_has!(finding(&app, "backup", &[]).await, "failed: ", "3 days ago");
    assert_has!(finding(&app, "backup", &["backup.daily=false"]).await, "off: ", "3 days ago");

    assert_has!(finding(&app, "disk", &["data_dir=now.tar/data"]).await, "failed: ", "set data_dir");
    let path = app.data_dir().join("appliance.db");
    let page = app.count("SELECT rootpage - 1 FROM sqlite_schema WHERE name = 'members'").unsigned_abs();
    std::fs::File::options().write(true).open(&path).unwrap().write_all_at(&[7; 4096], page * 4096).unwrap();
    assert_has!(finding(&app, "database", &[]).await, "failed: The database is damaged", "appliance restore");
    outgrow_the_disk(&app);
    assert_has!(finding(&app, "disk", &[]).await, "failed: A backup would not fit");
    std::fs::write(path, "not a database, ".repeat(100)).unwrap();
    assert_has!(finding(&app, "database", &[]).await, "failed: ", "not an appliance database");
}
