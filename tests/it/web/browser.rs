//! The pages in a real Chromium. The scripts are in `tests/browser`.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::{NO_SETTINGS, link_in};
use crate::support::model::Gate;
use crate::support::*;

/// Runs a script to its end. Its first line of output opens `gate`.
async fn drive(script: &str, arguments: &[&str], gate: Gate) {
    let mut node = tokio::process::Command::new("node");
    node.arg(format!("{}/tests/browser/{script}", env!("CARGO_MANIFEST_DIR")))
        .args(arguments)
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    let mut node = node.spawn().expect("Node.js");
    let mut lines = BufReader::new(node.stdout.take().unwrap()).lines();
    while lines.next_line().await.unwrap().is_some() {
        gate.open();
    }
    assert!(node.wait().await.unwrap().success(), "{script} failed");
}

#[tokio::test]
#[ignore = "needs Chromium, Node.js and `npm ci` in tests/browser; .ci/run runs it"]
async fn set_up_chat_and_a_consent_tap_work_in_a_browser() {
    let world = World::start(&[&NO_SETTINGS[..], &[SUMMARIZE_AT_ONCE]].concat()).await;
    world.model.offer(&["small", "large"]);
    let gate = Gate::default();
    let held = gate.clone();
    world.model.script(move |request| {
        (request.asked() == "Tell me slowly")
            .then(|| Reply::Halting("First half.", held.clone(), " Second half."))
    });
    let link = link_in(&world.app.printed("/admin/login/").await, "/admin/login/");
    drive("first-run.mjs", &[&link, &world.model.url, MODEL_KEY, BOT_TOKEN], gate).await;
    assert_has!(world.ask(ANA, "hello").await, "by invitation");
}

#[tokio::test]
#[ignore = "needs Chromium, Node.js and `npm ci` in tests/browser; .ci/run runs it"]
async fn the_demo_and_every_console_page_work_in_a_browser() {
    let mut world = World::prepare(&NO_SETTINGS).await;
    world.app.start_with(&["--demo"]).await;
    drive(
        "demo.mjs",
        &[&link_in(&world.app.printed("/admin/login/").await, "/admin/login/")],
        Gate::default(),
    )
    .await;
    assert_lacks!(world.app.log(), "ERROR");
}
