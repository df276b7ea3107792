//! Getting replies to Telegram, when it behaves and when it does not.

use std::time::Duration;

use serde_json::json;

use crate::support::model::Gate;
use crate::support::*;

/// Answers the `nth` calls to `sendMessage`, counting from 1, with `answer`.
fn fail_sends(
    world: &World,
    nth: impl std::ops::RangeBounds<usize> + Send + 'static,
    answer: impl Fn() -> Answer + Send + 'static,
) {
    let mut count = 0;
    world.telegram.intercept(move |method, _| {
        count += usize::from(method == "sendMessage");
        (method == "sendMessage" && nth.contains(&count)).then(&answer)
    });
}

fn wait(seconds: u32) -> Answer {
    Answer::RefuseWith(429, "Too Many Requests", json!({ "retry_after": seconds }))
}

#[tokio::test]
async fn broken_markdown_and_tables_arrive_as_ordinary_messages_without_previews() {
    let world = World::start(&[]).await;
    let broken = "Ask @ana_k about Vec<T> & **async";
    world.model.replies([
        Reply::Text(broken.into()),
        Reply::Text("| who | what |\n|--|--|\n| Ben | [drums](https://example.org) |".into()),
    ]);
    assert_eq!(world.ask(ANA, "one").await.text, broken);
    let table = world.ask(ANA, "two").await;
    assert_eq!(table.text, "who | what\nBen | drums");
    assert_eq!(table.params["link_preview_options"], json!({ "is_disabled": true }));
}

#[tokio::test]
async fn a_long_reply_arrives_in_order_and_no_piece_twice_despite_a_429() {
    let world = World::start(&[]).await;
    let words: Vec<String> = (0..1500).map(|number| format!("w{number:04}")).collect();
    world.model.replies([Reply::Text(format!("**{}**", words.join(" ")))]);
    fail_sends(&world, 2..=2, || wait(1));
    world.telegram.say(ANA, "go on").await;
    world.settle().await;
    let pieces = world.telegram.all_sent();
    assert_eq!(pieces.len(), 3);
    assert_eq!(
        pieces.iter().flat_map(|piece| piece.styled("bold")).collect::<Vec<_>>().join(" "),
        words.join(" ")
    );
    let calls = world.telegram.calls("sendMessage");
    assert!(calls[2].at - calls[1].at >= Duration::from_secs(1));
}

#[tokio::test]
async fn refused_formatting_falls_back_to_plain_text_with_its_links() {
    let world = World::start(&[]).await;
    world.telegram.intercept(|_, params| {
        params.get("entities").map(|_| Answer::Refuse(400, "Bad Request: can't parse entities"))
    });
    world.model.replies([Reply::Text("**See** [the map](https://example.org/m).".into())]);
    assert_eq!(world.ask(ANA, "where?").await.text, "See the map (https://example.org/m).");
}

#[tokio::test]
async fn a_long_ban_on_one_chat_keeps_its_reply_and_touches_no_other() {
    let mut world = World::start(&[]).await;
    world.telegram.intercept(|method, params| {
        (method == "sendMessage" && params["chat_id"] == ANA.id).then(|| wait(7728))
    });
    world.telegram.say(ANA, "hi").await;
    world.settle().await;
    let to_ana = |world: &World| {
        world.telegram.calls("").iter().filter(|call| call.params["chat_id"] == ANA.id).count()
    };
    let before = to_ana(&world);

    let gate = world.model.hold(|_| true);
    world.telegram.say(ANA, "still there?").await;
    world.model.asked(2).await;
    world.telegram.say(BEN, "hi").await;
    until("Ben to see typing", || {
        world.telegram.calls("sendChatAction").into_iter().find(|call| call.params["chat_id"] == BEN.id)
    })
    .await;
    gate.open();
    assert_eq!(world.telegram.next(BEN).await.text, "Heard: hi");
    until("both replies to be queued", || {
        (world.app.count("SELECT count(*) FROM jobs WHERE kind = 'telegram.send'") == 2).then_some(())
    })
    .await;
    assert_eq!(to_ana(&world), before, "nothing, not even typing, is sent during the wait");

    world.app.kill();
    world.telegram.behave();
    world
        .app
        .database()
        .execute("UPDATE jobs SET run_at = run_at - 7728000 WHERE kind = 'telegram.send'", [])
        .unwrap();
    world.restart().await;
    world.settle().await;
    assert_eq!(world.telegram.unread(ANA), ["Heard: hi", "Heard: still there?"]);
}

#[tokio::test]
async fn a_send_of_unknown_outcome_is_tried_three_times_then_shown_to_the_operator() {
    let world = World::start(&[]).await;
    fail_sends(&world, .., || Answer::Vanish);
    world.telegram.say(ANA, "hi").await;
    world.settle().await;
    assert_eq!(world.telegram.unread(ANA), ["Heard: hi"; 3]);
    let failed = world.app.json(&["jobs"]).await;
    assert_has!(failed[0]["error"], "outcome unknown");
    assert_lacks!(failed, "Heard");

    world.telegram.behave();
    assert!(world.app.run(&["jobs", "retry", &failed[0]["id"].to_string()]).await.ok);
    assert_eq!(world.telegram.next(ANA).await.text, "Heard: hi");
}

#[tokio::test]
async fn an_outage_does_not_use_up_the_repeats() {
    let world = World::start(&[]).await;
    let mut calls = 0;
    world.telegram.called("setMyCommands", 1).await;
    world.telegram.intercept(move |method, _| {
        calls += usize::from(method != "sendChatAction");
        (calls <= 3).then_some(Answer::Html(504))
    });
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
    assert_eq!(world.telegram.calls("sendMessage").len(), 2);
}

#[tokio::test]
async fn an_unreachable_telegram_keeps_the_reply_and_leaks_no_token() {
    let (_socket, nowhere) = closed_port();
    let mut world = World::start(&[("TELEGRAM_API_URL", &nowhere)]).await;
    world.telegram.say(ANA, "hi").await;
    world.app.logged("will try again: Telegram is unreachable").await;
    world.app.logged("cannot take updates").await;
    assert_eq!(
        world.app.count(
            "SELECT count(*) FROM jobs WHERE error LIKE '%unreachable%' AND error NOT LIKE '%CANARY%'"
        ),
        1
    );

    let url = world.telegram.url.clone();
    world.app.set(&[("TELEGRAM_API_URL", &url)]);
    fail_sends(&world, 1..=1, || Answer::Html(502));
    world.restart().await;
    assert_eq!(world.telegram.next(ANA).await.text, "Heard: hi");
}

#[tokio::test]
async fn a_message_to_someone_who_blocked_the_bot_waits_for_their_return() {
    let world = World::start(&[]).await;
    world.ask(BEN, "/start").await;
    world.telegram.intercept(|_, params| {
        (params["chat_id"] == BEN.id).then_some(Answer::Refuse(403, "Forbidden: bot was blocked by the user"))
    });
    world.ask(ANA, "/send ben first").await;
    world.settle().await;
    let calls = world.telegram.calls("sendMessage").len();
    assert_has!(world.ask(ANA, "/send ben second").await, "wait in their inbox");
    world.settle().await;
    assert_eq!(world.telegram.calls("sendMessage").len(), calls + 1);
    assert_eq!(world.app.count("SELECT count(*) FROM inbox WHERE delivered_at IS NULL"), 2);

    world.telegram.behave();
    let unblocked =
        json!({ "chat": BEN.chat(), "from": BEN.json(), "new_chat_member": { "status": "member" } });
    world.telegram.deliver(&world.telegram.update("my_chat_member", unblocked)).await;
    world.telegram.say(BEN, "/inbox").await;
    world.settle().await;
    let pushed: Vec<String> =
        world.telegram.unread(BEN).into_iter().filter(|text| text.contains("sent you a message")).collect();
    assert_eq!(pushed.len(), 2);
    assert_has!(pushed[0], "first");
    assert_has!(pushed[1], "second");
    assert_eq!(world.app.count("SELECT count(*) FROM inbox WHERE delivered_at IS NULL"), 0);
}

#[tokio::test]
async fn a_message_that_never_arrived_is_new_until_it_does() {
    let world = World::start(&[]).await;
    world.ask(BEN, "/start").await;
    world.telegram.intercept(|_, params| {
        let is_post = params["chat_id"] == BEN.id
            && params["text"].as_str().is_some_and(|text| text.starts_with("Ana"));
        is_post.then_some(Answer::Refuse(400, "Bad Request: something new"))
    });
    world.ask(ANA, "/send ben lost?").await;
    world.settle().await;
    assert_eq!(world.tool(BEN, "get_my_messages", json!({})).await["new"][0]["text"], "lost?");
    world.settle().await;
    world.telegram.behave();
    world.telegram.say(BEN, "/help").await;
    assert_eq!(world.telegram.take(BEN, "lost?").await.styled("blockquote"), ["lost?"]);
    world.settle().await;
    assert_eq!(world.tool(BEN, "get_my_messages", json!({})).await["new"], json!([]));
}

#[tokio::test]
async fn one_sender_cannot_pile_up_messages_for_another() {
    let world = World::start(&[]).await;
    world.ask(BEN, "/start").await;
    world.telegram.intercept(|_, params| (params["chat_id"] == BEN.id).then(|| wait(3600)));
    for _ in 0..20 {
        assert_has!(world.ask(ANA, "/send ben again").await, "On its way");
    }
    assert_has!(world.ask(ANA, "/send ben again").await, "Not sent");
    assert_has!(world.ask(CAL, "/send ben hello").await, "On its way");
}

#[tokio::test]
async fn a_deleted_topic_and_a_moved_group_still_get_their_message() {
    let world = World::start(&[]).await;
    world.telegram.intercept(|_, params| match params["chat_id"].as_i64() {
        Some(-5) => Some(Answer::RefuseWith(
            400,
            "Bad Request: group chat was upgraded to a supergroup chat",
            json!({ "migrate_to_chat_id": -1005 }),
        )),
        _ => params
            .get("message_thread_id")
            .map(|_| Answer::Refuse(400, "Bad Request: message thread not found")),
    });
    world
        .telegram
        .deliver(
            &world
                .telegram
                .message(ANA, json!({ "text": "hi", "message_thread_id": 9, "is_topic_message": true })),
        )
        .await;
    assert_eq!(world.telegram.next(ANA).await.text, "Heard: hi");
    world
        .telegram
        .deliver(
            &world.telegram.message(ANA, json!({ "text": "/help", "chat": { "id": -5, "type": "group" } })),
        )
        .await;
    assert_has!(world.telegram.next(User { id: -1005, name: "Group" }).await, "public cards only");
}

#[tokio::test]
async fn a_slow_reply_shows_typing_then_a_draft_without_its_reasoning() {
    let world = World::start(&[]).await;
    let gate = Gate::default();
    world.model.replies([Reply::Halting("<think>hmm</think>Let me **see**. It", gate.clone(), " is.")]);
    world.telegram.say(ANA, "well?").await;
    let typing = world.telegram.called("sendChatAction", 1).await;
    let draft = world.telegram.called("sendMessageDraft", 1).await;
    assert_eq!(draft.params["text"], "Let me see.");
    assert!(draft.at - typing.at >= Duration::from_secs(1));
    gate.open();
    assert_eq!(world.telegram.next(ANA).await.text, "Let me see. It is.");
    world.settle().await;
    assert_eq!(world.telegram.calls("").pop().unwrap().method, "sendMessage");
}

#[tokio::test]
async fn typing_in_many_chats_takes_few_connections() {
    let world = World::start(&[]).await;
    world.telegram.intercept(|method, _| (method == "sendChatAction").then_some(Answer::Hang));
    let _gate = world.model.hold(|_| true);
    for id in 1..=40 {
        world.telegram.say(User { id, name: "Eli" }, "well?").await;
    }
    let (first, past_the_limit) =
        (world.telegram.called("sendChatAction", 1).await, world.telegram.called("sendChatAction", 33).await);
    assert!(past_the_limit.at - first.at >= Duration::from_secs(2), "it must wait for one to time out");
}

#[tokio::test]
async fn a_429_on_a_draft_delays_the_reply_but_does_not_cut_it() {
    let world = World::start(&[]).await;
    world.telegram.intercept(|method, _| (method == "sendMessageDraft").then(|| wait(2)));
    let gate = Gate::default();
    world.model.replies([Reply::Halting("First half.", gate.clone(), " And second.")]);
    world.telegram.say(ANA, "well?").await;
    let draft = world.telegram.called("sendMessageDraft", 1).await;
    gate.open();
    assert_eq!(world.telegram.next(ANA).await.text, "First half. And second.");
    assert!(world.telegram.calls("sendMessage")[0].at - draft.at >= Duration::from_secs(2));
}

#[tokio::test]
async fn sends_are_paced_in_each_chat_and_overall() {
    let world = World::start(&[("APPLIANCE_TELEGRAM__PACE", "true")]).await;
    let began = std::time::Instant::now();
    for id in 100..155 {
        world.telegram.say(User { id, name: "Guest" }, "/help").await;
    }
    assert!(
        world.telegram.called("sendMessage", 55).await.at - began >= Duration::from_secs(2),
        "25 a second after the first 5"
    );

    let began = std::time::Instant::now();
    for _ in 0..5 {
        world.telegram.say(ANA, "/help").await;
    }
    assert!(
        world.telegram.called("sendMessage", 60).await.at - began >= Duration::from_secs(2),
        "1 a second after the first 3"
    );
}

#[tokio::test]
async fn a_gateway_error_may_have_delivered_so_its_repeats_are_bounded_too() {
    let mut world = World::start(&[]).await;
    fail_sends(&world, .., || Answer::Html(502));
    world.telegram.say(ANA, "hi").await;
    world.app.logged("will try again: outcome unknown").await;
    world.app.kill();
    // Skip the minutes of backoff between the second send and the last.
    world
        .app
        .database()
        .execute("UPDATE jobs SET payload = json_set(payload, '$.doubt', 8) WHERE kind = 'telegram.send'", [])
        .unwrap();
    world.restart().await;
    world.app.logged("gave up: outcome unknown").await;
}

#[tokio::test]
async fn no_part_of_a_plain_fallback_is_sent_twice() {
    let world = World::start(&[]).await;
    let mut plain = 0;
    world.telegram.intercept(move |method, params| {
        if params.get("entities").is_some() {
            return Some(Answer::Refuse(400, "Bad Request: can't parse entities"));
        }
        plain += usize::from(method == "sendMessage");
        (method == "sendMessage" && plain == 2).then(|| wait(1))
    });
    let words: Vec<String> = (0..600).map(|number| format!("w{number:04}")).collect();
    world.model.replies([Reply::Text(format!("**{}**", words.join(" ")))]);
    world.telegram.say(ANA, "go on").await;
    world.settle().await;
    assert_eq!(world.telegram.unread(ANA).join(" "), words.join(" "));
}

#[tokio::test]
async fn however_many_messages_waited_all_arrive_on_return() {
    let world = World::start(&[]).await;
    let membership = |status: &str| {
        world
            .telegram
            .update("my_chat_member", json!({ "chat": BEN.chat(), "new_chat_member": { "status": status } }))
    };
    world.ask(BEN, "/start").await;
    world.telegram.deliver(&membership("kicked")).await;
    for number in 0..60 {
        assert_has!(
            world.ask(User { id: 100 + number % 4, name: "Guest" }, &format!("/send ben m{number}.")).await,
            "wait in their inbox"
        );
    }
    world.telegram.deliver(&membership("member")).await;
    world.settle().await;
    let arrived = world.telegram.unread(BEN);
    assert_eq!(arrived.len(), 60);
    assert_has!(arrived[59], "m59.");
}
