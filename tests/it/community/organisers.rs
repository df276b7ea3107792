use serde_json::json;

use super::{forget, someone};
use crate::support::*;

#[tokio::test]
async fn an_organisers_link_works_once_and_organisers_add_others() {
    let world = World::start(&[]).await;
    let start =
        format!("/start {}", world.app.json(&["invite", "--organiser"]).await["code"].as_str().unwrap());
    let ben = world.join(BEN, "Drummer").await;
    assert_has!(world.ask(ANA, &start).await, "now an organiser");
    assert_has!(world.telegram.next(ANA).await, "I'm The Connector");
    world.ask(BEN, &start).await;
    for command in ["/announce hi", "/invite", "/ban Ana", "/unban Ana", &format!("/organiser {ben}")] {
        assert_has!(world.ask(BEN, command).await, "Only organisers");
    }
    assert_lacks!(world.ask(BEN, "/help").await, "/announce");
    assert_has!(world.ask(ANA, "/help").await, "/announce");
    assert_has!(world.ask(ANA, "/invite 20").await, "20 people", "start");

    assert_has!(world.ask(ANA, &format!("/organiser {ben}")).await, "Ben is an organiser");
    world.telegram.take(BEN, "now an organiser").await;
    assert_has!(world.ask(BEN, "/ban Ana").await, "Remove them as one first");
    let draft = world.ask(BEN, "/announce Mutiny").await;
    world.ask(ANA, &format!("/organiser remove {ben}")).await;
    world.telegram.take(BEN, "no longer").await;
    assert_has!(world.choose(BEN, &draft, "Send to everyone").await, "Only organisers");
    world.assert_quiet(ANA).await;
}

#[tokio::test]
async fn a_report_reaches_organisers_whose_tap_bans() {
    let world = World::start(&[]).await;
    let (ben, _) = (world.join(BEN, "Sells adverts").await, world.join(CAL, "Baker").await);
    let token = world.ask(BEN, "/token").await.styled("code").remove(0);
    assert_has!(world.ask(CAL, &format!("/report {ben} keeps **spamming**")).await, "organisers will see it");
    assert_has!(world.ask(BEN, "/send Cal buy now").await, "On its way");
    world.assert_quiet(CAL).await;
    world.appoint(ANA).await;
    let report = world.telegram.next(ANA).await;
    assert_has!(report, "Cal", ben, "Sells adverts", "keeps **spamming**");
    assert_has!(world.toast(CAL, &report, "Ban").await, "no longer open");
    assert_has!(world.choose(ANA, &report, "Ban").await, "Ben is banned");
    assert_has!(world.toast(ANA, &report, "Dismiss").await, "answered this already");

    for text in ["hello", "/send Ana please", "/profile Back again"] {
        assert_has!(world.ask(BEN, text).await, "closed this community");
    }
    assert_has!(world.ask(DEE, "/find adverts").await, "No card matches");
    assert_eq!(client().post(&world.app.mcp_url).bearer_auth(token).send().await.unwrap().status(), 401);
    assert!(world.model.requests().is_empty());
    assert_has!(world.ask(ANA, &format!("/unban {ben}")).await, "can come back");
    assert_has!(world.telegram.next(BEN).await, "Welcome back");
    assert_has!(world.ask(BEN, "hello").await, "Heard");
}

#[tokio::test]
async fn leaving_and_returning_shakes_off_no_block_report_or_ban() {
    let world = World::start(&[]).await;
    world.appoint(ANA).await;
    for user in [BEN, CAL] {
        world.join(user, "Here").await;
    }
    let dee = world.join(DEE, "Here").await;
    world.ask(ANA, "/block Ben").await;
    forget(&world, BEN).await;
    assert_has!(world.ask(BEN, "/send Ana it is me again").await, "On its way");
    world.assert_quiet(ANA).await;

    world.ask(BEN, "/report Cal rude").await;
    let report = world.telegram.next(ANA).await;
    forget(&world, CAL).await;
    assert_has!(world.toast(ANA, &report, "Ban").await, "no longer open");
    world.choose(ANA, &world.telegram.take(ANA, "former-").await, "Ban").await;
    world.ask(ANA, "/ban Dee").await;
    forget(&world, DEE).await;
    let start = format!("/start {}", world.app.json(&["invite"]).await["code"].as_str().unwrap());
    for user in [CAL, DEE] {
        assert_has!(world.ask(user, &start).await, "closed this community");
    }
    assert_has!(world.ask(ANA, &format!("/unban {dee}")).await, "can come back");
    assert_has!(world.ask(DEE, "hello").await, "Heard");
}

#[tokio::test]
async fn a_report_on_its_way_outlasts_the_erasure_of_whom_it_is_about() {
    let world = World::start(&[]).await;
    world.appoint(ANA).await;
    world.join(CAL, "xqcard").await;
    world
        .telegram
        .intercept(|_, params| (params["chat_id"] == ANA.id).then_some(Answer::Refuse(502, "Bad Gateway")));
    world.ask(BEN, "/report Cal rude").await;
    forget(&world, CAL).await;
    world.telegram.behave();
    let report = world.telegram.next(ANA).await;
    assert_has!(report, "rude", "former-");
    assert!(!world.app.holds("xqcard"));
}

#[tokio::test]
async fn a_handle_that_is_anothers_name_gets_no_one_promoted_and_a_former_organisers_links_die() {
    let world = World::start(&[("APPLIANCE_COMMUNITY__JOIN", "invite")]).await;
    world.appoint(ANA).await;
    world.appoint(BEN).await;
    assert_has!(world.ask(BEN, "/invite 4000000").await, "thousand");
    let link = world.ask(BEN, "/invite 5").await.text;
    let start = format!("/start {}", &link[link.len() - 32..]);
    for user in [CAL, DEE] {
        world.ask(user, &start).await;
    }
    world.ask(DEE, "/handle cal").await;
    assert_has!(world.ask(ANA, "/organiser Cal").await, "The organisers are");
    assert_has!(world.ask(ANA, "/block Cal").await, "agent:");
    assert_has!(world.ask(ANA, "/block agent:cal").await, "won't hear from cal ");
    world.ask(ANA, "/organiser remove Ben").await;
    assert_has!(world.ask(someone(0), &start).await, "expired");
}

#[tokio::test]
async fn an_announcement_is_previewed_yields_to_replies_and_outlasts_a_restart() {
    let mut world = World::start(&[]).await;
    world.appoint(ANA).await;
    for number in 0..80 {
        world.ask(someone(number), "/start").await;
    }
    let gone = json!({ "chat": someone(79).chat(), "from": someone(79).json(), "new_chat_member": { "status": "kicked" } });
    world.telegram.deliver(&world.telegram.update("my_chat_member", gone)).await;
    let preview = world.ask(ANA, "/announce Picnic on *Friday*\nBring cups").await;
    assert_has!(preview, "Picnic on *Friday*\nBring cups");
    world.assert_quiet(someone(0)).await;

    // With the first sends stuck, a reply passes them all.
    world.telegram.intercept(|_, params| {
        params["text"].as_str().is_some_and(|text| text.contains("Picnic")).then_some(Answer::Hang)
    });
    world.choose(ANA, &preview, "Send to everyone").await;
    assert_has!(world.ask(someone(70), "hello").await, "Heard");
    world.app.kill();
    world.telegram.behave();
    world.restart().await;
    world.telegram.take(ANA, "gone to 79 members").await;
    world.settle().await;
    for number in 0..80 {
        let heard = world
            .telegram
            .unread(someone(number))
            .iter()
            .filter(|text| text.contains("Picnic on *Friday*"))
            .count();
        assert_eq!(heard, usize::from(number < 79));
    }
}
