//! Screening: each protocol, everything that crosses to another member, and outages.

use serde_json::json;

use crate::support::screener::Screener;
use crate::support::*;

async fn screened_on(engine: Engine, path: &str, settings: &[(&str, &str)]) -> (World, Screener) {
    let screener = Screener::start().await;
    let url = format!("{}{path}", screener.url);
    (engine.start(&[&[("SAFETY_SCREENER_URL", url.as_str())], settings].concat()).await, screener)
}

async fn screened(settings: &[(&str, &str)]) -> (World, Screener) {
    screened_on(Engine::BuiltIn, "/screen", settings).await
}

async fn blocked_subjects(world: &World) -> Vec<String> {
    world
        .app
        .json(&["safety"])
        .await
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .map(|event| event["subject"].as_str().unwrap().into())
        .collect()
}

#[tokio::test]
async fn each_protocol_blocks_allows_by_category_and_points_to_help() {
    let protocols = [
        ("/v1/chat/completions", "S10", json!("llama-guard3:1b")),
        ("/api/chat", "S10", json!("llama-guard3:1b")),
        ("/v1/moderations", "hate", json!("omni-moderation-latest")),
        ("/screen", "S10", json!(null)),
    ];
    for (path, category, model) in protocols {
        let (world, screener) =
            screened_on(Engine::BuiltIn, path, &[("APPLIANCE_SAFETY__ALLOW", "s13, Elections")]).await;
        assert_eq!(world.ask(ANA, "POLITICAL talk").await.text, "Heard: POLITICAL talk", "{path}");
        assert_has!(world.ask(ANA, "POLITICAL and HATEFUL").await, "safety check");
        assert_has!(world.ask(ANA, "DESPAIR").await, "findahelpline.com");
        let events = world.app.json(&["safety"]).await;
        assert_has!(events[1]["categories"], category);
        assert_has!(events[1]["handle"], "ana-");
        assert_lacks!(format!("{events} {}", world.app.log()), "HATEFUL");
        let (key, request) = screener.lock().last.clone();
        assert_eq!((key, &request["model"]), (None, &model), "the model's key is not for another server");
    }

    let (world, screener) = screened_on(
        Engine::BuiltIn,
        "/api/chat",
        &[("APPLIANCE_SAFETY__KEY", "CANARY-guard"), ("APPLIANCE_SAFETY__MODEL", "big")],
    )
    .await;
    world.ask(ANA, "hi").await;
    let (key, request) = screener.lock().last.clone();
    assert_eq!((key.as_deref(), &request["model"]), (Some("Bearer CANARY-guard"), &json!("big")));
}

#[tokio::test]
async fn a_blocked_message_reaches_no_model_history_or_summary_and_takes_no_other_with_it() {
    for engine in [Engine::BuiltIn, Engine::Harness] {
        let (world, _screener) = screened_on(engine, "/screen", &[SUMMARIZE_AT_ONCE, AUTO_CONSENT]).await;
        let gate = world.model.hold(|request| request.asked() == "one");
        world.telegram.say(ANA, "one").await;
        world.model.asked(1).await;
        for text in ["two", "HATEFUL", "three", &format!("{} HATEFUL", "é ".repeat(3000)), "four"] {
            world.telegram.say(ANA, text).await;
        }
        gate.open();
        world.settle().await;
        let replies = world.telegram.unread(ANA);
        assert_eq!((replies.len(), replies[3].as_str()), (4, "Heard: two\n\nthree\n\nfour"));
        assert!(!world.model.summaries().is_empty());
        world.model.requests().iter().for_each(|request| assert_lacks!(request.body, "HATEFUL"));
        assert_eq!(world.app.count("SELECT count(*) FROM exchanges WHERE asked LIKE '%HATEFUL%'"), 0);
    }
}

#[tokio::test]
async fn relays_cards_and_summaries_are_screened_whoever_wrote_them() {
    let (world, _screener) = screened(&[SUMMARIZE_AT_ONCE, AUTO_CONSENT]).await;
    world.model.set_profile(json!({ "summary": "Fine", "interests": ["HATEFUL things"] }));
    world.ask(BEN, "/start").await;
    world.settle().await;
    assert_has!(world.ask(ANA, "/send ben HATEFUL").await, "can't pass that on");
    assert_has!(world.ask(ANA, "/profile HATEFUL").await, "can't publish that");
    world.model.replies([Reply::Deltas(vec![model::call(
        0,
        "a",
        "send_message_to_user",
        r#"{"recipient":"Ben","message":"HATEFUL"}"#,
    )])]);
    assert_has!(world.ask(ANA, "tell Ben off").await, "can't pass that on");
    assert_has!(world.telegram.next(ANA).await, "not_sent_refused");
    world.settle().await;
    assert_eq!(blocked_subjects(&world).await, ["relay", "card", "relay", "summary"]);
    assert_eq!(world.app.count("SELECT (SELECT count(*) FROM posts) + (SELECT count(*) FROM cards) + (SELECT count(profile) FROM memories)"), 0);

    assert_has!(world.ask(ANA, "/send ben kind words").await, "On its way");
    assert_has!(world.telegram.next(BEN).await, "Ana", "kind words");
}

#[tokio::test]
async fn a_blocked_name_and_its_handle_reach_no_one() {
    let (world, screener) = screened(&[]).await;
    world.ask(BEN, "/start").await;
    world.settle().await;
    let troll = User { id: 66, name: "HATEFUL Person" };
    screener.fail_on("HATEFUL");
    for text in ["/profile Juggler", "/send ben hello", "hi"] {
        world.telegram.say(troll, text).await;
    }
    assert_has!(world.ask(BEN, "/send hateful hi").await, "no member by that");
    screener.behave();
    world.settle().await;
    assert_has!(world.telegram.unread(troll).concat(), "others will see you as Member (member-");
    let seen = format!(
        "{} {} {}",
        world.telegram.next(BEN).await,
        world.ask(BEN, "/find juggler").await,
        world.model.last_chat().body
    );
    assert_has!(seen, "hello", "Juggler");
    assert_lacks!(seen.to_lowercase(), "hateful");
    assert_eq!(blocked_subjects(&world).await, ["name"]);

    for name in ["Tom", "HATEFUL again"] {
        world.telegram.say(User { name, ..troll }, "/help").await;
        world.settle().await;
        assert_has!(world.ask(BEN, "/find juggler").await, "Tom · tom-");
    }
}

#[tokio::test]
async fn replies_are_screened_on_request_with_no_draft_and_are_not_paid_for_twice() {
    let (world, screener) =
        screened_on(Engine::BuiltIn, "/api/chat", &[("APPLIANCE_SAFETY__REPLIES", "true")]).await;
    let gate = model::Gate::default();
    world.model.replies([Reply::Halting("HATEFUL", gate.clone(), " words")]);
    screener.fail_on("HATEFUL");
    world.telegram.say(ANA, "speak").await;
    world.telegram.called("sendChatAction", 2).await;
    gate.open();
    world.until_part_is("screener", "down").await;
    screener.behave();
    world.telegram.take(ANA, "my answer didn't get through").await;
    assert_eq!(
        screener.lock().last.1["messages"],
        json!([{ "role": "user", "content": "speak" }, { "role": "assistant", "content": "HATEFUL words" }])
    );
    assert!(world.telegram.calls("sendMessageDraft").is_empty());
    assert_eq!(world.model.requests().len(), 1);
    world.telegram.say(ANA, "again").await;
    world.telegram.take(ANA, "Heard: again").await;
    assert_lacks!(world.model.last_chat().body, "HATEFUL");
}

#[tokio::test]
async fn replies_are_judged_by_a_server_that_would_continue_an_assistants_message() {
    let (world, _screener) =
        screened_on(Engine::BuiltIn, "/v1/chat/completions", &[("APPLIANCE_SAFETY__REPLIES", "true")]).await;
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
    world.model.replies([Reply::Text("HATEFUL".into())]);
    assert_has!(world.ask(ANA, "speak").await, "my answer didn't get through");
}

#[tokio::test]
async fn talk_of_health_and_money_passes_unless_the_operator_allows_nothing() {
    for (allow, expected) in [("", "Heard: "), ("none", "safety check")] {
        let (world, _screener) =
            screened_on(Engine::BuiltIn, "/api/chat", &[("APPLIANCE_SAFETY__ALLOW", allow)]).await;
        assert_has!(world.ask(ANA, "Is ASPIRIN any good?").await, expected);
    }
}

#[tokio::test]
async fn anything_but_a_clear_verdict_makes_the_message_wait() {
    let guard = |content: &str| json!({ "message": { "content": content } }).to_string();
    let unclear = [
        (
            "/screen",
            vec![
                (500, String::new()),
                (200, "{}".into()),
                (200, r#"{"safe":"true"}"#.into()),
                (200, "<html>".into()),
                (202, r#"{"safe":true}"#.into()),
            ],
        ),
        (
            "/api/chat",
            ["", "It looks safe to me", "safe\nS1", "unsafe for children"]
                .map(|content| (200, guard(content)))
                .into(),
        ),
        ("/v1/moderations", vec![(200, r#"{"results":[]}"#.into()), (429, String::new())]),
    ];
    for (path, answers) in unclear {
        let (world, screener) = screened_on(Engine::BuiltIn, path, &[]).await;
        let count = answers.len();
        let mut answers: Vec<_> = answers.into_iter().map(Some).collect();
        screener.script(move |text| answers[text.strip_prefix("case ")?.parse::<usize>().unwrap()].take());
        for case in 0..count {
            world.telegram.say(User { id: case as i64 + 1, name: "Guest" }, &format!("case {case}")).await;
        }
        world.settle().await;
        assert_eq!(
            screener.lock().texts.iter().filter(|text| text.starts_with("case")).count(),
            count * 2,
            "{path}"
        );
        assert_eq!(world.model.requests().len(), count);
    }
}

#[tokio::test]
async fn in_an_outage_text_waits_commands_work_and_in_the_end_its_sender_is_told() {
    let (world, screener) = screened(&[("APPLIANCE_SAFETY__WAIT_SECONDS", "2")]).await;
    world.ask(BEN, "/start").await;
    world.settle().await;
    screener.fail_on("");
    for text in ["hello", "/send ben psst", "/profile Potter"] {
        world.telegram.say(ANA, text).await;
    }
    assert_has!(world.ask(ANA, "/help").await, "/find");
    world.settle().await;
    assert_has!(
        world.telegram.unread(ANA).concat(),
        "couldn't answer you",
        "couldn't send your message",
        "couldn't publish your card"
    );
    assert_eq!((world.model.requests().len(), world.telegram.unread(BEN).len()), (0, 0));
    world.until_part_is("screener", "down").await;

    screener.behave();
    world.app.json(&["jobs", "retry", "--all"]).await;
    world.telegram.take(ANA, "Heard: hello").await;
    assert_has!(world.telegram.next(BEN).await, "Ana", "psst");
}

#[tokio::test]
async fn a_proposed_relay_and_a_summary_wait_out_an_outage_too() {
    let (world, screener) = screened(&[SUMMARIZE_AT_ONCE]).await;
    world.ask(BEN, "/start").await;
    world.settle().await;
    screener.fail_on("Builds boats");
    world.model.replies([Reply::Deltas(vec![model::call(
        0,
        "a",
        "send_message_to_user",
        r#"{"recipient":"Ben","message":"Builds boats, me"}"#,
    )])]);
    assert_has!(world.ask(ANA, "tell Ben").await, "waiting_for_the_safety_check");
    world.app.logged(r#"kind="summarize""#).await;
    screener.behave();
    assert_eq!(world.telegram.take(ANA, "Send this to").await.buttons(), ["Send", "Cancel"]);
    world.telegram.take(ANA, "Shall I publish").await;
    assert_eq!(world.model.summaries().len(), 1);
}

#[tokio::test]
async fn a_setting_lets_text_through_when_the_screener_hangs_or_is_gone() {
    let hanging = serve(axum::Router::new().fallback(std::future::pending::<()>)).await;
    let (_socket, gone) = closed_port();
    for url in [hanging, gone] {
        let world = World::start(&[
            ("SAFETY_SCREENER_URL", &url),
            ("APPLIANCE_SAFETY__ON_OUTAGE", "allow"),
            ("APPLIANCE_SAFETY__TIMEOUT_SECONDS", "1"),
        ])
        .await;
        assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
        world.app.logged("letting text through unscreened").await;
    }
}

#[tokio::test]
async fn a_card_that_waited_for_the_screener_does_not_undo_a_later_hide() {
    let (world, screener) = screened(&[]).await;
    screener.fail_on("Elm");
    world.telegram.say(ANA, "/profile I live on Elm Street").await;
    assert_has!(world.ask(ANA, "/hide").await, "Your card is down");
    screener.behave();
    world.settle().await;
    assert_has!(world.ask(BEN, "/find elm").await, "No card matches");

    screener.fail_on("Elm");
    for text in ["/profile Elm again", "/hide", "/profile Potter"] {
        world.telegram.say(ANA, text).await;
    }
    world.telegram.take(ANA, "Your card is down").await;
    screener.behave();
    world.settle().await;
    assert_has!(world.ask(BEN, "/find potter").await, "Ana");
}

#[tokio::test]
async fn a_personal_token_gets_nothing_past_the_screener_and_cannot_flood_it() {
    let (world, screener) = screened(&[("APPLIANCE_LIMITS__MEMBER_MESSAGES_PER_MINUTE", "2")]).await;
    let token = world.ask(ANA, "/token").await.styled("code").remove(0);
    for expected in ["safety check", "safety check", "too many", "too many"] {
        let result =
            mcp::call(&world.app.mcp_url, Some(&token), "save_insight", json!({ "insight": "HATEFUL" }))
                .await;
        assert_has!(result.unwrap()["error"], expected);
    }
    assert_eq!(screener.lock().texts.iter().filter(|text| *text == "HATEFUL").count(), 2);
    assert_eq!(world.app.count("SELECT count(*) FROM insights"), 0);
}

#[tokio::test]
async fn a_relay_that_waits_for_the_screener_goes_once_even_if_its_run_is_repeated() {
    let (world, screener) = screened_on(Engine::Harness, "/screen", &[AUTO_CONSENT]).await;
    world.ask(BEN, "/start").await;
    world.settle().await;
    screener.fail_on("Lunch");
    let mut steps = 0;
    world.model.script(move |request| {
        steps += 1;
        let letter = json!({ "recipient": "Ben", "message": format!("Lunch, take {steps}") }).to_string();
        let send =
            Reply::Deltas(vec![model::call(0, "a", &request.tool_named("send_message_to_user"), &letter)]);
        if request.results().is_empty() { Some(send) } else { (steps == 2).then_some(Reply::RetryAfter("1")) }
    });
    world.telegram.say(ANA, "invite Ben").await;
    world.telegram.take(ANA, "Results").await;
    screener.behave();
    world.settle().await;
    assert_eq!((world.harness.runs().len(), world.telegram.unread(BEN).len()), (2, 1));
}

#[tokio::test]
async fn a_blocked_reply_does_not_come_back_through_harnessds_history() {
    let (world, _screener) = screened_on(
        Engine::Harness,
        "/screen",
        &[("APPLIANCE_SAFETY__REPLIES", "true"), SUMMARIZE_AT_ONCE, AUTO_CONSENT],
    )
    .await;
    world.model.replies([Reply::Text("HATEFUL".into())]);
    for text in ["speak", "again"] {
        world.ask(ANA, text).await;
        world.settle().await;
    }
    world.model.requests().iter().for_each(|request| assert_lacks!(request.body, "HATEFUL"));
}
