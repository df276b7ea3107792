//! Each stated limit exceeded tenfold, in 256 MB, while another member is still served.

use serde_json::{Value, json};

use super::length;
use crate::support::*;
use crate::web::Visitor;

async fn capped(settings: &[(&str, &str)]) -> World {
    let world = World::start(settings).await;
    world.app.cap_memory(256 << 20);
    world
}

async fn assert_serving(world: &World) {
    world.telegram.say(DEE, "still there?").await;
    world.telegram.take(DEE, "Heard: still there?").await;
}

#[tokio::test]
async fn texts_ten_times_too_long_are_refused_with_the_limit() {
    let world = capped(&[]).await;
    world.appoint(ANA).await;
    let ben = world.join(BEN, "Drummer").await;
    for (start, limit, answer) in [
        ("/profile".to_owned(), 1000, "1000 characters"),
        (format!("/send {ben}"), 4096, "4096 characters"),
        (format!("/report {ben}"), 1000, "1000 characters"),
        ("/wish".into(), 200, "200 characters"),
        ("/memory".into(), 300, "300 characters"),
        ("/announce".into(), 3500, "3500 characters"),
        ("/handle".into(), 32, "3 to 32"),
        ("/find".into(), 500, "No card matches"),
        ("Read this:".into(), 36_000, "shorter parts"),
    ] {
        assert_has!(world.ask(ANA, &format!("{start} {}", "x".repeat(10 * limit))).await, answer);
    }
    assert_eq!(world.app.count("SELECT (SELECT count(*) FROM posts) + (SELECT count(*) FROM wishes) + (SELECT count(*) FROM reports)"), 0);
    assert_serving(&world).await;
}

#[tokio::test]
async fn many_bodies_ten_times_too_large_are_refused_at_once() {
    let world = capped(&[]).await;
    let (scout, wen) = (world.app.agent("scout").await, Visitor::member(&world.app, "Wen").await);
    let token = world.ask(ANA, "/token").await.styled("code").remove(0);
    let (client, webhook) = (client(), format!("{}/webhook/telegram", world.app.url));
    let mcp = |url: &str, token: &str| {
        client.post(url).bearer_auth(token).header("accept", "application/json, text/event-stream")
    };
    let bodies = [10 << 20, 2560 << 10].map(|bytes| axum::body::Bytes::from(vec![b' '; bytes]));
    let requests = (0..40).flat_map(|_| {
        [
            client.post(&webhook).header("x-telegram-bot-api-secret-token", SECRET).body(bodies[0].clone()),
            mcp(&scout.url(), &scout.token).body(bodies[1].clone()),
            mcp(&world.app.mcp_url, &token).body(bodies[1].clone()),
            wen.request(reqwest::Method::POST, "/chat/send").body(bodies[1].clone()),
        ]
    });
    let flood = futures_util::future::join_all(
        requests.map(|request| request.header("content-type", "application/json").send()),
    );
    let (answers, ()) = tokio::join!(flood, assert_serving(&world));
    // A client that is still sending may find the connection closed before it reads the answer.
    let statuses = Vec::from_iter(answers.into_iter().flatten().map(|answer| answer.status()));
    assert!(!statuses.is_empty() && statuses.iter().all(|status| *status == 413), "{statuses:?}");
    assert_serving(&world).await;
}

#[tokio::test]
async fn ten_times_too_many_messages_cost_ten_times_nothing() {
    let world = capped(&[
        ("APPLIANCE_LIMITS__MEMBER_MESSAGES_PER_MINUTE", ""),
        ("APPLIANCE_AGENTS__INBOX_LIMIT", "20"),
    ])
    .await;
    let ben = world.join(BEN, "Drummer").await;
    for number in 0..200 {
        world.telegram.say(ANA, &format!("flood {number}")).await;
    }
    world.telegram.take(ANA, "more than I can keep up with").await;
    world.settle().await;
    assert_lacks!(world.model.last_chat().body, "flood 20");

    for _ in 0..200 {
        world.telegram.say(CAL, &format!("/send {ben} flood")).await;
    }
    world.telegram.take(CAL, "Not sent").await;
    let (scout, _) = (world.app.agent("scout").await, world.app.agent("archivist").await);
    let post = |to: &str| json!({ "input": { "to": to, "text": "flood" } });
    let mut refusal = Value::Null;
    for _ in 0..200 {
        refusal = scout.try_call("send_message", post("agent:archivist")).await.err().unwrap_or_default();
    }
    assert_has!(refusal, "is full");
    let crowd = Vec::from_iter((0..320).map(|number| format!("agent-{number}"))).join(",");
    assert_has!(
        scout.try_call("send_message", post(&format!("group:{crowd}"))).await.unwrap_err(),
        "1 to 31"
    );
    world.settle().await;
    assert_eq!(world.app.count("SELECT count(*) FROM posts"), 40);

    // Telegram takes none of their replies, so they only pile up.
    world.telegram.intercept(|_, params| {
        (params["chat_id"] == ANA.id).then_some(Answer::RefuseWith(
            429,
            "Too Many Requests",
            json!({ "retry_after": 3600 }),
        ))
    });
    for _ in 0..length(400, 2000) {
        world.telegram.say(ANA, "/help").await;
    }
    assert_serving(&world).await;
    assert!(world.app.count("SELECT count(*) FROM jobs WHERE kind IN ('request', 'telegram.send')") < 210);
}

#[tokio::test]
async fn a_models_answer_ten_times_too_large_costs_one_turn() {
    let world = capped(&[]).await;
    world.model.replies([Reply::Raw {
        status: 200,
        content_type: "application/json",
        body: " ".repeat(160 << 20),
    }]);
    world.telegram.say(ANA, "hello").await;
    world.telegram.take(ANA, "Heard: hello").await;
    assert_has!(world.app.log(), "the answer is over");
    assert_serving(&world).await;
}
