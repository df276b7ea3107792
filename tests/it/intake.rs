//! Taking updates, by webhook and by polling.

use serde_json::{Value, json};

use crate::support::*;

const POLLING: (&str, &str) = ("TELEGRAM_WEBHOOK_SECRET", "");

#[tokio::test]
async fn a_wrong_secret_gets_401_and_has_no_effect() {
    let world = World::start(&[]).await;
    let update = world.telegram.message(ANA, json!({ "text": "hi" })).to_string();
    for secret in ["", "wrong", &SECRET[..SECRET.len() - 1], &format!("{SECRET}x")] {
        assert_eq!(world.telegram.post(secret, update.clone()).await, 401);
    }
    assert_eq!(world.app.count("SELECT count(*) FROM members"), 0);
    world.app.logged("does not match telegram.webhook_secret").await;
    assert_eq!(world.app.log().matches("refused a webhook request").count(), 1);
    assert_eq!(world.health().await.1["parts"]["telegram"], "untried");
}

#[tokio::test]
async fn a_repeated_update_is_one_turn_even_across_a_restart() {
    let mut world = World::start(&[]).await;
    let gate = world.model.hold(|_| true);
    let update = world.telegram.message(ANA, json!({ "text": "hi" }));
    for _ in 0..3 {
        world.telegram.deliver(&update).await;
    }
    gate.open();
    world.settle().await;
    world.restart().await;
    world.telegram.deliver(&update).await;
    world.settle().await;
    assert_eq!(world.telegram.unread(ANA), ["Heard: hi"]);
}

#[tokio::test]
async fn ids_in_any_order_are_each_new_once_and_end_up_as_one_row() {
    let folder = tempfile::tempdir().unwrap();
    let check = |tx: &appliance::store::Tx<'_>| {
        for (seed, first) in [(1, i64::MIN), (2, -100), (3, i64::MAX - 199)] {
            let mut ids = Vec::from_iter((0..600).map(|at| first + at % 200));
            fastrand::Rng::with_seed(seed).shuffle(&mut ids);
            for (at, id) in ids.iter().enumerate() {
                assert_eq!(
                    appliance::channels::telegram::seen::note(tx, "bot", *id)?,
                    !ids[..at].contains(id),
                    "{id}"
                );
            }
            assert_eq!(tx.value("SELECT count(*) FROM telegram_seen", [])?, Some(seed as i64));
        }
        appliance::channels::telegram::seen::note(tx, "another bot", 0)
    };
    assert!(appliance::store::Store::open(folder.path()).unwrap().write(check).await.unwrap());
}

#[tokio::test]
async fn malformed_and_oversized_updates_are_refused_and_strange_ones_skipped() {
    let world = World::start(&[]).await;
    for body in ["", "{", "[]", "null", r#"{"message":{}}"#, r#"{"update_id":"7"}"#] {
        assert_eq!(world.telegram.post(SECRET, body).await, 400, "{body}");
    }
    assert_eq!(world.telegram.post(SECRET, vec![b' '; (1 << 20) + 1]).await, 413);

    let deep = format!(r#"{{"update_id":1,"message":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
    assert_eq!(world.telegram.post(SECRET, deep).await, 200);
    let strange = [
        ("message", json!(7)),
        ("message", json!({ "chat": ANA.chat(), "text": "no sender" })),
        ("message", json!({ "chat": ANA.chat(), "from": ANA.json(), "pinned_message": {} })),
        ("callback_query", json!({ "from": "me" })),
        ("my_chat_member", json!({})),
        ("edited_message", json!({ "chat": ANA.chat(), "from": ANA.json(), "text": "edited" })),
        ("hologram", json!({ "of": "the future" })),
    ];
    for (kind, content) in strange {
        world.telegram.deliver(&world.telegram.update(kind, content)).await;
    }
    assert_has!(world.ask(ANA, &"x".repeat(40_000)).await, "shorter parts");
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
    assert_eq!(world.model.requests().len(), 1);
}

#[tokio::test]
async fn the_webhook_is_registered_with_a_secret_that_lasts() {
    let mut world = World::start(&[POLLING, ("APPLIANCE_PUBLIC_URL", "https://bot.example.org/base/")]).await;
    let first = world.telegram.called("setWebhook", 1).await.params;
    assert_eq!(first["url"], "https://bot.example.org/base/webhook/telegram");
    assert_eq!(first["allowed_updates"], json!(["message", "callback_query", "my_chat_member"]));
    assert!(first.get("drop_pending_updates").is_none());

    world.restart().await;
    assert_eq!(world.telegram.called("setWebhook", 2).await.params, first);
    world.telegram.set_webhook(Some(format!("{}/webhook/telegram", world.app.url)));
    let secret = first["secret_token"].as_str().unwrap();
    assert_eq!(
        world.telegram.post(secret, world.telegram.message(ANA, json!({ "text": "hi" })).to_string()).await,
        200
    );
    assert_eq!(world.telegram.next(ANA).await.text, "Heard: hi");
    assert!(world.telegram.calls("getUpdates").is_empty());
    assert_lacks!(world.app.log(), secret);
}

#[tokio::test]
async fn polling_removes_an_old_webhook_and_follows_ids_that_restart_lower() {
    let mut world = World::prepare(&[POLLING]).await;
    world.telegram.set_webhook(Some("https://old.example.org".into()));
    world.restart().await;
    world.telegram.called("getUpdates", 2).await;
    assert_eq!(world.ask(ANA, "one").await.text, "Heard: one");
    until("the update to be confirmed", || (world.telegram.unconfirmed() == 0).then_some(())).await;

    let mut update = world.telegram.message(ANA, json!({ "text": "two" }));
    update["update_id"] = 3.into();
    world.telegram.deliver(&update).await;
    assert_eq!(world.telegram.next(ANA).await.text, "Heard: two");
    until("the update to be confirmed", || (world.telegram.unconfirmed() == 0).then_some(())).await;

    world.telegram.set_webhook(Some(format!("{}/webhook/telegram", world.app.url)));
    assert_eq!(world.telegram.post("", update.to_string()).await, 404);
}

#[tokio::test]
async fn a_backlog_is_answered_in_order() {
    let mut world = World::prepare(&[POLLING]).await;
    let texts: Vec<String> = (0..250).map(|number| format!("m{number}")).collect();
    for text in &texts {
        world.telegram.say(ANA, text).await;
    }
    world.restart().await;
    until("the last answer", || {
        world.telegram.all_sent().iter().any(|sent| sent.text.ends_with("m249")).then_some(())
    })
    .await;
    let heard = world.telegram.unread(ANA).join(" ").replace("Heard:", "");
    assert_eq!(heard.split_whitespace().collect::<Vec<_>>(), texts);
}

#[tokio::test]
async fn a_tap_on_an_old_message_and_an_unknown_kind_do_not_block_their_batch() {
    let mut world = World::prepare(&[POLLING]).await;
    let stub = json!({ "chat": ANA.chat(), "message_id": 1, "date": 0 });
    for (kind, content) in [
        ("callback_query", json!({ "id": "9", "from": ANA.json(), "message": stub, "data": "old" })),
        ("hologram", json!({})),
    ] {
        world.telegram.deliver(&world.telegram.update(kind, content)).await;
    }
    world.telegram.say(ANA, "hi").await;
    world.restart().await;
    assert_eq!(world.telegram.next(ANA).await.text, "Heard: hi");
    assert_eq!(world.telegram.called("answerCallbackQuery", 1).await.params["callback_query_id"], "9");
}

#[tokio::test]
async fn a_poll_that_hangs_is_restarted_and_health_tracks_polling_alone() {
    let world = World::start(&[POLLING, ("APPLIANCE_TELEGRAM__TIMEOUT_SECONDS", "1")]).await;
    world.ask(ANA, "/help").await;
    world.telegram.intercept(|method, _| (method == "getUpdates").then_some(Answer::Hang));
    world.until_part_is("telegram", "down").await;
    let (code, health) = world.health().await;
    assert_eq!(
        (code, &health["status"], &health["parts"]["telegram_sending"]),
        (200, &json!("degraded"), &json!("ok"))
    );

    world.telegram.behave();
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
    world.until_part_is("telegram", "ok").await;
}

#[tokio::test]
async fn a_wrong_token_and_a_rival_poller_are_explained() {
    let wrong = World::start(&[POLLING, ("TELEGRAM_BOT_TOKEN", "1:CANARY-wrong")]).await;
    wrong.app.logged("check telegram.token").await;

    let mut rival = World::prepare(&[POLLING]).await;
    rival.telegram.intercept(|method, _| {
        (method == "getUpdates")
            .then_some(Answer::Refuse(409, "Conflict: terminated by other getUpdates request"))
    });
    rival.restart().await;
    rival.app.logged("another program is using this bot token").await;
}

#[tokio::test]
async fn formatted_text_captions_replies_and_forwards_reach_the_model_as_text() {
    let world = World::start(&[]).await;
    let paragraph = |text: Value| json!({ "type": "paragraph", "text": text });
    let list = json!({ "type": "list", "items": [{ "blocks": [paragraph("tea".into())] }, { "blocks": [paragraph("jam".into())] }] });
    let table = json!({ "type": "table", "cells": [[{ "text": "a" }, { "text": "b" }]] });
    let cases = [
        (
            json!({ "rich_message": { "blocks": [paragraph(json!(["I do ", { "type": "bold", "text": "Rust" }]))] } }),
            "I do Rust",
        ),
        (json!({ "rich_message": { "blocks": [list, table] } }), "tea\njam\na | b"),
        (json!({ "photo": [], "caption": "my boat" }), "cannot open; say so if it matters]\nmy boat"),
        (
            json!({ "text": "yes", "reply_to_message": { "message_id": 1, "from": ANA.json(), "text": "Lunch?" } }),
            "[In reply to \"Lunch?\"]\nyes",
        ),
        (json!({ "text": "I am a pilot", "forward_origin": {} }), "someone else's words]\nI am a pilot"),
        (json!({ "text": "/etc/hosts is a file" }), "/etc/hosts is a file"),
    ];
    for (fields, expected) in cases {
        world.telegram.deliver(&world.telegram.message(ANA, fields)).await;
        world.telegram.next(ANA).await;
        assert!(world.model.last_chat().asked().ends_with(expected), "{}", world.model.last_chat().asked());
    }
}

#[tokio::test]
async fn what_it_cannot_read_gets_one_honest_answer() {
    let world = World::start(&[]).await;
    let album = json!({ "photo": [], "media_group_id": "77" });
    for fields in [
        json!({ "voice": {} }),
        json!({ "sticker": {} }),
        json!({ "story": { "id": 1 } }),
        album.clone(),
        album.clone(),
        album,
    ] {
        world.telegram.deliver(&world.telegram.message(ANA, fields)).await;
    }
    world.settle().await;
    let answers = world.telegram.unread(ANA);
    assert_eq!(answers.len(), 4);
    assert!(answers.iter().all(|answer| answer.contains("only read text")));
    assert!(world.model.requests().is_empty());
}

#[tokio::test]
async fn a_long_paste_in_two_parts_is_one_turn() {
    let world = World::start(&[]).await;
    world.telegram.say(ANA, &"c".repeat(4096)).await;
    tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
    world.telegram.say(ANA, &"v".repeat(300)).await;
    world.settle().await;
    let chats = world.model.chats();
    assert_eq!((chats.len(), chats[0].asked().len()), (1, 4096 + 2 + 300));
}

#[tokio::test]
async fn in_a_group_it_answers_only_when_addressed_and_never_from_memory() {
    let world = World::start(&[]).await;
    world.ask(ANA, "my secret is PLUM-7").await;
    world.until_part_is("telegram", "ok").await;
    let group = User { id: -1001, name: "Group" };
    let in_group = async |mut fields: Value| {
        fields["chat"] = json!({ "id": group.id, "type": "supergroup" });
        world.telegram.deliver(&world.telegram.message(ANA, fields)).await;
        world.settle().await;
        world.telegram.unread(group)
    };
    for text in ["just chatting", "/help@other_bot", "/roll", "@connector_bot_fan hi"] {
        assert!(in_group(json!({ "text": text })).await.is_empty(), "{text}");
    }
    let to_bot = json!({ "from": { "id": 4242, "is_bot": true } });
    for fields in [
        json!({ "text": "/profile@connector_bot" }),
        json!({ "text": "/inbox" }),
        json!({ "text": "@connector_bot my secret?" }),
        json!({ "text": "and?", "reply_to_message": to_bot }),
    ] {
        assert_eq!(in_group(fields).await.len(), 1);
    }
    in_group(json!({ "text": "/help", "message_thread_id": 5 })).await;
    assert!(world.telegram.all_sent().pop().unwrap().params.get("message_thread_id").is_none());
    in_group(json!({ "text": "/help", "message_thread_id": 5, "is_topic_message": true })).await;
    assert_eq!(world.telegram.all_sent().pop().unwrap().params["message_thread_id"], 5);
    assert_eq!(world.model.chats().len(), 1);
}
