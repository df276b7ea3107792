use serde_json::json;

use super::someone;
use crate::support::*;

async fn pair() -> (World, String, String) {
    let world = World::start(&[]).await;
    world.telegram.describe(ANA, json!({ "username": "ana_tg" }));
    world.telegram.describe(BEN, json!({ "username": "ben_tg" }));
    let ana = world.join(ANA, "Potter\nInterests: climbing\nLooking for: a drummer").await;
    let ben = world.join(BEN, "Drummer\ninterests: Climbing, chess").await;
    (world, ana, ben)
}

#[tokio::test]
async fn a_username_passes_only_from_one_who_agreed_to_that() {
    let (world, _, ben) = pair().await;
    let asked = world.ask(ANA, &format!("/intro {ben}")).await;
    assert_has!(asked, "Drummer", "You both mention");
    let request = world.telegram.next(BEN).await;
    assert_eq!(request.buttons(), ["Yes", "Yes, without my @username", "No thanks"]);
    assert_lacks!(world.choose(BEN, &request, "Yes, without my @username").await, "_tg");
    assert_lacks!(world.telegram.take(ANA, "both said yes").await, "_tg");

    world.toast(ANA, &asked, "Share my @username").await;
    assert_has!(world.telegram.next(BEN).await, "@ana_tg");
    assert_has!(world.toast(BEN, &request, "Yes").await, "already");
    assert_has!(world.ask(ANA, &format!("/intro {ben}")).await, "have been introduced");
    assert!(world.telegram.all_sent().iter().all(|sent| !sent.text.contains("ben_tg")));
}

#[tokio::test]
async fn a_no_a_block_and_silence_look_the_same() {
    let mut world = World::start(&[]).await;
    let ana = world.join(ANA, "Potter").await;
    let mut handles = Vec::new();
    for user in [BEN, CAL, DEE] {
        handles.push(world.join(user, "Drummer").await);
    }
    world.ask(CAL, &format!("/block {ana}")).await;
    let mut stories = vec![String::new(); 3];
    let mut note = |index: usize, sent: Sent| {
        stories[index] += &format!(
            "{:?}{}",
            sent.buttons(),
            sent.text.replace(&handles[index], "").replace([BEN, CAL, DEE][index].name, "")
        );
    };
    for (index, handle) in handles.iter().enumerate() {
        note(index, world.ask(ANA, &format!("/intro {handle}")).await);
    }
    assert_has!(world.choose(BEN, &world.telegram.next(BEN).await, "No thanks").await, "won't be told");
    let ignored = world.telegram.next(DEE).await;
    world.assert_quiet(ANA).await;
    world.assert_quiet(CAL).await;
    world.telegram.say(ANA, "/export").await;
    let exported = world.telegram.next(ANA).await.document()["introductions"].clone();

    for hours in [5 * 24, 24] {
        for (index, handle) in handles.iter().enumerate() {
            note(index, world.ask(ANA, &format!("/intro {handle}")).await);
        }
        world.pass(hours).await;
        for (index, handle) in handles.iter().enumerate().filter(|_| hours > 24) {
            note(index, world.telegram.take(ANA, handle).await);
        }
    }
    assert_has!(stories[0], "already", "didn't come together", "not long ago");
    assert!(stories.iter().all(|story| *story == stories[0]), "{stories:#?}");
    assert!((0..3).all(|index| exported[index].to_string().replace(&handles[index], "")
        == exported[0].to_string().replace(&handles[0], "")));
    assert_has!(world.toast(DEE, &ignored, "Yes").await, "no longer open");
    for user in [BEN, CAL, DEE] {
        world.assert_quiet(user).await;
    }
}

on_both_engines!(the_tool_asks_the_member_before_anyone_else);

async fn the_tool_asks_the_member_before_anyone_else(engine: Engine) {
    let world = engine.start(&[AUTO_CONSENT]).await;
    let ana = world.join(ANA, "Potter").await;
    world.join(BEN, "Drummer").await;
    let result =
        world.tool(ANA, "request_introduction", json!({ "name": "ben", "reason": "she is LONELY" })).await;
    assert_eq!(result["status"], "not_asked_until_the_member_taps_yes");
    let offer = world.telegram.take(ANA, "Would you like to meet Ben").await;
    world.assert_quiet(BEN).await;
    assert_has!(world.toast(BEN, &offer, "Yes").await, "no longer open");
    world.choose(ANA, &offer, "Yes").await;
    assert_lacks!(world.telegram.next(BEN).await, "LONELY");
    // Asking back is a yes.
    assert_has!(world.ask(BEN, &format!("/intro {ana}")).await, "both said yes");
}

#[tokio::test]
async fn withdrawing_stops_it_and_cannot_be_used_to_ask_again_and_again() {
    let (world, _, ben) = pair().await;
    let asked = world.ask(ANA, &format!("/intro {ben}")).await;
    let request = world.telegram.next(BEN).await;
    assert_has!(world.choose(ANA, &asked, "Withdraw").await, "Withdrawn");
    let again = world.ask(ANA, &format!("/intro {ben}")).await;
    world.assert_quiet(BEN).await;
    world.choose(ANA, &again, "Withdraw").await;
    assert_has!(world.choose(BEN, &request, "Yes").await, "if Ana says yes too");
    world.assert_quiet(ANA).await;
}

#[tokio::test]
async fn hiding_a_card_is_not_withdrawing() {
    let (world, _, ben) = pair().await;
    world.ask(ANA, &format!("/intro {ben}")).await;
    world.ask(ANA, "/hide").await;
    assert_has!(world.choose(BEN, &world.telegram.next(BEN).await, "Yes").await, "both said yes");
}

#[tokio::test]
async fn a_block_after_a_yes_stops_it() {
    let (world, _, ben) = pair().await;
    world.ask(ANA, &format!("/intro {ben}")).await;
    world.ask(ANA, &format!("/block {ben}")).await;
    assert_lacks!(world.choose(BEN, &world.telegram.next(BEN).await, "Yes").await, "both said");
    world.assert_quiet(ANA).await;
}

#[tokio::test]
async fn a_request_that_cannot_go_says_why() {
    let (world, ana, ben) = pair().await;
    assert_has!(world.ask(CAL, &format!("/intro {ana}")).await, "need a card");
    assert_has!(world.ask(ANA, "/intro cal").await, "has none");
    assert_has!(world.ask(ANA, "/intro nobody").await, "no member by that");
    assert_has!(world.ask(ANA, "/intro ana").await, "That's you");
    world.ask(BEN, "/pause").await;
    assert_has!(world.ask(ANA, &format!("/intro {ben}")).await, "taking a break");
    world.ask(BEN, "/resume").await;
    for number in 0..10 {
        let handle = world.join(someone(number), "Here").await;
        assert_has!(world.ask(ANA, &format!("/intro {handle}")).await, "I'll put it to");
    }
    assert_has!(world.ask(ANA, "/intro eli").await, "Several members", "eli-");
    assert_has!(world.ask(ANA, &format!("/intro {ben}")).await, "in a day");
    world.assert_quiet(BEN).await;
}

#[tokio::test]
async fn both_are_asked_once_whether_they_met() {
    let (mut world, _, ben) = pair().await;
    world.ask(ANA, &format!("/intro {ben}")).await;
    world.choose(BEN, &world.telegram.next(BEN).await, "Yes").await;
    world.telegram.next(ANA).await;
    world.pass(3 * 24).await;
    world.assert_quiet(ANA).await;
    world.pass(24).await;
    assert_has!(world.choose(ANA, &world.telegram.next(ANA).await, "Yes, we did").await, "Glad");
    assert_has!(world.choose(BEN, &world.telegram.next(BEN).await, "Not yet").await, "won't ask again");
    world.pass(30 * 24).await;
    world.assert_quiet(BEN).await;
    assert_eq!(world.app.count("SELECT sum(has_met) * 10 + count(has_met) FROM sides"), 12);
}

#[tokio::test]
async fn only_a_first_card_that_fits_someone_available_brings_a_suggestion() {
    let world = World::start(&[SUGGESTIONS]).await;
    world.join(ANA, "Potter\nInterests: climbing").await;
    world.join(DEE, "Beekeeper").await;
    world.assert_quiet(DEE).await;
    world.ask(ANA, "/pause").await;
    world.join(BEN, "Drummer\nInterests: climbing").await;
    world.assert_quiet(BEN).await;
    world.ask(ANA, "/resume").await;
    world.join(CAL, "Baker\nInterests: climbing\nLooking for: a drummer").await;
    assert_has!(world.telegram.next(CAL).await, "Ben");
    world.join(CAL, "Baker\nInterests: climbing").await;
    for user in [ANA, BEN, CAL] {
        world.assert_quiet(user).await;
    }
}
