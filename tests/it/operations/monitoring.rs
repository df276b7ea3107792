//! `/metrics` and `appliance health`.

use std::collections::HashMap;

use rustix::process::Signal;
use serde_json::json;

use super::fix_port;
use crate::support::*;

async fn scrape(app: &App, token: Option<&str>) -> (u16, String) {
    let mut request = client().get(format!("{}/metrics", app.url));
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn metrics_are_shut_without_the_present_token() {
    let world = World::start(&[]).await;
    let app = &world.app;
    for token in [None, Some(""), Some("CANARY-1")] {
        assert_eq!(scrape(app, token).await.0, 401);
    }
    for (reloads, token) in [(1, "CANARY-1"), (2, "CANARY-2")] {
        app.write("data/appliance.toml", format!("metrics.token = \"{token}\""));
        app.signal(Signal::HUP);
        until("a reload", || (app.log().matches("reloaded").count() == reloads).then_some(())).await;
        assert_eq!(scrape(app, Some(token)).await.0, 200);
    }
    for token in [None, Some("CANARY-1"), Some("CANARY-"), Some("CANARY-22")] {
        assert_eq!(scrape(app, token).await.0, 401);
    }
}

#[tokio::test]
async fn metrics_count_what_happened_and_name_no_one() {
    let world =
        World::start(&[("APPLIANCE_METRICS__TOKEN", "t"), ("APPLIANCE_LIMITS__INPUT_PRICE", "500")]).await;
    let ana = world.join(ANA, "I build boats").await;
    world.ask(BEN, "hi").await;
    world.ask(BEN, "again").await;
    world.ask(BEN, &format!("/send {ana} ahoy")).await;
    world.settle().await;
    let taken = world.app.json(&["backup", "now.tar"]).await;
    let earlier = "INSERT INTO tallies VALUES (1, 'intro_met', 2, 0), (2, 'intro_met', 3, 0), (1, 'turn_more', 1, 400000);
                   INSERT INTO jobs (kind, key, state, run_at, created_at, payload)
                   VALUES ('x', 'a', 'failed', 1, 1, ''), ('x', 'a', 'ready', 1, 1, ''), ('x', 'a', 'waiting', 1, 1, '')";
    world.app.database().execute_batch(earlier).unwrap();

    let text = scrape(&world.app, Some("t")).await.1;
    assert_lacks!(text, ana, ANA.id, "screener");
    let samples =
        text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    let samples: HashMap<&str, f64> = samples.map(|(name, value)| (name, value.parse().unwrap())).collect();
    for (name, expected) in [
        ("members", 2.0),
        ("cards", 1.0),
        ("posts_total", 1.0),
        ("turns_total", 3.0),
        (r#"turn_seconds_bucket{le="300"}"#, 2.0),
        (r#"turn_seconds_bucket{le="+Inf"}"#, 3.0),
        ("turn_seconds_count", 3.0),
        (r#"tokens_today{kind="prompt"}"#, 2000.0),
        (r#"tokens_today{kind="completion"}"#, 200.0),
        ("cost_today_dollars", 1.0),
        (r#"introductions_total{step="met"}"#, 5.0),
        (r#"jobs_queued{kind="x"}"#, 2.0),
        (r#"jobs_due{kind="x"}"#, 1.0),
        (r#"jobs_failed{kind="x"}"#, 1.0),
        (r#"jobs_due{kind="backup"}"#, 0.0),
        (r#"part_up{part="model"}"#, 1.0),
        ("last_backup_timestamp_seconds", taken["taken_at"].as_f64().unwrap() / 1000.0),
    ] {
        assert_eq!(samples.get(&*format!("appliance_{name}")), Some(&expected), "{name} in:\n{text}");
    }
    assert!((400.0..480.0).contains(&samples["appliance_turn_seconds_sum"]));
    assert!(samples["appliance_database_bytes"] > 1e5 && samples["process_resident_memory_bytes"] > 1e6);
    assert!(samples["process_cpu_seconds_total"] > 0.0);
}

#[tokio::test]
async fn health_fails_only_for_a_dead_store_or_no_answer() {
    let mut world = World::start(&[]).await;
    fix_port(&mut world.app);
    let health = async |app: &App| {
        let output = app.run(&["health"]).await;
        (output.ok, output.out)
    };
    assert_eq!(health(&world.app).await, (true, "ok\n".into()));

    world.model.script(|_| Some(Reply::Error(503, json!({}))));
    world.telegram.say(ANA, "hi").await;
    world.until_part_is("model", "down").await;
    assert_eq!(health(&world.app).await, (true, "degraded: model\n".into()));
    assert_eq!(world.app.json(&["health"]).await["degraded"], json!(["model"]));

    world.app.set_disk_full(true);
    let update = world.telegram.message(BEN, json!({ "text": "/help" }));
    assert_eq!(world.telegram.post(SECRET, update.to_string()).await, 503);
    assert_eq!(health(&world.app).await, (false, "down: model, store\n".into()));

    let (_socket, closed) = closed_port();
    assert_has!(world.app.error(&["health", "--listen", &closed[7..]]).await, "nothing answers");
    assert_has!(world.app.error(&["health", "--listen", &world.harness.url[7..]]).await, "not an appliance");
}
