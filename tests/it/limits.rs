//! Limits on messages and on spend.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn past_twenty_messages_a_minute_a_member_is_told_once_and_commands_still_work() {
    let world = World::start(&[("APPLIANCE_LIMITS__MEMBER_MESSAGES_PER_MINUTE", ""), AUTO_CONSENT]).await;
    let say_at = async |text: &str, date: i64| {
        world.telegram.deliver(&world.telegram.message(ANA, json!({ "text": text, "date": date }))).await
    };
    for number in 1..=30 {
        say_at(&format!("m{number}."), 1000 + number).await;
    }
    world.settle().await;
    let replies = world.telegram.unread(ANA).concat();
    assert_eq!(replies.matches("more than I can keep up with").count(), 1);
    assert_has!(replies, "m20.");
    assert_has!(replies, "skipping your messages from “m21.” on");
    assert!(world.model.requests().iter().all(|request| !request.asked().contains("m21.")));
    assert_has!(world.ask(ANA, "/help").await, "/find");
    assert_eq!(world.ask(BEN, "hi").await.text, "Heard: hi");
    say_at("a minute later", 1061).await;
    assert_eq!(world.telegram.next(ANA).await.text, "Heard: a minute later");
}

#[tokio::test]
async fn a_members_daily_tokens_include_summaries_and_last_across_a_restart() {
    let settings = [("APPLIANCE_LIMITS__MEMBER_TOKENS_PER_DAY", "2000"), SUMMARIZE_AT_ONCE, AUTO_CONSENT];
    let mut world = World::start(&settings).await;
    world.ask(ANA, "one").await;
    world.settle().await;
    assert_eq!(
        world.app.count("SELECT sum(prompt_tokens + completion_tokens) FROM usage WHERE member_id != 0"),
        2200
    );
    world.restart().await;

    assert_has!(world.ask(ANA, "two").await, "We've used up today's allowance");
    world.telegram.say(ANA, "three").await;
    world.settle().await;
    assert_has!(world.ask(ANA, "/profile").await, "Builds boats.");
    assert_eq!(world.model.requests().len(), 2);
    assert_eq!(world.ask(BEN, "hi").await.text, "Heard: hi");

    world.app.database().execute("UPDATE usage SET day = day - 1", []).unwrap();
    assert_eq!(world.ask(ANA, "tomorrow").await.text, "Heard: tomorrow");
}

#[tokio::test]
async fn the_communitys_daily_tokens_stop_everyone() {
    let world = World::start(&[("APPLIANCE_LIMITS__TOKENS_PER_DAY", "2000")]).await;
    world.ask(ANA, "hi").await;
    world.ask(BEN, "hi").await;
    assert_has!(world.ask(CAL, "hi").await, "The community has used up");
    world.app.logged("limits.tokens_per_day is used up").await;
}

#[tokio::test]
async fn usage_is_estimated_when_the_provider_reports_none() {
    let world = World::start(&[("APPLIANCE_LIMITS__MEMBER_TOKENS_PER_DAY", "500")]).await;
    let body = format!("{}data: [DONE]\n\n", model::frame(&json!({ "content": "Hello" })));
    world.model.replies([Reply::Raw { status: 200, content_type: "text/event-stream", body }]);
    world.ask(ANA, "one").await;
    assert_has!(world.ask(ANA, "two").await, "allowance");
}

#[tokio::test]
async fn with_one_slot_a_flooder_takes_turns_with_everyone_else() {
    let world = World::start(&[("APPLIANCE_MODEL__CONCURRENCY", "1")]).await;
    let gate = world.model.hold(|_| true);
    world.telegram.say(ANA, "flood").await;
    world.model.asked(1).await;
    for _ in 0..60 {
        world.telegram.say(ANA, "flood").await;
    }
    world.telegram.say(BEN, "me too").await;
    assert_has!(world.ask(CAL, "/help").await, "/find");
    assert_eq!(world.model.requests().len(), 1);
    gate.open();
    assert_eq!(world.model.asked(2).await.asked(), "me too");
}

#[tokio::test]
async fn replies_to_commands_cannot_pile_up_without_end() {
    let world = World::start(&[]).await;
    world.telegram.intercept(|_, params| {
        (params["chat_id"] == ANA.id)
            .then(|| Answer::RefuseWith(429, "Too Many Requests", json!({ "retry_after": 3600 })))
    });
    for _ in 0..230 {
        world.telegram.say(ANA, "/help").await;
    }
    assert_eq!(
        world.app.count("SELECT count(*) FROM jobs WHERE kind NOT IN ('housekeeping', 'backup')"),
        201
    );
    assert!(world.app.count("SELECT count(*) FROM transcript WHERE line LIKE '%limit_backlog%'") > 0);
}

#[tokio::test]
async fn relays_have_a_limit_a_minute_of_their_own() {
    let world = World::start(&[("APPLIANCE_LIMITS__MEMBER_MESSAGES_PER_MINUTE", "2")]).await;
    world.ask(BEN, "/start").await;
    for expected in ["On its way", "On its way", "a lot of messages"] {
        assert_has!(world.ask(ANA, "/send ben hi").await, expected);
    }
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
}
