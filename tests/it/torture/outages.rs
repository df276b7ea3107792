//! Each outside part fails in each way, and the server recovers with no one's help.

use serde_json::json;

use super::length;
use super::proxy::{Fault, Proxy};
use crate::outside_tools;
use crate::support::screener::Screener;
use crate::support::*;

const FAULTS: [Fault; 5] = [Fault::Down, Fault::TooManyRequests, Fault::Garbage, Fault::Cut, Fault::Hang];
const IMPATIENT: [(&str, &str); 4] = [
    ("APPLIANCE_TELEGRAM__TIMEOUT_SECONDS", "2"),
    ("APPLIANCE_MODEL__SILENCE_SECONDS", "3"),
    ("APPLIANCE_SAFETY__TIMEOUT_SECONDS", "2"),
    ("APPLIANCE_SVC__TOOL_SECONDS", "2"),
];

/// A message that is sent during each fault is answered after it.
async fn endure(mut world: World, variable: &str, fake: &str, part: &str, faults: &[Fault]) {
    let proxy = Proxy::before(fake).await;
    world.app.set(&[(variable, &proxy.url)]);
    world.restart().await;
    world.ask(ANA, "hello").await;
    for fault in faults {
        world.settle().await;
        proxy.strike(*fault);
        world.telegram.say(ANA, &format!("during {fault:?}")).await;
        proxy.mend().await;
        world.telegram.take(ANA, &format!("Heard: during {fault:?}")).await;
        world.until_part_is(part, "ok").await;
    }
    world.settle().await;
    assert_eq!(world.app.count("SELECT count(*) FROM jobs WHERE state = 'failed'"), 0);
    assert_eq!(world.app.count("SELECT count(*) FROM exchanges") as usize, 1 + faults.len());
}

#[tokio::test]
async fn telegram_fails_while_sending() {
    let world = World::prepare(&IMPATIENT).await;
    let url = world.telegram.url.clone();
    endure(world, "TELEGRAM_API_URL", &url, "telegram_sending", &FAULTS).await;
}

#[tokio::test]
async fn telegram_fails_while_polled() {
    let world = World::prepare(&[&IMPATIENT[..], &[("TELEGRAM_WEBHOOK_SECRET", "")]].concat()).await;
    let url = world.telegram.url.clone();
    endure(world, "TELEGRAM_API_URL", &url, "telegram", &FAULTS).await;
}

#[tokio::test]
async fn the_model_fails() {
    let world = World::prepare(&IMPATIENT).await;
    let url = world.model.url.clone();
    endure(world, "OPENAI_BASE_URL", &url, "model", &FAULTS).await;
}

#[tokio::test]
async fn harnessd_fails() {
    let world = World::prepare(&[]).await;
    let url = world.harness.url.clone();
    // A call to it is given 35 seconds, so it hangs only in the long run.
    endure(world, "HARNESS_URL", &url, "model", &FAULTS[..length(4, 5)]).await;
}

#[tokio::test]
async fn the_screener_fails() {
    let url = format!("{}/screen", Screener::start().await.url);
    endure(World::prepare(&IMPATIENT).await, "SAFETY_SCREENER_URL", &url, "screener", &FAULTS).await;
}

#[tokio::test]
async fn a_sidecar_fails() {
    let proxy = Proxy::before(&outside_tools::Remote::default().start().await).await;
    let server =
        format!("url: '{}', tools: [Who.Am-I], headers: {{Authorization: Bearer CANARY-remote}}", proxy.url);
    let world = outside_tools::with_server(Engine::BuiltIn, &server, &IMPATIENT).await;
    let call = async || world.tool(ANA, "mcp_far_who_am_i", json!({})).await;
    for fault in FAULTS {
        world.until_part_is("tools:far", "ok").await;
        proxy.strike(fault);
        assert!(call().await["error"].is_string(), "{fault:?}");
        proxy.mend().await;
        let mut tries = 0..100;
        while call().await["result"].is_null() {
            assert!(tries.next().is_some(), "it never came back from {fault:?}");
            tokio::time::sleep(std::time::Duration::from_millis(400)).await;
        }
    }
}
