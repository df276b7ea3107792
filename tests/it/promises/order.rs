//! Replies go first, then messages between people, then mailings. No chat holds up another.

use serde_json::json;

use super::confirm;
use crate::support::*;

const GUESTS: i64 = 120;

fn guest(number: i64) -> User {
    User { id: 100 + number, name: "Guest" }
}

/// A community with many guests, whose handles it returns, at Telegram's own pace.
async fn crowd() -> (World, Vec<String>) {
    let (mut world, mut handles) = (World::start(&[]).await, Vec::new());
    world.appoint(ANA).await;
    world.ask(BEN, "/start").await;
    world.ask(CAL, "/start").await;
    for number in 0..GUESTS {
        handles.push(world.join(guest(number), "Potter").await);
    }
    world.settle().await;
    world.app.set(&[("APPLIANCE_TELEGRAM__PACE", "true")]);
    world.restart().await;
    (world, handles)
}

/// How many messages with `part` Telegram had been sent between two others.
fn between(world: &World, part: &str, after: i64, before: &Sent) -> usize {
    world
        .telegram
        .all_sent()
        .iter()
        .filter(|sent| sent.text.contains(part) && (after..before.id).contains(&sent.id))
        .count()
}

fn newest(world: &World) -> i64 {
    world.telegram.all_sent().last().unwrap().id
}

#[tokio::test]
async fn a_reply_overtakes_an_agents_posts_and_those_overtake_a_mailing() {
    let (world, handles) = crowd().await;
    let scout = world.app.agent("scout").await;
    confirm(&world, ANA, "/announce MAILING").await;
    world.telegram.take(guest(0), "MAILING").await;
    for group in handles.chunks(30) {
        scout.say(&format!("group:{}", group.join(",")), "POST").await;
    }
    let sent = newest(&world);
    let reply = world.ask(BEN, "/help").await;
    assert!(between(&world, "", sent, &reply) < 40, "the reply waited its turn");

    world.settle().await;
    let all = world.telegram.all_sent();
    let last = |part| all.iter().rposition(|sent| sent.text.contains(part)).unwrap();
    assert!(last("POST") < last("MAILING"));
    assert_eq!(all.iter().filter(|sent| sent.text.contains("POST")).count(), GUESTS as usize);
}

#[tokio::test]
async fn chats_that_are_told_to_wait_hold_up_no_announcement_and_no_expiry() {
    let mut world = World::start(&[]).await;
    world.appoint(ANA).await;
    for number in 0..20 {
        world.ask(guest(number), "/start").await;
    }
    for user in [BEN, CAL] {
        world.join(user, "Potter").await;
    }
    world.ask(BEN, "/intro Cal").await;
    world.settle().await;
    world.telegram.intercept(|_, params| {
        let is_guest = params["chat_id"].as_i64().is_some_and(|id| id < 1000);
        is_guest.then(|| Answer::RefuseWith(429, "Too Many Requests", json!({ "retry_after": 50 })))
    });
    confirm(&world, ANA, "/announce Friday").await;
    world.telegram.take(CAL, "Friday").await;
    assert_has!(world.telegram.take(ANA, "has gone to").await, "gone to 2 members.", "20 more will get it");

    world.app.kill();
    let ending =
        "UPDATE introductions SET due_at = 1; UPDATE jobs SET run_at = 1 WHERE kind = 'introduction'";
    world.app.database().execute_batch(ending).unwrap();
    world.restart().await;
    world.telegram.take(BEN, "didn't come together").await;
}
