//! Starting up, the data folder, logs and health.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn mode(path: &std::path::Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn with_no_settings_it_starts_and_says_what_is_missing() {
    let world =
        World::start(&[("TELEGRAM_BOT_TOKEN", ""), ("OPENAI_BASE_URL", ""), ("OPENAI_API_KEY", "")]).await;
    world.app.logged("set TELEGRAM_BOT_TOKEN").await;
    world.app.logged("set OPENAI_API_KEY").await;
    let (code, health) = world.health().await;
    assert_eq!((code, &health["status"]), (200, &json!("ok")));
    assert_eq!(["store", "model", "telegram"].map(|part| &health["parts"][part]), ["ok", "off", "off"]);
}

#[tokio::test]
async fn the_data_is_private_and_a_shared_folder_keeps_its_mode() {
    for (other_file, expected) in [("appliance.toml", 0o700), ("someone-elses.txt", 0o755)] {
        let mut app = App::new();
        app.write(&format!("data/{other_file}"), "");
        std::fs::set_permissions(app.data_dir(), PermissionsExt::from_mode(0o755)).unwrap();
        app.start().await;
        assert_eq!(mode(&app.data_dir()), expected);
        let ours: Vec<_> = app
            .data_dir()
            .read_dir()
            .unwrap()
            .flatten()
            .filter(|entry| entry.file_name() != other_file)
            .collect();
        assert!(ours.len() >= 4 && ours.iter().all(|entry| mode(&entry.path()) == 0o600), "{ours:?}");
    }
}

#[tokio::test]
async fn a_second_server_and_a_taken_port_are_refused() {
    let world = World::start(&[]).await;
    assert_has!(world.app.error(&["serve"]).await, "another appliance process is using data");
    let taken = world.app.url.replace("http://", "");
    assert_has!(
        world.app.error(&["serve", "--data-dir", "other", "--listen", &taken]).await,
        "cannot listen on",
        taken
    );
    assert_eq!(world.app.json(&["jobs"]).await, json!([]));
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
}

#[tokio::test]
async fn a_newer_or_foreign_database_is_refused_and_left_alone() {
    let mut app = App::new();
    app.start().await;
    app.kill();
    app.database()
        .execute(
            "INSERT INTO refinery_schema_history VALUES (999, 'future', '2099-01-01T00:00:00Z', '1')",
            [],
        )
        .unwrap();
    assert_has!(app.error(&["serve"]).await, "newer appliance", "upgrade the binary");

    let foreign = "not a database, ".repeat(100);
    app.write("data/appliance.db", &foreign);
    assert_has!(app.error(&["serve"]).await, "not an appliance database");
    assert_eq!(std::fs::read_to_string(app.data_dir().join("appliance.db")).unwrap(), foreign);
    assert_has!(app.error(&["serve", "--data-dir", "data/appliance.db"]).await, "set data_dir");
}

#[tokio::test]
async fn failed_jobs_can_be_seen_and_retried_with_or_without_a_running_server() {
    let deep = "a-very-deep-folder/".repeat(8);
    let mut world = World::prepare(&[("APPLIANCE_DATA_DIR", &deep)]).await;
    assert_has!(world.app.error(&["jobs"]).await, "there is no data in");
    world.restart().await;
    world.model.replies([Reply::Error(400, json!({ "error": "not today" }))]);
    world.ask(ANA, "hi").await;
    assert_has!(world.app.run(&["jobs"]).await.out, "turn for 1", "not today");
    assert_has!(world.app.error(&["jobs", "retry", "999"]).await, "no failed job 999");
    world.settle().await;

    world.app.kill();
    assert_eq!(world.app.json(&["jobs", "retry", "--all"]).await["retried"], 1);
    world.restart().await;
    assert_eq!(world.telegram.next(ANA).await.text, "Heard: hi");
}

#[tokio::test]
async fn json_logs_have_a_span_for_each_turn_and_no_message_text() {
    let world = World::start(&[("APPLIANCE_LOG__FORMAT", "json")]).await;
    world.tool(ANA, "search_users", json!({ "query": "PLUM-7" })).await;
    world.app.logged("answered").await;
    let lines: Vec<Value> = world.app.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let in_turn: Vec<&Value> =
        lines.iter().filter(|line| line["span"]["name"] == "turn" && line["span"]["member"] == 1).collect();
    assert_eq!(in_turn.iter().map(|line| &line["message"]).collect::<Vec<_>>(), ["tool call", "answered"]);
    assert_eq!(in_turn[1]["prompt_tokens"], 2000);
    assert_lacks!(world.app.log(), "PLUM-7");
}

#[tokio::test]
async fn sighup_applies_new_settings_and_survives_bad_ones() {
    let world = World::start(&[]).await;
    world.app.write("appliance.toml", "persona.prompt = 'You are a lighthouse.'\nlog.format = 'json'");
    world.app.signal(Signal::HUP);
    world.app.logged("some of the changes need a restart").await;
    world.app.write("appliance.toml", "persona.promt = 'oops'");
    world.app.signal(Signal::HUP);
    world.app.logged("kept the running settings").await;
    world.ask(ANA, "hi").await;
    assert_has!(world.model.last_chat().system(), "You are a lighthouse.");
}

#[tokio::test]
async fn housekeeping_prunes_what_is_old_and_keeps_the_rest() {
    let mut world = World::start(&[]).await;
    world.ask(BEN, "/start").await;
    let tables = ["telegram_seen", "proposals", "usage", "jobs WHERE state = 'failed'"];
    let add_one_of_each = async |world: &World| {
        world.tool(ANA, "send_message_to_user", json!({ "recipient": "Ben", "message": "hi" })).await;
        world.model.replies([Reply::Error(401, json!({}))]);
        world.telegram.say(ANA, "fail").await;
        world.settle().await;
    };
    add_one_of_each(&world).await;
    let age =
        "UPDATE telegram_seen SET seen_at = 0; UPDATE proposals SET created_at = 0; UPDATE usage SET day = 0;
               UPDATE jobs SET run_at = 0 WHERE state = 'failed'";
    world.app.database().execute_batch(age).unwrap();
    add_one_of_each(&world).await;
    world.restart().await;
    world.health().await;
    world.app.database().execute("UPDATE jobs SET run_at = 0 WHERE kind = 'housekeeping'", []).unwrap();
    world.telegram.say(BEN, "/help").await;
    until("housekeeping", || {
        (world.app.count("SELECT run_at FROM jobs WHERE kind = 'housekeeping'") > 0).then_some(())
    })
    .await;
    assert_eq!(tables.map(|table| world.app.count(&format!("SELECT count(*) FROM {table}"))), [3, 1, 2, 1]);
}
