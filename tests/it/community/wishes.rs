use serde_json::json;

use super::someone;
use crate::support::*;

#[tokio::test]
async fn a_wish_is_met_once_and_its_words_stay_private() {
    let world = World::start(&[]).await;
    world.join(ANA, "Potter").await;
    assert_eq!(
        world.tool(ANA, "save_wish", json!({ "wish": "tell me when a designer joins" })).await["status"],
        "saved"
    );
    world.join(DEE, "Baker\nLooking for: a designer").await;
    world.assert_quiet(ANA).await;

    world.join(BEN, "Graphic designer").await;
    let news = world.telegram.next(ANA).await;
    assert_has!(news, "look out for", "Graphic designer");
    world.join(CAL, "Designer too").await;
    world.assert_quiet(ANA).await;
    world.assert_quiet(BEN).await;
    world.choose(ANA, &news, "Yes").await;
    assert_lacks!(world.telegram.next(BEN).await, "tell me when");
}

#[tokio::test]
async fn news_comes_at_most_once_an_hour_and_waits_out_a_pause() {
    let mut world = World::start(&[]).await;
    for wish in ["a baker", "a welder", "a drummer"] {
        assert_has!(world.ask(ANA, &format!("/wish {wish}")).await, "keep an eye out");
    }
    for (user, card) in [(BEN, "Baker"), (CAL, "Welder"), (DEE, "Drummer")] {
        world.join(user, card).await;
        world.settle().await;
    }
    assert_has!(world.telegram.next(ANA).await, "Baker", "/send");
    world.assert_quiet(ANA).await;
    world.ask(ANA, "/pause").await;
    world.ask(CAL, "/hide").await;
    world.pass(2).await;
    world.assert_quiet(ANA).await;
    world.ask(ANA, "/resume").await;
    assert_has!(world.telegram.next(ANA).await, "Drummer");

    // The welder went before she was told, so that wish still stands.
    world.pass(2).await;
    world.join(someone(0), "Welder").await;
    assert_has!(world.telegram.next(ANA).await, "Eli");
}

#[tokio::test]
async fn wishes_are_bounded_and_keep_to_blocks() {
    let world = World::start(&[]).await;
    assert_has!(world.ask(ANA, &format!("/wish {}", "x".repeat(201))).await, "200 characters");
    for number in 0..10 {
        world.ask(ANA, &format!("/wish baker{}", "s".repeat(number))).await;
    }
    assert_has!(world.ask(ANA, "/wish one more").await, "10 wishes");
    world.ask(BEN, "/block Ana").await;
    world.join(BEN, "Baker").await;
    world.assert_quiet(ANA).await;
}
