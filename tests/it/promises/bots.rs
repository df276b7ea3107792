//! The operator changes to another bot, or has none for a while.

use super::confirm;
use crate::support::*;

const OTHER_TOKEN: &str = "5151:CANARY-other";

/// Restarts the server with `bot`, and returns the one that it had.
async fn change_to(world: &mut World, bot: Telegram) -> Telegram {
    world.settle().await;
    world.app.set(&[("TELEGRAM_BOT_TOKEN", bot.token), ("TELEGRAM_API_URL", &bot.url)]);
    let earlier = std::mem::replace(&mut world.telegram, bot);
    world.restart().await;
    earlier
}

#[tokio::test]
async fn a_new_bots_message_ids_mean_nothing_of_the_old_ones() {
    let mut world = World::start(&[]).await;
    world.ask(ANA, "/start").await;
    world.ask(BEN, "/send Ana hello").await;
    let relay = world.telegram.next(ANA).await;
    let old = change_to(&mut world, Telegram::start_as(OTHER_TOKEN).await).await;

    world.ask(BEN, "/start").await;
    let answer = world.ask(ANA, "hi").await;
    world.reply(ANA, &Sent { id: relay.id, ..answer }, "my private words").await;
    assert_has!(world.telegram.next(ANA).await, "Heard", "my private words");
    world.assert_quiet(BEN).await;

    change_to(&mut world, old).await;
    world.reply(ANA, &relay, "an answer for Ben").await;
    world.telegram.take(BEN, "an answer for Ben").await;
}

#[tokio::test]
async fn what_a_new_bot_cannot_deliver_is_counted_as_that_and_waits() {
    let mut world = World::start(&[]).await;
    world.appoint(ANA).await;
    for user in [ANA, BEN, CAL, DEE] {
        world.join(user, "Potter").await;
    }
    let old = change_to(&mut world, Telegram::start_as(OTHER_TOKEN).await).await;
    world.ask(DEE, "/help").await;
    confirm(&world, ANA, "/announce We have moved").await;
    assert_has!(world.telegram.take(ANA, "has gone to").await, "gone to 1 member.", "2 more will get it");
    world.ask(ANA, "/intro Ben").await;
    world.settle().await;

    world.telegram.say(BEN, "/start").await;
    world.telegram.take(BEN, "We have moved").await;
    let offer = world.telegram.take(BEN, "would like to meet you").await;
    world.telegram.tap(BEN, &offer, "Yes").await;
    world.telegram.take(ANA, "both said yes").await;

    change_to(&mut world, old).await;
    world.telegram.take(CAL, "We have moved").await;
    world.ask(ANA, "/send Cal back again").await;
    world.telegram.take(CAL, "back again").await;
    world.assert_quiet(BEN).await;
}

#[tokio::test]
async fn an_offer_that_never_arrived_is_dropped_in_the_end_and_can_be_made_again() {
    let mut world = World::start(&[]).await;
    for user in [ANA, BEN, CAL] {
        world.join(user, "Potter").await;
    }
    change_to(&mut world, Telegram::start_as(OTHER_TOKEN).await).await;
    world.ask(CAL, "/help").await;
    for name in ["Ben", "Cal"] {
        world.ask(ANA, &format!("/intro {name}")).await;
    }
    world.pass(6 * 24).await;
    world.settle().await;
    world.telegram.unread(ANA);
    assert_has!(world.ask(BEN, "/help").await, "/find");
    world.assert_quiet(BEN).await;
    assert_has!(world.ask(ANA, "/intro Cal").await, "not long ago");
    world.ask(ANA, "/intro Ben").await;
    world.telegram.take(BEN, "would like to meet you").await;
}

#[tokio::test]
async fn without_a_bot_the_web_carries_on_and_the_rest_waits_for_its_return() {
    let mut world = World::start(&[]).await;
    for number in 0..30 {
        world.ask(User { id: 100 + number, name: "Guest" }, "/start").await;
    }
    let (wen, yan) =
        (Visitor::operator_in_chat(&world.app, "Wen").await, Visitor::member(&world.app, "Yan").await);
    world.settle().await;
    world.app.set(&[("TELEGRAM_BOT_TOKEN", "")]);
    world.restart().await;

    let mut lines = wen.listen().await;
    wen.say("/announce Still here").await;
    wen.tap(&lines.take("Send this to every member").await, 0).await;
    yan.listen().await.take("Still here").await;
    lines.take("more will get it").await;

    world.app.set(&[("TELEGRAM_BOT_TOKEN", BOT_TOKEN)]);
    world.restart().await;
    world.telegram.take(User { id: 129, name: "Guest" }, "Still here").await;
}
