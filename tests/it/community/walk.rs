//! One small community, from its first member to one leaving.

use serde_json::json;

use super::forget;
use crate::support::*;

on_both_engines!(a_community_from_joining_to_forgetting);

async fn a_community_from_joining_to_forgetting(engine: Engine) {
    let mut world = engine.prepare(&[SUGGESTIONS, SUMMARIZE_AT_ONCE]).await;
    world.app.write(
        "appliance.toml",
        r#"
        [community]
        name = "Harbour Makers"
        purpose = "We make things by the sea."
        questions = ["What do you make, and why?", "Who would you like to meet?"]
        join = "invite"
        time_zone = "Europe/Lisbon"
        [rounds]
        schedule = "monday 10:00"
        "#,
    );
    world.restart().await;
    world.telegram.describe(ANA, json!({ "username": "ana_at_sea" }));

    // Joining.
    assert_has!(world.ask(ANA, "hello?").await, "by invitation");
    let invite = world.app.json(&["invite", "--uses", "4"]).await;
    let start = format!("/start {}", invite["code"].as_str().unwrap());
    for user in [ANA, BEN, CAL, DEE] {
        assert_has!(
            world.ask(user, &start).await,
            "Harbour Makers",
            "by the sea",
            "What do you make, and why?"
        );
    }
    assert!(world.model.requests().is_empty());

    // Cards: Ana's from her conversation, and the others' typed.
    world.model.set_profile(json!({ "summary": "Builds wooden boats.", "interests": ["sailing", "woodwork"], "looking_for": "a photographer" }));
    world.ask(ANA, "I build boats. Between us, my shed is behind the QUINCE-TREE.").await;
    assert_has!(world.model.last_chat().system(), "Harbour Makers", "Who would you like to meet?");
    let offer = world.telegram.take(ANA, "Shall I publish").await;
    assert_has!(world.choose(ANA, &offer, "Publish").await, "Published");
    let rounds = world.telegram.take(ANA, "Every week").await;
    assert_has!(world.choose(ANA, &rounds, "Count me in").await, "next round is on", "10:00 WE");
    let ana = offer.styled("code").remove(0);

    let ben = world.join(BEN, "Photographer, mostly of harbours\nInterests: sailing, film").await;
    let suggestion = world.telegram.next(BEN).await;
    assert_has!(
        suggestion,
        "someone you might like",
        "Builds wooden boats",
        "looking for: photographer",
        "both mention sailing"
    );
    world.assert_quiet(BEN).await;
    let cal = world.join(CAL, "Baker of sourdough").await;
    world.choose(CAL, &world.telegram.take(CAL, "Every week").await, "Count me in").await;
    let dee = world.join(DEE, "Beekeeper").await;
    world.choose(DEE, &world.telegram.take(DEE, "Every week").await, "Count me in").await;

    // Search.
    assert_eq!(
        world.ask(CAL, "/find Who here takes photografs or is a photgrapher?").await.styled("bold")[0],
        "Ben"
    );

    // An introduction.
    world.assert_quiet(ANA).await;
    assert_has!(world.choose(BEN, &suggestion, "Yes").await, "if Ana says yes too");
    world.choose(BEN, &world.telegram.next(BEN).await, "Count me in").await;
    let request = world.telegram.next(ANA).await;
    assert_has!(request, "Ben would like to meet you", "Photographer", "your @username");
    assert_has!(world.choose(ANA, &request, "Yes").await, "both said yes", "break the ice");
    let opener = world.telegram.next(BEN).await;
    assert_has!(opener, "both said yes", "@ana_at_sea");
    world.reply(BEN, &opener, "May I shoot your next launch?").await;
    assert_has!(world.telegram.next(BEN).await, "On its way to Ana");
    world
        .reply(ANA, &world.telegram.take(ANA, "next launch").await, "Yes! The hull is called SEA-PLUM.")
        .await;
    assert_has!(world.telegram.next(ANA).await, "On its way to Ben");
    world.telegram.take(BEN, "SEA-PLUM").await;

    // A block, and a round that keeps to it and repeats no one.
    assert_has!(world.ask(ANA, &format!("/block {cal}")).await, "won't hear from");
    assert_has!(world.ask(CAL, &format!("/send {ana} hello?")).await, "On its way");
    world.assert_quiet(ANA).await;
    world.pass(7 * 24).await;
    for (user, partner) in [(ANA, &dee), (DEE, &ana), (BEN, &cal), (CAL, &ben)] {
        let offer = world.telegram.take(user, "new round").await;
        assert_has!(offer, partner);
        world.telegram.tap(user, &offer, "Yes").await;
    }
    for user in [ANA, BEN, CAL, DEE] {
        world.telegram.take(user, "both said yes").await;
    }
    assert_has!(world.telegram.take(BEN, "get to meet").await, "Ana");

    // Forgetting.
    world.tool(DEE, "search_users", json!({ "query": "boats" })).await;
    for trace in ["QUINCE-TREE", "SEA-PLUM", "ana_at_sea", &ana] {
        assert!(world.app.holds(trace), "{trace}");
    }
    world.model.set_profile(json!({ "summary": "" }));
    world.settle().await;
    for user in [ANA, BEN] {
        world.telegram.unread(user);
    }
    forget(&world, ANA).await;
    for trace in ["QUINCE-TREE", "SEA-PLUM", "ana_at_sea", &ana] {
        assert!(!world.app.holds(trace), "{trace}");
    }
    assert_has!(world.ask(BEN, "/find boats").await, "No card matches");
    assert_has!(world.ask(ANA, "hello again").await, "by invitation");
    assert!(world.app.run(&["verify"]).await.ok);
}
