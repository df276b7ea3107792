//! What the commands do, asked for in words.

use serde_json::{Value, json};

use super::*;
use crate::support::screener::Screener;

on_both_engines!(what_concerns_only_the_member_is_done_at_once, what_others_would_notice_waits_for_a_tap);

/// Has the model run a command, and returns its status and the message that the command itself sent.
async fn run(world: &World, arguments: Value) -> (String, Sent) {
    let result = world.tool(ANA, "run_command", arguments).await;
    (result["status"].as_str().unwrap().into(), world.telegram.next(ANA).await)
}

async fn what_concerns_only_the_member_is_done_at_once(engine: Engine) {
    let world = engine.start(&[]).await;
    let cy = populate(&world).await;
    world.ask(ANA, &format!("/intro {cy}")).await;
    world.ask(ANA, &format!("/send {cy} Hello")).await;
    let state = "SELECT in_rounds + 2 * is_paused FROM participation JOIN members ON id = member_id WHERE name = 'Ana'";
    for (command, told, expected) in [
        ("join_rounds", "You're in.", 1),
        ("pause", "Paused.", 3),
        ("status", "your message was delivered", 3),
        ("leave_rounds", "You're out", 2),
        ("resume", "Welcome back", 0),
        ("status", "you said yes to meeting", 0),
        ("show_card", "Potter", 0),
        ("inbox", "No messages", 0),
        ("show_memory", "no notes", 0),
        ("export", "everything", 0),
        ("privacy", "Who else handles it", 0),
        ("link", "opens our chat", 0),
        ("help", "/find", 0),
        ("new_conversation", "Fresh start", 0),
    ] {
        let (status, message) = run(&world, json!({ "command": command })).await;
        assert_eq!((status.as_str(), world.app.count(state)), ("done", expected), "{command}");
        assert_has!(message, told);
    }
    assert!(world.model.requests().iter().all(|request| !request.body.to_string().contains("/chat/")));
    world.ask(ANA, "hello").await;
    assert_lacks!(world.model.last_chat().body, "Results:");
}

async fn what_others_would_notice_waits_for_a_tap(engine: Engine) {
    let world = engine.start(&[AUTO_CONSENT]).await;
    populate(&world).await;
    for (arguments, shown, yes, effect) in [
        (
            json!({ "command": "add_to_card", "text": "I sing." }),
            "Potter\nI sing.",
            "Publish",
            "cards WHERE summary LIKE 'Potter%sing.'",
        ),
        (
            json!({ "command": "rewrite_card", "text": "Weaver\nInterests: wool" }),
            "Interests: wool",
            "Publish",
            "cards WHERE summary = 'Weaver'",
        ),
        (
            json!({ "command": "change_handle", "text": "@Ana-Weaves" }),
            "ana-weaves",
            "Yes",
            "identities WHERE handle = 'ana-weaves'",
        ),
        (json!({ "command": "hide_card" }), "Take your card down?", "Yes", "memories WHERE hidden"),
        (json!({ "command": "block", "person": "cy" }), "Block Cy Wheeler", "Yes", "blocks"),
        (
            json!({ "command": "unblock", "person": "cy" }),
            "write to you again?",
            "Yes",
            "members WHERE name = 'Ana' AND id NOT IN (SELECT member_id FROM blocks)",
        ),
        (json!({ "command": "report", "person": "Pat", "text": "Spam" }), "Spam", "Yes", "reports"),
    ] {
        let count = || world.app.count(&format!("SELECT count(*) FROM {effect}"));
        let (status, offer) = run(&world, arguments.clone()).await;
        world.choose(ANA, &offer, offer.buttons()[1]).await;
        let (_, offer) = run(&world, arguments).await;
        assert_eq!(
            (status.as_str(), offer.buttons()[0], count()),
            ("not_done_until_the_member_taps", yes, 0)
        );
        assert_has!(offer, shown);
        assert_has!(world.toast(CY, &offer, yes).await, "no longer open");
        world.choose(ANA, &offer, yes).await;
        assert_has!(world.toast(ANA, &offer, yes).await, "already");
        assert_eq!(count(), 1, "{effect}");
    }
    for command in ["forget", "clear_memory"] {
        assert_has!(run(&world, json!({ "command": command })).await.1, "can't be undone");
    }
}

#[tokio::test]
async fn a_request_that_cannot_be_met_says_why() {
    let world = World::start(&[]).await;
    populate(&world).await;
    world.join(User { id: 11, name: "Cy Young" }, "Pitcher").await;
    for (arguments, told) in [
        (json!({ "command": "block", "person": "Zed" }), "no other member"),
        (json!({ "command": "block", "person": "Ana" }), "no other member"),
        (json!({ "command": "block" }), "no other member"),
        (json!({ "command": "report", "person": "Cy" }), "Several members"),
        (json!({ "command": "change_handle", "text": "`x`" }), "3 to 32"),
        (json!({ "command": "add_to_card", "text": "a".repeat(999) }), "too long"),
    ] {
        let (status, message) = run(&world, arguments).await;
        assert_eq!((status.as_str(), message.buttons().len()), ("not_done", 0));
        assert_has!(message, told);
    }
    assert_has!(
        world.tool(ANA, "run_command", json!({ "command": "ban", "person": "Pat" })).await["error"],
        "unknown variant"
    );

    let (_, offer) = run(&world, json!({ "command": "report", "person": "Pat" })).await;
    let leaving = world.ask(PAT, "/forget").await;
    world.choose(PAT, &leaving, "Yes, erase everything").await;
    assert_has!(world.toast(ANA, &offer, "Yes").await, "no longer open");
    assert_eq!(world.app.count("SELECT count(*) FROM reports"), 0);
}

#[tokio::test]
async fn words_for_a_card_pass_the_screener_first() {
    let screener = Screener::start().await;
    let world = World::start(&[("SAFETY_SCREENER_URL", &format!("{}/screen", screener.url))]).await;
    let edit = model::call(0, "a", "run_command", r#"{"command":"rewrite_card","text":"HATEFUL"}"#);
    world.model.replies([Reply::Deltas(vec![edit])]);
    let refusal = world.ask(ANA, "Write my card").await;
    assert_has!(refusal, "can't publish that");
    assert_eq!(world.app.count("SELECT count(*) FROM proposals"), 0);
}
