use serde_json::json;

use super::{forget, someone};
use crate::support::*;

#[tokio::test]
async fn a_member_sees_and_edits_what_is_remembered() {
    let world = World::start(&[SUMMARIZE_AT_ONCE]).await;
    assert_has!(world.ask(ANA, "/memory").await, "no notes");
    world.tool(ANA, "save_insight", json!({ "insight": "Fears *geese*" })).await;
    let offer = world.telegram.take(ANA, "Shall I publish").await;
    world.ask(ANA, "/memory Prefers mornings").await;
    world.ask(ANA, "/wish a welder").await;
    let memory = world.ask(ANA, "/memory").await;
    assert_has!(memory, "Builds boats", "Fears *geese*", "Prefers mornings", "a welder");
    let links: Vec<&str> = memory.text.split_whitespace().filter(|word| word.starts_with("/drop_")).collect();
    assert_eq!(links.len(), 4);
    for link in [links[0], links[1], links[3]] {
        assert_has!(world.ask(BEN, link).await, "gone already");
        assert_has!(world.ask(ANA, link).await, "Dropped");
    }
    assert_lacks!(world.ask(ANA, "/memory").await, "boats", "geese", "welder");
    assert_has!(world.toast(ANA, &offer, "Publish").await, "no longer open");

    world.choose(ANA, &world.ask(ANA, "/memory clear").await, "Yes, erase it").await;
    world.ask(ANA, "hello").await;
    assert_lacks!(world.model.last_chat().body, "geese", "mornings");
    world.ask(ANA, "again").await;
    assert_has!(world.model.last_chat().body, "Heard: hello");
}

#[tokio::test]
async fn a_chosen_handle_is_never_anyone_elses_and_takes_no_namesakes_messages() {
    let world = World::start(&[]).await;
    let old = world.join(ANA, "Potter").await;
    world.ask(BEN, "/start").await;
    assert_has!(world.ask(ANA, "/handle @Ana-The-Potter").await, "You are now ana-the-potter");
    for (wanted, answer) in
        [(old.as_str(), "taken"), ("ana-the-potter", "taken"), ("no spaces", "3 to 32"), ("`x`", "3 to 32")]
    {
        assert_has!(world.ask(BEN, &format!("/handle {wanted}")).await, answer);
    }
    assert_has!(world.ask(BEN, "/send ana-the-potter hi").await, "On its way to Ana");
    world.ask(CAL, "/handle ben").await;
    assert_has!(world.ask(DEE, "/send ben a secret").await, "several members", "agent:ben");
    assert_has!(world.ask(DEE, "/send agent:ben hi").await, "On its way to Cal");
    for number in 0..5 {
        world.ask(DEE, &format!("/handle dee-v{number}")).await;
    }
    assert_has!(world.ask(DEE, "/handle dee-v9").await, "as many handles");
    assert_has!(world.ask(DEE, "/handle dee-v0").await, "You are now dee-v0");

    forget(&world, ANA).await;
    assert_has!(world.ask(BEN, "/handle ana-the-potter").await, "taken");
    assert_has!(world.app.error(&["agent", "add", &old]).await, "taken");
}

#[tokio::test]
async fn a_typed_cards_labelled_lines_fill_its_fields_and_nothing_is_cut() {
    let world = World::start(&[]).await;
    let long = "x".repeat(41);
    for (typed, stored) in [
        (
            "Potter\nINTERESTS: clay; glaze\r\nlooking for:  a kiln".to_owned(),
            json!(["Potter", ["clay", "glaze"], "a kiln"]),
        ),
        (format!("Interests: {long}\nNote: hi"), json!([format!("Interests: {long}\nNote: hi"), [], ""])),
    ] {
        world.join(ANA, &typed).await;
        let card = &world.ask(ANA, "/export").await.document()["card"][0];
        assert_eq!(json!([card["summary"], card["interests"], card["looking_for"]]), stored);
    }
}

#[tokio::test]
async fn an_export_has_all_of_a_members_data_and_no_one_elses() {
    let world = World::start(&[SUMMARIZE_AT_ONCE]).await;
    world.join(ANA, "Potter").await;
    world.join(BEN, "Drummer").await;
    world.ask(BEN, "PLUM-7 is my secret").await;
    world.tool(ANA, "save_insight", json!({ "insight": "Fears geese" })).await;
    for (user, text) in [
        (ANA, "/wish a welder"),
        (ANA, "/send Ben there"),
        (BEN, "/send Ana back"),
        (BEN, "/send Cal aside"),
        (BEN, "/report Ana MEAN-WORDS"),
        (ANA, "/block Ben"),
    ] {
        world.telegram.say(user, text).await;
        world.settle().await;
    }
    world.telegram.say(ANA, "/export").await;
    let file = world.telegram.take(ANA, "everything I have").await.document();
    assert_has!(file, ANA.id, "Potter", "Builds boats", "Fears geese", "a welder", "save_insight");
    assert_lacks!(file, BEN.id, "PLUM-7", "aside", "MEAN-WORDS");
    assert_eq!(
        Vec::from_iter(
            file["messages"].as_array().unwrap().iter().map(|message| &message["content"][0]["text"])
        ),
        ["there", "back"]
    );
    assert_eq!(file["messages"][0]["to"][0], file["blocked"][0]["handle"]);
}

#[tokio::test]
async fn a_long_history_comes_as_several_files() {
    let world = World::start(&[]).await;
    world.ask(ANA, "/start").await;
    world.ask(BEN, &format!("/send Ana {}", "x".repeat(4000))).await;
    world.settle().await;
    let copies = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2999)
                  INSERT INTO posts SELECT id + i, conversation_id, i, uid, author_id, NULL, created_at, content_hash, record_hash,
                      author_signature, appliance_signature, salt, content FROM n, posts";
    world.app.database().execute(copies, []).unwrap();
    world.telegram.say(BEN, "/export").await;
    let files = [world.telegram.next(BEN).await.document(), world.telegram.next(BEN).await.document()];
    assert_eq!(files.iter().map(|file| file["messages"].as_array().unwrap().len()).sum::<usize>(), 3000);
    world.assert_quiet(BEN).await;
}

on_both_engines!(forgetting_leaves_no_trace_even_of_work_under_way, retention_ages_out_old_conversations);

async fn forgetting_leaves_no_trace_even_of_work_under_way(engine: Engine) {
    let world = engine.start(&[]).await;
    let zed = User { id: 7_654_321_987, name: "Zephyrine" };
    world.telegram.describe(zed, json!({ "username": "xq_username" }));
    // Among many others' rows, so that hers are moved between pages.
    for round in 0..12 {
        world.telegram.say(zed, &format!("xqchat {round} {}", "and so on ".repeat(round * 9))).await;
        world.telegram.say(zed, &format!("/memory xqnote {round}")).await;
        for number in 0..4 {
            world.ask(someone(number), &"filler ".repeat(20 + 17 * number)).await;
        }
        if round == 5 {
            world.telegram.say(zed, "/new").await;
        }
    }
    world.settle().await;
    world.telegram.unread(zed);
    world.join(BEN, "Drummer").await;
    let handle = world.join(zed, "xqcard\nInterests: xqinterest").await;
    for command in ["/wish xqwish", "/send Ben xqrelay", "/intro Ben", "/report Eli xqreason", "/token"] {
        world.ask(zed, command).await;
    }
    world.tool(zed, "send_message_to_user", json!({ "recipient": "Ben", "message": "xqproposal" })).await;
    world.tool(BEN, "get_my_messages", json!({})).await;
    world.tool(CAL, "search_users", json!({ "query": "drummer" })).await;
    world.tool(DEE, "get_updates", json!({})).await;
    world.settle().await;

    // A relay and a search result that are stuck on their way, and a turn that the model holds.
    world
        .telegram
        .intercept(|_, params| (params["chat_id"] == BEN.id).then_some(Answer::Refuse(502, "Bad Gateway")));
    world.telegram.say(zed, "/send Ben xqstuck").await;
    world.telegram.say(BEN, "/find xqcard").await;
    let (gate, asked) =
        (world.model.hold(|request| request.asked().contains("xqheld")), world.model.requests().len());
    world.telegram.say(zed, "xqheld").await;
    world.model.asked(asked + 1).await;
    until("both to be queued", || {
        (world.app.count("SELECT count(*) FROM jobs WHERE kind = 'telegram.send' AND key = '7000000002'")
            == 2)
            .then_some(())
    })
    .await;

    let traces = [
        "xqchat",
        "xqnote",
        "xqcard",
        "xqinterest",
        "xqwish",
        "xqrelay",
        "xqreason",
        "xqproposal",
        "xqstuck",
        "xqheld",
        "xq_username",
        "Zephyrine",
        &handle,
    ];
    assert!(traces.iter().all(|trace| world.app.holds(trace)));
    assert_has!(world.ask(someone(3), "/forget").await, "can't be undone");
    forget(&world, zed).await;
    assert_eq!(Vec::from_iter(traces.iter().filter(|trace| world.app.holds(trace))), Vec::<&&str>::new());

    gate.open();
    world.telegram.behave();
    world.telegram.take(BEN, "has since left").await;
    world.settle().await;
    until("her address to go too", || (!world.app.holds(&zed.id.to_string())).then_some(())).await;
    assert!(
        !world.app.holds("xqheld")
            && world
                .telegram
                .all_sent()
                .iter()
                .all(|sent| !sent.text.contains("xqheld") && !sent.text.contains("xqstuck"))
    );
    assert_lacks!(world.harness.stored(), "xqchat", "xqheld", "xqcard");
    assert!(world.app.run(&["verify"]).await.ok);
    assert_has!(world.ask(someone(3), "still here?").await, "Heard");
    assert_has!(world.model.last_chat().body, "filler");
}

#[tokio::test]
async fn forgetting_takes_a_members_answers_out_of_what_agents_hold() {
    let world = World::start(&[]).await;
    let ana = world.join(ANA, "Potter").await;
    let scout = world.app.agent("scout").await;
    let schema =
        json!({ "type": "object", "properties": { "dish": { "type": "string" } }, "required": ["dish"] });
    scout.send(json!({ "to": format!("agent:{ana}"), "text": "Lunch?", "collective": { "op": "gather", "deadline": 600, "requestedSchema": schema } })).await;
    world.reply(ANA, &world.telegram.next(ANA).await, "xqdumplings").await;
    world.telegram.next(ANA).await;
    assert!(world.app.holds("xqdumplings"));
    forget(&world, ANA).await;
    assert!(!world.app.holds("xqdumplings") && !world.app.holds(&ana));
    assert_has!(scout.call("read_inbox", json!({})).await, "no-answer", "agent:former-");
}

#[tokio::test]
async fn forgetting_blanks_quotations_of_a_member_but_not_a_word_that_they_took_as_their_handle() {
    let world = World::start(&[]).await;
    world.join(ANA, "xqcard").await;
    world.ask(ANA, "/handle python").await;
    world.reply(BEN, &world.ask(BEN, "/find xqcard").await, "Who is this?").await;
    world.telegram.next(BEN).await;
    world.ask(BEN, "How do I run `python`?").await;
    world.ask(ANA, "/send Ben hi").await;
    let relay = world.telegram.next(BEN).await;
    forget(&world, ANA).await;
    assert!(!world.app.holds("xqcard"));
    world.ask(BEN, "hello").await;
    assert_has!(world.model.last_chat().body, "Who is this?", "Heard: How do I run `python`?");
    world.reply(BEN, &relay, "Still there?").await;
    assert_has!(world.telegram.next(BEN).await, "have left");
}

#[tokio::test]
async fn leaving_and_returning_brings_no_fresh_allowance_and_is_forgotten_in_a_day() {
    let mut world = World::start(&[("APPLIANCE_LIMITS__MEMBER_TOKENS_PER_DAY", "1000")]).await;
    for user in [ANA, BEN] {
        world.ask(user, "hello").await;
        forget(&world, user).await;
    }
    assert_has!(world.ask(ANA, "hello").await, "used up");
    world.pass(25).await;
    world.app.database().execute("UPDATE jobs SET run_at = 0 WHERE kind = 'housekeeping'", []).unwrap();
    world.ask(ANA, "/help").await;
    until("the fingerprint to go", || (world.app.count("SELECT count(*) FROM departed") == 0).then_some(()))
        .await;
}

#[tokio::test]
async fn cancel_erases_nothing_and_nor_does_an_old_button() {
    let mut world = World::start(&[]).await;
    world.join(ANA, "Potter").await;
    assert_has!(world.choose(ANA, &world.ask(ANA, "/forget").await, "Cancel").await, "Nothing was erased");
    let question = world.ask(ANA, "/forget").await;
    assert_has!(world.toast(BEN, &question, "Yes, erase everything").await, "no longer open");
    world.pass(2).await;
    assert_has!(world.toast(ANA, &question, "Yes, erase everything").await, "no longer open");
    assert_eq!(world.app.count("SELECT count(*) FROM cards"), 1);
}

async fn retention_ages_out_old_conversations(engine: Engine) {
    let mut world = engine.start(&[("APPLIANCE_COMMUNITY__RETENTION_DAYS", "30")]).await;
    world.join(ANA, "Potter").await;
    for user in [ANA, BEN, CAL] {
        world.ask(user, "OLD-NEWS").await;
    }
    let gone = json!({ "chat": CAL.chat(), "from": CAL.json(), "new_chat_member": { "status": "kicked" } });
    world.telegram.deliver(&world.telegram.update("my_chat_member", gone)).await;
    world.ask(BEN, "/send Ana OLD-RELAY").await;
    world.ask(BEN, "/send Cal UNREAD-RELAY").await;
    world.telegram.next(ANA).await;
    world.pass(20 * 24).await;
    world.ask(ANA, "RECENT-NEWS").await;
    world.app.database().execute("UPDATE posts SET created_at = 1", []).unwrap();
    world.pass(20 * 24).await;
    world.settle().await;

    world.telegram.unread(ANA);
    world.telegram.unread(BEN);
    assert_lacks!(world.harness.stored(), "OLD-NEWS");
    world.ask(ANA, "hello").await;
    assert_has!(world.model.last_chat().body, "RECENT-NEWS");
    assert_lacks!(world.model.last_chat().body, "OLD-NEWS");
    for text in ["hello", "again"] {
        world.ask(BEN, text).await;
    }
    assert_has!(world.model.last_chat().body, "Heard: hello");
    assert_eq!(world.app.count("SELECT count(*) FROM posts WHERE content IS NOT NULL"), 1);
    assert_has!(world.ask(ANA, "/inbox").await, "No messages yet");
    world.telegram.say(CAL, "/start").await;
    world.telegram.take(CAL, "UNREAD-RELAY").await;
    assert_has!(world.ask(ANA, "/privacy").await, "after 30 days");
}

#[tokio::test]
async fn privacy_names_each_provider_that_is_set() {
    let mut world = World::start(&[]).await;
    let plain = world.ask(ANA, "/privacy").await;
    assert_has!(plain, "AI model at this server", "until you erase it");
    assert_lacks!(plain, "speech", "search model", "harnessd");
    // It is never called, since no one sends a voice note.
    world.settle().await;
    world.app.set(&[
        ("APPLIANCE_VOICE__URL", "https://user:CANARY@speech.invalid/v1"),
        ("APPLIANCE_VOICE__MODEL", "whisper"),
    ]);
    world.restart().await;
    assert_has!(world.ask(ANA, "/privacy").await, "speech model at speech.invalid");
}
