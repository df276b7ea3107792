//! Crashes, shutdowns and a full disk.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_turn_killed_before_the_model_answers_gets_one_reply() {
    let mut world = World::start(&[]).await;
    let _never = world.model.hold(|_| true);
    world.telegram.say(ANA, "find me a designer").await;
    world.model.asked(1).await;
    world.model.behave();
    world.restart().await;
    world.settle().await;
    assert_eq!(world.telegram.unread(ANA), ["Heard: find me a designer"]);
}

#[tokio::test]
async fn a_turn_killed_after_a_tool_resumes_without_repeating_it() {
    let mut world = World::start(&[AUTO_CONSENT]).await;
    world.ask(BEN, "/start").await;
    let _never = world.model.hold(|request| !request.results().is_empty());
    world.telegram.say(ANA, r#"!send_message_to_user {"recipient":"Ben","message":"Once only"}"#).await;
    world.model.asked(2).await;
    until("the relay to be delivered", || {
        (world.app.count("SELECT count(delivered_at) FROM inbox") == 1).then_some(())
    })
    .await;
    world.telegram.say(ANA, "and another thing").await;

    // Asked from the start, a real model would word its call differently.
    let reworded = || {
        Reply::Deltas(vec![model::call(
            0,
            "again",
            "send_message_to_user",
            r#"{"recipient":"Ben","message":"Just once"}"#,
        )])
    };
    world.model.script(move |request| {
        (request.asked().starts_with('!') && request.results().is_empty()).then(reworded)
    });
    world.restart().await;
    world.settle().await;
    assert_has!(world.telegram.next(ANA).await, "on_its_way");
    assert_eq!(world.telegram.unread(ANA), ["Heard: and another thing"]);
    assert_eq!((world.telegram.unread(BEN).len(), world.app.count("SELECT count(*) FROM posts")), (1, 1));
}

#[tokio::test]
async fn kills_at_seeded_moments_lose_no_accepted_message() {
    let mut world = World::start(&[]).await;
    let mut random = fastrand::Rng::with_seed(9);
    let users = [ANA, BEN, CAL];
    for round in 0..12 {
        for user in users {
            world.telegram.say(user, &format!("m{round}")).await;
        }
        tokio::time::sleep(std::time::Duration::from_millis(random.u64(0..25))).await;
        world.restart().await;
    }
    world.settle().await;
    for user in users {
        let mut replies = world.telegram.unread(user);
        // A kill inside a send repeats that one reply.
        replies.dedup();
        let heard = replies.join(" ").replace("Heard:", "");
        assert_eq!(
            heard.split_whitespace().collect::<Vec<_>>(),
            (0..12).map(|round| format!("m{round}")).collect::<Vec<_>>()
        );
    }
    assert_eq!(
        world.app.count("SELECT count(*) FROM pragma_integrity_check WHERE integrity_check != 'ok'"),
        0
    );
}

#[tokio::test]
async fn sigterm_stops_intake_and_lets_a_running_turn_finish() {
    let mut world = World::start(&[("APPLIANCE_SHUTDOWN_SECONDS", "600")]).await;
    let gate = world.model.hold(|_| true);
    world.telegram.say(ANA, "hi").await;
    world.model.asked(1).await;
    world.app.signal(Signal::TERM);
    let address = world.app.url.replace("http://", "");
    until("the port to close", || std::net::TcpStream::connect(&address).err()).await;
    gate.open();
    assert!(world.app.exit().await.success());
    assert_eq!(world.telegram.unread(ANA), ["Heard: hi"]);
    assert!(!world.app.data_dir().join("appliance.db-wal").exists(), "a clean stop leaves one database file");
}

#[tokio::test]
async fn sigterm_waits_only_so_long_and_the_turn_resumes_later() {
    let mut world = World::start(&[("APPLIANCE_SHUTDOWN_SECONDS", "1")]).await;
    let _never = world.model.hold(|_| true);
    world.telegram.say(ANA, "hi").await;
    world.model.asked(1).await;
    world.app.signal(Signal::TERM);
    assert!(world.app.exit().await.success());
    world.model.behave();
    world.restart().await;
    assert_eq!(world.telegram.next(ANA).await.text, "Heard: hi");
}

#[tokio::test]
async fn on_a_full_disk_nothing_is_acknowledged_and_nothing_accepted_is_lost() {
    let world = World::start(&[]).await;
    let gate = world.model.hold(|_| true);
    world.telegram.say(ANA, "before").await;
    world.model.asked(1).await;
    world.app.set_disk_full(true);
    gate.open();
    world.app.logged("cannot be written").await;
    let during = world.telegram.message(BEN, json!({ "text": "during" }));
    assert_eq!(world.telegram.post(SECRET, during.to_string()).await, 503);
    assert_eq!(world.health().await.0, 503);

    world.app.set_disk_full(false);
    assert_eq!(world.health().await.0, 200);
    world.telegram.deliver(&during).await;
    world.settle().await;
    assert_eq!(
        [world.telegram.unread(ANA), world.telegram.unread(BEN)],
        [["Heard: before"], ["Heard: during"]]
    );
    assert_eq!(world.model.requests().len(), 2, "the answer that could not be saved is not paid for again");
}

#[tokio::test]
async fn on_a_full_disk_polling_confirms_nothing() {
    let world = World::start(&[("TELEGRAM_WEBHOOK_SECRET", "")]).await;
    world.telegram.called("getUpdates", 1).await;
    world.app.set_disk_full(true);
    world.telegram.say(ANA, "during").await;
    world.telegram.called("getUpdates", 3).await;
    assert_eq!(world.telegram.unconfirmed(), 1);
    world.app.set_disk_full(false);
    assert_eq!(world.telegram.next(ANA).await.text, "Heard: during");
}
