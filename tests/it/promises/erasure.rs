//! An erased member is nowhere: not in the files, on anyone's page, or in a later prompt.

use serde_json::json;

use super::{confirm, prompts};
use crate::support::*;

const ZED: User = User { id: 7_654_321_987, name: "Xqzed" };

on_both_engines!(a_turn_that_has_read_their_card_starts_again_without_it, whatever_they_did_nothing_is_left);

async fn a_turn_that_has_read_their_card_starts_again_without_it(engine: Engine) {
    let world = engine.start(&[]).await;
    world.join(ZED, "Potter xqcard").await;
    world.join(CAL, "Potter with a kiln").await;
    let gate = world.model.hold(|request| request.results().concat().contains("xqcard"));
    world.telegram.say(BEN, r#"!search_users {"query":"potter"}"#).await;
    world.model.asked(2).await;
    confirm_in_flight(&world).await;
    let before = world.model.requests().len();
    gate.open();

    let answer = world.telegram.take(BEN, "Results:").await;
    assert_has!(answer, "with a kiln");
    assert_lacks!(answer.text.to_lowercase(), "xq");
    world.ask(BEN, "thanks").await;
    world.settle().await;
    assert_lacks!(prompts(&world, before).to_lowercase(), "xq");
    assert!(!world.app.holds("xqcard") && !world.app.holds("xqzed"));
    assert_lacks!(world.harness.stored().to_lowercase(), "xq");
}

/// Erases Zed without waiting for the queue to be empty.
async fn confirm_in_flight(world: &World) {
    world.telegram.say(ZED, "/forget").await;
    let question = world.telegram.take(ZED, "Erase everything").await;
    world.telegram.tap(ZED, &question, question.buttons()[0]).await;
    world.telegram.take(ZED, "I've erased you").await;
}

#[tokio::test]
async fn a_later_answer_note_or_digest_that_names_them_goes_too_and_the_rest_stays() {
    let world = World::start(&[]).await;
    world.join(ZED, "Potter xqcard").await;
    world.tool(BEN, "search_users", json!({ "query": "potter" })).await;
    world.model.replies([Reply::Text("Xqzed throws pots, as I said.".into())]);
    world.ask(BEN, "tell me more").await;
    world.model.replies([Reply::Deltas(vec![model::call(
        0,
        "call_x",
        "save_insight",
        r#"{"insight":"Wants to meet Xqzed"}"#,
    )])]);
    world.ask(BEN, "remember that").await;
    world.tool(BEN, "save_insight", json!({ "insight": "Fears geese" })).await;
    // The note is copied into his transcript, and is all that tells the model of Zed in a new conversation.
    assert_has!(world.ask(BEN, "/memory").await, "Xqzed");
    world.tool(DEE, "search_users", json!({ "query": "potter" })).await;
    world.model.replies([
        Reply::Deltas(vec![model::call(0, "call_y", "save_insight", r#"{"insight":"Likes Xqzed"}"#)]),
        Reply::Error(400, json!({ "error": { "message": "no" } })),
    ]);
    world.ask(DEE, "note that").await;
    world.ask(DEE, "/new").await;
    world.tool(DEE, "get_my_profile", json!({})).await;
    world.model.replies([Reply::Text("You like Xqzed.".into())]);
    world.ask(DEE, "whom do I like?").await;
    // It is refused, since he has no card.
    world.ask(BEN, "/intro Xqzed").await;
    for turn in 0..26 {
        world
            .ask(
                CAL,
                &if turn == 0 {
                    r#"!search_users {"query":"potter"}"#.into()
                } else {
                    format!("FACT-{turn}")
                },
            )
            .await;
    }
    world.settle().await;
    confirm(&world, ZED, "/forget").await;
    world.settle().await;
    assert_clean("the database", world.app.rows_with("xq").join("\n"));
    assert!(!world.app.holds("xqzed") && !world.app.holds("xqcard"));
    world.ask(BEN, "hello").await;
    assert_has!(world.model.last_chat().body, "tell me more", "Fears geese");
    let notes = world
        .model
        .requests()
        .into_iter()
        .rfind(|request| request.asked().contains("earlier_notes"))
        .unwrap();
    assert_lacks!(notes.body.to_string().to_lowercase(), "xq");
}

#[tokio::test]
async fn a_part_of_their_card_that_telegram_still_has_cannot_be_quoted_to_the_model() {
    let world = World::start(&[]).await;
    world.join(ZED, "Potter xqcard").await;
    let found = world.ask(BEN, "/find potter").await;
    confirm(&world, ZED, "/forget").await;
    world.settle().await;
    let replied = json!({ "message_id": found.id, "date": 0, "chat": BEN.chat() });
    let reply = json!({ "text": "who?", "reply_to_message": replied, "quote": { "text": "xqcard" } });
    world.telegram.deliver(&world.telegram.message(BEN, reply)).await;
    assert_eq!(world.telegram.next(BEN).await.text, "Heard: who?");
}

#[tokio::test]
async fn what_others_wrote_to_a_group_that_they_were_in_stays() {
    let world = World::start(&[]).await;
    let (zed, wen) = (world.join(ZED, "Potter").await, Visitor::member(&world.app, "Wen").await);
    let mut page = wen.listen().await;
    wen.say("/profile Sailor").await;
    wen.say("/handle wen").await;
    world.settle().await;
    world.app.agent("scout").await.say(&format!("group:{zed},wen"), "Picnic at noon").await;
    page.take("Picnic at noon").await;
    confirm(&world, ZED, "/forget").await;
    page.until(|page| page.contains("Picnic at noon") && !page.contains("xqzed")).await;
}

/// Wording that has none of the built-in punctuation around a name or a handle.
const REWORDED: &str = r#"
card = "{{ name }} / {{ handle }} / {{ summary }}"
post_received = "{{ entry.from }} {{ entry.handle }} {{ group }} writes {{ entry.text }}"
relay_result = "{{ status }} {% if to %}{{ to.name }} {{ to.handle }}{% endif %}"
block_set = "blocked {{ person.handle }}"
intro_made = "met {{ person.name }} {{ person.handle }} {{ username }}"
announcement = "{{ name }} says {{ text }}"
"#;

/// Everything of Zed's has `xq` in it, and nothing of anyone else's has. The order is seeded.
async fn whatever_they_did_nothing_is_left(engine: Engine) {
    for seed in [1, 2] {
        let mut world = engine.prepare(&[("APPLIANCE_WORDING_DIR", "words"), SUMMARIZE_AT_ONCE]).await;
        world.app.write("words/en.toml", REWORDED);
        world.restart().await;
        world.telegram.describe(ZED, json!({ "username": "xq_username" }));
        world.appoint(ZED).await;
        world.appoint(DEE).await;
        let join = async |user, card| {
            let published = world.ask(user, &format!("/profile {card}")).await.text;
            published.split(" / ").nth(1).unwrap().to_owned()
        };
        let handle = join(ZED, "Potter xqcard\nInterests: xqinterest").await;
        let others = [join(ANA, "Drummer").await, join(BEN, "Weaver").await];
        let (ana, wen) = (Visitor::linked(&world, ANA).await, Visitor::member(&world.app, "Wen").await);
        let (scout, mut pages) = (world.app.agent("scout").await, [ana.listen().await, wen.listen().await]);
        wen.say("/profile Sailor").await;

        let mut steps = Vec::from_iter(0..16);
        fastrand::Rng::with_seed(seed).shuffle(&mut steps);
        for step in steps {
            act(&world, step, &handle, &others, &wen, &scout).await;
            world.settle().await;
            for user in [ZED, ANA, BEN, DEE] {
                world.telegram.unread(user);
            }
        }
        for page in &mut pages {
            page.until(|page| page.contains("xqnews")).await;
        }
        let marked = [
            "card",
            "interest",
            "chat",
            "note",
            "wish",
            "relay",
            "reason",
            "news",
            "answer",
            "proposal",
            "handle",
            "_username",
            "zed",
        ];
        assert_eq!(
            Vec::from_iter(marked.iter().filter(|word| !world.app.holds(&format!("xq{word}")))),
            [&""; 0]
        );

        // Others' turns are in flight, and a message from Zed is stuck on its way.
        let (gate, asked) =
            (world.model.hold(|request| !request.results().is_empty()), world.model.requests().len());
        world.telegram.intercept(|_, params| {
            (params["chat_id"] == BEN.id).then_some(Answer::Refuse(502, "Bad Gateway"))
        });
        world.ask(ZED, "/send Ben xqstuck").await;
        world.telegram.say(BEN, r#"!get_my_messages {}"#).await;
        wen.say(r#"!get_updates {}"#).await;
        world.model.asked(asked + 4).await;
        confirm_in_flight(&world).await;
        let (asked, sent) = (world.model.requests().len(), world.telegram.all_sent().len());
        gate.open();
        world.telegram.behave();
        world.settle().await;

        for user in [ANA, BEN, DEE] {
            world.telegram.say(user, "hello again").await;
            world.telegram.take(user, "Heard: hello again").await;
            world.telegram.say(user, "/export").await;
            assert_clean("an export", world.telegram.take(user, "everything I have").await.document());
        }
        for (page, visitor) in pages.iter_mut().zip([&ana, &wen]) {
            visitor.say("the last word").await;
            page.take("Heard: the last word").await;
            assert_clean("an open page", page.page());
        }
        world.settle().await;
        assert_clean("a later prompt", prompts(&world, asked));
        assert_clean("a later message", format!("{:?}", &world.telegram.all_sent()[sent..]));
        assert_clean("an agent's inbox", json!(scout.inbox().await));
        assert_clean("harnessd", world.harness.stored());
        assert_clean("the database", world.app.rows_with("xq").join("\n"));
        assert_eq!(
            Vec::from_iter(marked.iter().filter(|word| world.app.holds(&format!("xq{word}")))),
            [&""; 0],
            "seed {seed}"
        );
        assert!(!world.app.holds("xqstuck") && !world.app.holds(&ZED.id.to_string()));
        assert!(world.app.run(&["verify"]).await.ok);
    }
}

#[track_caller]
fn assert_clean(place: &str, text: impl ToString) {
    let mark = regex::Regex::new(
        "xq(zed|card|interest|chat|note|wish|relay|reason|news|answer|proposal|handle|stuck|_user)",
    )
    .unwrap();
    let lower = text.to_string().to_ascii_lowercase();
    if let Some(found) = mark.find(&lower) {
        panic!(
            "{place} has them: {}",
            &lower[lower.floor_char_boundary(found.start().saturating_sub(300))..found.end()]
        );
    }
}

/// One thing that Zed does, or that another does about Zed.
async fn act(world: &World, step: u32, handle: &str, others: &[String; 2], wen: &Visitor, scout: &Agent) {
    let say = async |user, text: &str| world.telegram.say(user, text).await;
    match step {
        0 => say(ZED, "xqchat").await,
        1 => {
            for command in ["/memory xqnote", "/wish xqwish", "/token", "/link", "/invite", "/rounds", "/export"] {
                say(ZED, command).await;
            }
        }
        2 => {
            say(ZED, "/send Wen xqrelay").await;
            say(ZED, "/send Ana xqrelay").await;
        }
        3 => {
            say(ZED, "/intro Ana").await;
            let offer = world.telegram.take(ANA, "would like to meet").await;
            world.choose(ANA, &offer, "Yes").await;
        }
        4 => say(ZED, "/intro Wen").await,
        5 => confirm(world, ZED, "/announce xqnews").await,
        6 => say(ZED, "/report Dee xqreason").await,
        7 => say(ZED, "/handle xqhandle").await,
        8 => _ = world.tool(ZED, "send_message_to_user", json!({ "recipient": "Ben", "message": "xqproposal" })).await,
        9 => {
            say(ANA, &format!("/block {handle}")).await;
            say(ANA, &format!("/unblock {handle}")).await;
        }
        10 => world.reply(BEN, &world.ask(BEN, "/find potter").await, "who is that?").await,
        11 => wen.say(r#"!search_users {"query":"potter"}"#).await,
        12 => say(BEN, &format!("/send {handle} hello")).await,
        13 => {
            say(DEE, &format!("/report {handle} spam")).await;
            say(DEE, "/organiser").await;
        }
        14 => _ = scout.send(json!({ "to": format!("group:{handle},{}", others[0]), "text": "Hello", "idempotencyKey": "k" })).await,
        _ => {
            let schema = json!({ "type": "object", "properties": { "dish": { "type": "string" } }, "required": ["dish"] });
            let collective = json!({ "op": "all_gather", "deadline": 600, "requestedSchema": schema });
            scout.send(json!({ "to": format!("group:{handle},{}", others[0]), "text": "Lunch?", "collective": collective })).await;
            for (user, dish) in [(ZED, "xqanswer"), (ANA, "soup")] {
                let question = world.telegram.take(user, "Lunch?").await;
                let quoted = json!({ "message_id": question.id, "date": 0, "chat": user.chat() });
                until("its receipt", || (world.app.count(&format!("SELECT count(*) FROM reply_targets WHERE receipt = '{}'", question.id)) == 1).then_some(())).await;
                world.telegram.deliver(&world.telegram.message(user, json!({ "text": dish, "reply_to_message": quoted }))).await;
            }
        }
    }
}
