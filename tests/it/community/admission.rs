use serde_json::json;

use super::{forget, someone};
use crate::support::*;

const BY_INVITE: (&str, &str) = ("APPLIANCE_COMMUNITY__JOIN", "invite");
pub const BY_GROUP: [(&str, &str); 2] =
    [("APPLIANCE_COMMUNITY__JOIN", "group"), ("APPLIANCE_COMMUNITY__GROUP", "-1001234")];

async fn start_command(world: &World, flags: &[&str]) -> String {
    format!("/start {}", world.app.json(&[&["invite"], flags].concat()).await["code"].as_str().unwrap())
}

#[tokio::test]
async fn strangers_cost_no_model_call_and_leave_no_record() {
    let world = World::start(&[
        BY_INVITE,
        ("APPLIANCE_VOICE__MODEL", "whisper"),
        ("APPLIANCE_EMBEDDINGS__MODEL", "none"),
    ])
    .await;
    for text in ["hello", "/start", "/find potter", "/profile Potter", "/token"] {
        assert_has!(world.ask(ANA, text).await, "by invitation");
    }
    assert_has!(world.ask(ANA, "/start made-up").await, "expired or been used up");
    assert_has!(world.ask(ANA, "/privacy").await, "What I store");
    world
        .telegram
        .deliver(&world.telegram.message(ANA, json!({ "voice": world.telegram.record("hello", 2) })))
        .await;
    assert_has!(world.telegram.next(ANA).await, "by invitation");
    assert!(world.model.requests().is_empty() && world.model.recordings() == 0);
    assert_eq!(world.app.count("SELECT count(*) FROM identities"), 0);
}

#[tokio::test]
async fn an_invite_keeps_to_its_uses_and_its_days_and_can_be_revoked() {
    let mut world = World::start(&[BY_INVITE]).await;
    until("the bot's name", || {
        (world.app.count("SELECT count(*) FROM channels WHERE username IS NOT NULL") > 0).then_some(())
    })
    .await;
    assert_has!(world.app.run(&["invite"]).await.out, "https://t.me/Connector_Bot?start=", "lets in 1");
    let twice = start_command(&world, &["--uses", "2"]).await;
    assert!(!world.app.holds(&twice[7..]));
    for user in [ANA, ANA, BEN] {
        assert_has!(world.ask(user, &twice).await, "I'm The Connector");
    }
    assert_has!(world.ask(CAL, &twice).await, "used up");
    assert_has!(world.ask(BEN, "hello").await, "Heard");

    let (brief, lasting) = (
        start_command(&world, &["--days", "1"]).await,
        start_command(&world, &["--days", "0", "--uses", "0"]).await,
    );
    world.pass(25).await;
    assert_has!(world.ask(CAL, &brief).await, "expired");
    assert_has!(world.ask(CAL, &lasting).await, "I'm The Connector");
    assert_has!(world.app.run(&["invite", "list"]).await.out, "1 of any number");
    let id = world.app.json(&["invite", "list"]).await[0]["id"].to_string();
    world.app.json(&["invite", "revoke", &id]).await;
    assert_has!(world.ask(DEE, &lasting).await, "expired");
    assert_has!(world.app.error(&["invite", "revoke", &id]).await, "no invite");
}

#[tokio::test]
async fn a_groups_members_are_let_in_until_they_leave_it() {
    let mut world = World::start(&BY_GROUP).await;
    assert_has!(world.ask(ANA, "hello").await, "Join it");
    assert!(world.model.requests().is_empty());
    for user in [ANA, BEN, CAL] {
        world.telegram.set_in_group(user, true);
        world.join(user, "Potter").await;
    }
    let checks = world.telegram.calls("getChatMember").len();
    assert_has!(world.ask(ANA, "hello").await, "Heard: hello");
    assert_eq!(world.telegram.calls("getChatMember").len(), checks);
    world.ask(DEE, &start_command(&world, &[]).await).await;

    // Telegram announces one's leaving, and not the other's.
    world.telegram.set_in_group(ANA, false);
    world.telegram.set_in_group(BEN, false);
    world.telegram.post_in(GROUP, ANA, json!({ "left_chat_member": ANA.json() })).await;
    assert_has!(world.ask(ANA, "hello").await, "Join it", "/export and /forget still work");
    world.pass(25).await;
    assert_has!(world.ask(BEN, "hello").await, "Join it");
    assert_eq!(world.ask(DEE, "/find potter").await.styled("bold"), ["Cal"]);
    assert_eq!(world.ask(ANA, "/export").await.document()["member"][0]["standing"], "lapsed");
    forget(&world, BEN).await;

    world.telegram.set_in_group(ANA, true);
    assert_has!(world.ask(ANA, "/profile").await, "Welcome back");
    world.choose(ANA, &world.telegram.next(ANA).await, "Publish").await;
    assert_has!(world.ask(CAL, "/intro Ana").await, "I'll put it to");
}

#[tokio::test]
async fn when_the_group_cannot_be_checked_members_carry_on_and_strangers_stay_out() {
    let mut world = World::start(&BY_GROUP).await;
    world.telegram.set_in_group(ANA, true);
    world.join(ANA, "Potter").await;
    world.pass(25).await;
    world.telegram.intercept(|method, _| {
        (method == "getChatMember").then_some(Answer::Refuse(400, "Bad Request: chat not found"))
    });
    assert_has!(world.ask(ANA, "hello").await, "Heard");
    assert_has!(world.ask(someone(0), "hello").await, "can't check");
    assert_has!(world.app.log(), "make the bot an admin");
    assert_has!(world.app.error(&["config", "--set", "community.group=5"]).await, "send /id");
}
