//! Clearing, banning, leaving the group and being away.

use serde_json::json;

use super::{confirm, prompts};
use crate::support::*;

async fn fail_a_turn(world: &World, user: User, text: &str) {
    world.model.script(|_| Some(Reply::Error(400, json!({ "error": { "message": "no" } }))));
    assert_has!(world.ask(user, text).await, "couldn't answer");
    world.model.behave();
}

#[tokio::test]
async fn a_failed_turn_is_not_run_again_once_it_is_cleared_or_its_member_is_banned() {
    let world = World::start(&[]).await;
    world.appoint(CAL).await;
    for (user, text) in [(ANA, "xqcleared"), (BEN, "xqbanned"), (DEE, "xqkept")] {
        fail_a_turn(&world, user, text).await;
    }
    confirm(&world, ANA, "/memory clear").await;
    world.ask(CAL, "/ban Ben").await;
    world.settle().await;
    let before = world.model.requests().len();
    world.app.json(&["jobs", "retry", "--all"]).await;
    world.telegram.take(DEE, "Heard: xqkept").await;
    world.assert_quiet(BEN).await;
    assert_lacks!(prompts(&world, before), "xqcleared", "xqbanned");
    assert!(!world.app.database_has("xqcleared"));
}

#[tokio::test]
async fn a_banned_organisers_announcement_stops() {
    let world = World::start(&[]).await;
    for user in [ANA, BEN] {
        world.appoint(user).await;
    }
    world.ask(CAL, "/start").await;
    world.telegram.intercept(|_, params| {
        (params["chat_id"] == CAL.id)
            .then(|| Answer::RefuseWith(429, "Too Many Requests", json!({ "retry_after": 2 })))
    });
    confirm(&world, ANA, "/announce Buy my coin").await;
    world.telegram.take(BEN, "Buy my coin").await;
    world.ask(BEN, "/organiser remove Ana").await;
    world.ask(BEN, "/ban Ana").await;
    world.telegram.behave();
    world.assert_quiet(CAL).await;
}

#[tokio::test]
async fn clearing_on_the_web_keeps_messages_open_offers_and_a_card_to_hide() {
    let world = World::start(&[SUMMARIZE_AT_ONCE]).await;
    world.join(ANA, "Potter").await;
    let wen = Visitor::member(&world.app, "Wen").await;
    let mut lines = wen.listen().await;
    wen.say("xqprivate").await;
    wen.tap(&lines.take("Shall I publish").await, 0).await;
    lines.take("Published").await;
    world.ask(ANA, "/send Wen xqreceived").await;
    world.ask(ANA, "/intro Wen").await;
    let offer = lines.take("would like to meet you").await;
    wen.say("/memory clear").await;
    wen.tap(&lines.take("Erase our conversation").await, 0).await;
    lines.take("blank page").await;

    assert_has!(lines.page(), "xqreceived", "would like to meet you");
    assert_lacks!(lines.page(), "xqprivate", "Shall I publish");
    wen.tap(&offer, 0).await;
    world.telegram.take(ANA, "both said yes").await;
    wen.say("/hide").await;
    wen.say("/profile").await;
    assert_has!(lines.take("Shall I publish").await["html"], "Builds boats");
}

#[tokio::test]
async fn a_message_to_a_web_member_is_kept_and_undelivered_until_they_have_seen_it() {
    let mut world = World::start(&[("APPLIANCE_COMMUNITY__RETENTION_DAYS", "7")]).await;
    let wen = Visitor::member(&world.app, "Wen").await;
    world.ask(ANA, "/send Wen xqunread").await;
    let status = async |world: &World| {
        world.telegram.say(ANA, r#"!run_command {"command":"status"}"#).await;
        world.telegram.take(ANA, "in the rounds").await
    };
    assert_has!(status(&world).await, "has not arrived yet");
    for _ in 0..20 {
        wen.say(&format!("/help {}", "🎻".repeat(15_000))).await;
    }
    world.app.database().execute("UPDATE posts SET created_at = 1", []).unwrap();
    world.pass(60 * 24).await;
    world.settle().await;
    assert!(!world.app.database_has("🎻"));

    let message = wen.listen().await.take("xqunread").await;
    wen.see(&message).await;
    assert_eq!(world.app.count("SELECT count(delivered_at) FROM inbox"), 1);
    world.pass(8 * 24).await;
    world.settle().await;
    assert!(!world.app.database_has("xqunread"));
}

#[tokio::test]
async fn leaving_the_group_ends_access_by_the_web_and_by_mcp_too() {
    let group = GROUP.id.to_string();
    let mut world =
        World::start(&[("APPLIANCE_COMMUNITY__JOIN", "group"), ("APPLIANCE_COMMUNITY__GROUP", &group)]).await;
    for user in [ANA, BEN, CAL] {
        world.telegram.set_in_group(user, true);
    }
    let (ana, cal) = (Visitor::linked(&world, ANA).await, Visitor::linked(&world, CAL).await);
    let token = world.ask(BEN, "/token").await.styled("code").remove(0);
    world.telegram.set_in_group(ANA, false);
    world.telegram.set_in_group(BEN, false);
    world.pass(25).await;
    world.settle().await;

    ana.say("hello").await;
    ana.listen().await.take("Join it").await;
    assert!(mcp::call(&world.app.mcp_url, Some(&token), "get_my_profile", json!({})).await.is_err());
    cal.say("hello").await;
    cal.listen().await.take("Heard: hello").await;
}

#[tokio::test]
async fn a_copy_at_a_harnessd_that_is_no_longer_set_up_is_told_of_and_deleted_when_it_is_again() {
    let mut world = Engine::Harness.start(&[]).await;
    world.appoint(BEN).await;
    world.ask(ANA, "xqremote").await;
    world.settle().await;
    world.app.set(&[("HARNESS_URL", "")]);
    world.restart().await;
    confirm(&world, ANA, "/forget").await;
    assert_has!(world.telegram.take(ANA, "I've erased you").await, "still has a copy");
    world.telegram.take(BEN, "harness.url").await;
    assert_has!(world.app.run(&["doctor"]).await.out, "erased conversation");
    assert_has!(world.harness.stored(), "xqremote");

    world.app.set(&[("HARNESS_URL", &world.harness.url.clone())]);
    world.restart().await;
    world.settle().await;
    assert_lacks!(world.harness.stored(), "xqremote");
}

#[tokio::test]
async fn clearing_during_an_outage_drops_the_waiting_turn_and_nothing_that_comes_after() {
    let world = World::start(&[]).await;
    world.model.script(|_| Some(Reply::Error(503, json!({ "error": { "message": "later" } }))));
    world.telegram.say(ANA, "xqcleared").await;
    world.model.asked(1).await;
    world.telegram.say(ANA, "/memory clear").await;
    let question = world.telegram.take(ANA, "Erase our conversation").await;
    world.telegram.tap(ANA, &question, "Yes, erase it").await;
    world.telegram.take(ANA, "blank page").await;
    world.telegram.say(ANA, "/memory Keeps bees").await;
    world.settle().await;
    world.model.behave();
    let before = world.model.requests().len();
    world.telegram.say(ANA, "hello").await;
    world.telegram.take(ANA, "Heard: hello").await;
    assert_has!(prompts(&world, before), "Keeps bees");
    assert_lacks!(prompts(&world, before), "xqcleared");
    assert!(!world.app.database_has("xqcleared"));
}

#[tokio::test]
async fn an_offer_that_is_still_waiting_goes_with_a_withdrawal_or_a_ban() {
    let world = World::start(&[]).await;
    let olga = User { id: 77, name: "Olga" };
    world.appoint(olga).await;
    for user in [ANA, BEN, DEE] {
        world.join(user, "Potter").await;
    }
    world.settle().await;
    world.telegram.unread(ANA);
    world.telegram.intercept(|_, params| {
        (params["chat_id"] == ANA.id).then_some(Answer::Refuse(403, "Forbidden: bot was blocked by the user"))
    });
    for user in [BEN, DEE] {
        world.telegram.unread(user);
        let asked = world.ask(user, "/intro Ana").await;
        world.settle().await;
        match user.name {
            "Ben" => _ = world.choose(user, &asked, "Withdraw").await,
            _ => _ = world.ask(olga, "/ban Dee").await,
        }
    }
    world.telegram.behave();
    world.ask(ANA, "/help").await;
    world.assert_quiet(ANA).await;
    world.ask(BEN, "/intro Ana").await;
    world.telegram.take(ANA, "would like to meet").await;
}

#[tokio::test]
async fn a_yes_to_a_card_that_has_changed_shows_the_new_one() {
    let world = World::start(&[]).await;
    world.join(ANA, "Drummer").await;
    world.join(BEN, "Potter").await;
    world.ask(BEN, "/intro Ana").await;
    let offer = world.telegram.take(ANA, "would like to meet").await;
    world.ask(BEN, "/profile Sells insurance").await;
    let again = world.choose(ANA, &offer, "Yes").await;
    assert_has!(again, "Sells insurance");
    world.assert_quiet(BEN).await;
    assert_has!(world.choose(ANA, &again, "Yes").await, "both said yes");
}

#[tokio::test]
async fn a_turn_that_is_running_as_its_member_clears_asks_the_model_nothing_more() {
    let world = World::start(&[]).await;
    let gate = world.model.hold(|_| true);
    world.telegram.say(ANA, r#"!get_user_profile {"name":"xqcleared"}"#).await;
    world.model.asked(1).await;
    world.choose(ANA, &world.ask(ANA, "/memory clear").await, "Yes, erase it").await;
    gate.open();
    assert_eq!(world.ask(ANA, "hello").await.text, "Heard: hello");
    world.assert_quiet(ANA).await;
    assert_lacks!(prompts(&world, 1), "xqcleared");
}

#[tokio::test]
async fn linking_telegram_brings_what_was_waiting_on_the_web() {
    let world = World::start(&[]).await;
    let wen = Visitor::member(&world.app, "Wen").await;
    let mut page = wen.listen().await;
    world.ask(BEN, "/send Wen still waiting").await;
    wen.say("/link").await;
    let ways = page.take("start=link-").await.to_string();
    let key = regex::Regex::new("link-[0-9a-f]{32}").unwrap().find(&ways).unwrap().as_str();
    let question = world.ask(ANA, &format!("/start {key}")).await;
    world.telegram.tap(ANA, &question, question.buttons()[0]).await;
    world.telegram.take(ANA, "still waiting").await;
}
