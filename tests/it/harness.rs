//! What is particular to harnessd as the engine. `conversation.rs` runs on it too.

use serde_json::json;

use crate::support::model::Gate;
use crate::support::*;

fn tokens_used(world: &World) -> i64 {
    world
        .app
        .count("SELECT coalesce(sum(prompt_tokens + completion_tokens), 0) FROM usage WHERE member_id != 0")
}

#[tokio::test]
async fn a_run_names_its_member_and_is_allowed_only_our_tools() {
    let world = Engine::Harness.start(&[]).await;
    for user in [ANA, ANA, BEN] {
        world.ask(user, "hi").await;
    }
    let runs = world.harness.runs();
    let first = &runs[0].request;
    assert_eq!(
        (&first["prompt"], &first["model"], &first["max_steps"]),
        (&json!("hi"), &json!("fake"), &json!(8))
    );
    assert_eq!(first["permissions"]["approval"], "none");
    let offered = world.model.chats()[0].clone();
    assert_eq!(
        first["allowed_tools"],
        json!([&["compact_history", "context_status"][..], &offered.tools()].concat())
    );
    assert_eq!(offered.tools().len(), 12);
    for field in ["/conversation_id", "/tenant_id", "/mcp_servers/0/name"] {
        let [ana, ana_again, ben] = [0, 1, 2].map(|run| runs[run].request.pointer(field).unwrap());
        assert!(ana == ana_again && ana != ben && ana.as_str().unwrap().len() >= 23, "{field}");
    }
    assert_ne!(runs[0].tools_url(), runs[1].tools_url());
    world.settle().await;
    assert_eq!(tokens_used(&world), 3300);
}

#[tokio::test]
async fn with_a_key_there_is_no_tenant_and_a_wrong_key_is_explained() {
    let world =
        Engine::Harness.start(&[("APPLIANCE_HARNESS__KEY", "CANARY-harness"), SUMMARIZE_AT_ONCE]).await;
    world.harness.lock().quirks.key = Some("CANARY-harness");
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
    assert_has!(world.telegram.next(ANA).await, "Builds boats.");

    world.harness.lock().quirks.key = Some("another");
    assert_has!(world.ask(ANA, "hi").await, "couldn't answer");
    world.app.logged("check harness.key").await;
}

#[tokio::test]
async fn fifty_members_at_once_each_get_their_own_tools_and_only_their_own_data() {
    let world = Engine::Harness.start(&[]).await;
    let users: Vec<User> = (100..150).map(|id| User { id, name: "Guest" }).collect();
    let gate = world.model.hold(|request| request.results().is_empty());
    for user in &users {
        world
            .telegram
            .say(
                *user,
                &format!("!save_insight {{\"insight\":\"secret-{}.\"}}\n!get_my_profile {{}}", user.id),
            )
            .await;
    }
    world.model.asked(50).await;
    assert!(world.harness.runs().iter().all(|run| run.status == "running"));
    assert!(world.model.requests().iter().all(|request| request.tools().len() == 12));
    gate.open();
    for user in &users {
        let reply = world.telegram.next(*user).await;
        assert_has!(reply, format!("secret-{}.", user.id));
        assert_eq!(reply.text.matches("secret-").count(), 1);
    }
}

/// Without this, the test above could pass for want of a trap.
#[tokio::test]
async fn the_fake_does_starve_runs_that_share_a_server_name() {
    let world = Engine::Harness.start(&[]).await;
    let _never = world.model.hold(|_| true);
    world.telegram.say(ANA, "hi").await;
    world.model.asked(1).await;
    let mut twin = world.harness.runs()[0].request.clone();
    twin["conversation_id"] = "other".into();
    twin["mcp_servers"][0]["url"] = world.app.mcp_url.as_str().into();
    client().post(format!("{}/v1/runs", world.harness.url)).json(&twin).send().await.unwrap();
    assert!(world.model.asked(2).await.tools().is_empty());
}

#[tokio::test]
async fn a_runs_token_names_its_member_and_dies_with_the_run() {
    let world = Engine::Harness.start(&[]).await;
    let gate = world.model.hold(|_| true);
    world.telegram.say(ANA, "hi").await;
    let run = world.harness.run_is(1, "running").await;
    assert_eq!(
        mcp::call(run.tools_url(), None, "get_my_profile", json!({ "name": "Ben" })).await.unwrap()["name"],
        "Ana"
    );
    let token = run.tools_url().rsplit('/').next().unwrap();
    assert_eq!(mcp::call(&world.app.mcp_url, Some(token), "get_my_profile", json!({})).await, Err(401));
    gate.open();
    world.telegram.next(ANA).await;
    assert_eq!(mcp::call(run.tools_url(), None, "get_my_profile", json!({})).await, Err(401));
    assert_lacks!(world.app.log(), token);

    world.model.replies([Reply::Error(401, json!({ "error": { "message": "Incorrect API key" } }))]);
    assert_has!(world.ask(ANA, "again").await, "couldn't answer");
    assert_eq!(
        mcp::call(world.harness.runs()[1].tools_url(), None, "get_my_profile", json!({})).await,
        Err(401)
    );
    world.app.logged("Incorrect API key").await;
}

#[tokio::test]
async fn deltas_feed_the_draft_one_step_at_a_time() {
    let world = Engine::Harness.start(&[]).await;
    let gate = Gate::default();
    let held = gate.clone();
    world.model.script(move |request| {
        let look = || {
            Reply::Deltas(vec![
                json!({ "content": "Looking." }),
                model::call(0, "a", &request.tool_named("get_updates"), "{}"),
            ])
        };
        Some(if request.results().is_empty() {
            look()
        } else {
            Reply::Halting("No news.", held.clone(), " Not today.")
        })
    });
    world.telegram.say(ANA, "news?").await;
    assert_eq!(world.telegram.called("sendMessageDraft", 1).await.params["text"], "No news.");
    gate.open();
    assert_eq!(world.telegram.next(ANA).await.text, "No news. Not today.");
}

#[tokio::test]
async fn a_cut_stream_and_a_gap_are_resumed_from_the_last_good_event() {
    let world = Engine::Harness.start(&[]).await;
    let gate = Gate::default();
    world.model.replies([Reply::Halting("One.", gate.clone(), " Two.")]);
    world.harness.lock().quirks.cuts_after = Some(1);
    world.telegram.say(ANA, "count").await;
    assert_eq!(world.telegram.called("sendMessageDraft", 1).await.params["text"], "One.");
    gate.open();
    assert_eq!(world.telegram.next(ANA).await.text, "One. Two.");
    let run = &world.harness.runs()[0];
    assert_eq!(run.subscribers[..3], [None, Some(format!("{}:0", run.id)), Some(format!("{}:1", run.id))]);

    let gate = Gate::default();
    world.model.replies([Reply::Halting("Three.", gate.clone(), " Four.")]);
    world.harness.lock().quirks = harness::Quirks { drops: vec!["run.started"], ..Default::default() };
    world.telegram.say(ANA, "more").await;
    until("a draft after the gap", || {
        world.telegram.calls("sendMessageDraft").into_iter().find(|call| call.params["text"] == "Three.")
    })
    .await;
    gate.open();
    assert_eq!(world.telegram.next(ANA).await.text, "Three. Four.");
    assert_eq!(world.harness.runs().len(), 2);
}

#[tokio::test]
async fn a_dropped_last_event_is_made_up_for_by_polling() {
    let world = Engine::Harness.start(&[]).await;
    world.harness.lock().quirks =
        harness::Quirks { drops: vec!["run.completed"], drops_for_everyone: true, ..Default::default() };
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
    assert_eq!((world.harness.runs().len(), tokens_used(&world)), (1, 1100));
}

#[tokio::test]
async fn after_our_restart_the_run_is_rejoined_and_its_token_still_works() {
    let mut world = Engine::Harness.start(&[AUTO_CONSENT]).await;
    let address = world.app.mcp_url.replace("http://", "").replace("/mcp", "");
    world.app.set(&[("APPLIANCE_MCP__LISTEN", &address)]);
    world.ask(BEN, "/start").await;
    world.settle().await;
    let gate = world.model.hold(|request| request.results().is_empty());
    let letter = json!({ "recipient": "Ben", "message": "Once only" });
    world.telegram.say(ANA, &format!("!send_message_to_user {letter}")).await;
    world.model.asked(1).await;
    let run = world.harness.run_is(1, "running").await;
    assert_eq!(
        mcp::call(run.tools_url(), None, "send_message_to_user", letter).await.unwrap()["status"],
        "on_its_way"
    );
    until("the relay to be delivered", || {
        (world.app.count("SELECT count(delivered_at) FROM inbox") == 1).then_some(())
    })
    .await;

    world.restart().await;
    gate.open();
    assert_has!(world.telegram.next(ANA).await, "on_its_way");
    world.settle().await;
    assert_eq!(
        (world.harness.runs().len(), world.telegram.unread(BEN).len(), tokens_used(&world)),
        (1, 1, 2200)
    );
}

#[tokio::test]
async fn a_run_whose_start_went_unanswered_is_found_and_an_older_twin_is_not() {
    let world = Engine::Harness.start(&[]).await;
    world.harness.lock().quirks.loses_answer = true;
    assert_eq!(world.ask(ANA, "yes").await.text, "Heard: yes");
    assert_eq!(world.harness.runs().len(), 1);

    world.harness.lock().quirks.is_down = true;
    world.telegram.say(ANA, "yes").await;
    world.app.logged("harnessd answered 503").await;
    world.model.replies([Reply::Text("A fresh answer".into())]);
    world.harness.lock().quirks.is_down = false;
    assert_eq!(world.telegram.next(ANA).await.text, "A fresh answer");

    world.harness.lock().quirks =
        harness::Quirks { loses_answer: true, has_no_run_store: true, ..Default::default() };
    assert_eq!(world.ask(ANA, "and now?").await.text, "Heard: and now?");
}

#[tokio::test]
async fn a_run_that_harnessd_loses_is_run_again_without_a_second_message() {
    let world = Engine::Harness.start(&[AUTO_CONSENT]).await;
    world.ask(BEN, "/start").await;
    let _never = world.model.hold(|request| !request.results().is_empty());
    world.telegram.say(ANA, r#"!send_message_to_user {"recipient":"Ben","message":"Once only"}"#).await;
    world.model.asked(2).await;
    world.model.script(|request| {
        let reworded = model::call(
            0,
            "b",
            &request.tool_named("send_message_to_user"),
            r#"{"recipient":"ben","message":"Just once"}"#,
        );
        request.results().is_empty().then(|| Reply::Deltas(vec![reworded]))
    });
    world.harness.restart();
    assert_has!(world.telegram.next(ANA).await, "on_its_way");
    assert_eq!((world.harness.runs().len(), world.app.count("SELECT count(*) FROM posts")), (2, 1));
}

#[tokio::test]
async fn a_run_that_waits_for_input_is_cancelled() {
    let world = Engine::Harness.start(&[]).await;
    for (index, event) in ["run.waiting_for_user", "tool.approval_required"].into_iter().enumerate() {
        world.harness.lock().quirks.asks = Some(event);
        assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
        assert_eq!(world.harness.runs()[index * 2].status, "cancelled");
    }
}

#[tokio::test]
async fn a_run_past_its_time_is_cancelled_even_if_it_was_still_queued() {
    let world = Engine::Harness.start(&[("APPLIANCE_MODEL__TURN_SECONDS", "1")]).await;
    let _never = world.model.hold(|_| true);
    world.harness.lock().quirks.keeps_runs_queued = true;
    world.telegram.say(ANA, "hi").await;
    until("a first cancel", || {
        world.harness.lock().calls.iter().any(|call| call.ends_with("/cancel")).then_some(())
    })
    .await;
    world.harness.lock().quirks.keeps_runs_queued = false;
    assert_has!(world.telegram.next(ANA).await, "couldn't answer");
    assert_eq!(world.harness.runs()[0].status, "cancelled");
}

#[tokio::test]
async fn an_outage_of_harnessd_or_of_its_provider_queues_the_turn() {
    let (_socket, nowhere) = closed_port();
    let mut world = Engine::Harness.start(&[("HARNESS_URL", &nowhere)]).await;
    world.telegram.say(ANA, "hi").await;
    world.until_part_is("model", "down").await;
    let url = world.harness.url.clone();
    world.app.set(&[("HARNESS_URL", &url)]);
    world.model.replies([Reply::RetryAfter("1")]);
    world.restart().await;
    world.telegram.take(ANA, "Heard: hi").await;
    assert_eq!(
        world.harness.runs().iter().map(|run| run.status).collect::<Vec<_>>(),
        ["failed", "completed"]
    );
}

#[tokio::test]
async fn each_summary_reads_harnessds_transcript_and_runs_alone_without_tools() {
    let world = Engine::Harness.start(&[SUMMARIZE_AT_ONCE, AUTO_CONSENT]).await;
    world.ask(ANA, "first").await;
    world.settle().await;
    let conversation = world.harness.runs()[0].request["conversation_id"].as_str().unwrap().to_owned();
    world.harness.lock().conversations.get_mut(&conversation).unwrap().1[0]["content"] =
        "only harnessd has this".into();
    world.ask(ANA, "second").await;
    world.settle().await;

    let summaries = world.model.summaries();
    assert_has!(summaries[1].asked(), "only harnessd has this", "second");
    assert!(summaries.iter().all(|summary| summary.messages().len() == 2 && summary.tools().is_empty()));
    for run in [1, 3].map(|index| world.harness.runs()[index].request.clone()) {
        let own = run["conversation_id"].as_str().unwrap();
        assert!(own.starts_with(&format!("summary-{conversation}")) && run.get("mcp_servers").is_none());
        assert!(world.harness.lock().calls.contains(&format!("DELETE /v1/conversations/{own}")));
    }
    assert_eq!(tokens_used(&world), 4400);
}

#[tokio::test]
async fn a_summary_under_way_at_our_restart_is_not_paid_for_twice() {
    let mut world = Engine::Harness.start(&[SUMMARIZE_AT_ONCE]).await;
    let gate = world.model.hold(|request| request.is_summary());
    world.ask(ANA, "I build boats").await;
    world.model.asked(2).await;
    world.restart().await;
    gate.open();
    world.telegram.take(ANA, "Builds boats.").await;
    assert_eq!(world.harness.runs().len(), 2);
}

#[tokio::test]
async fn a_long_conversation_moves_to_a_new_one_with_metered_notes_and_its_last_words() {
    let world = Engine::Harness.start(&[("APPLIANCE_MODEL__CONTEXT_TOKENS", "3000"), AUTO_CONSENT]).await;
    for turn in 0..18 {
        world.ask(ANA, &format!("FACT-{turn} {}\n!get_updates {{}}", "word ".repeat(80))).await;
        world.settle().await;
        let request = world.model.last_chat();
        assert!(request.body.to_string().len() < 3000 * 4 + 3000);
        (0..=turn).for_each(|earlier| assert_has!(request.body, format!("FACT-{earlier}")));
    }
    assert_has!(world.model.last_chat().system(), "carry on from");
    assert_has!(
        world.model.last_chat().system().lines().find(|line| line.contains("Notes:")).unwrap(),
        "FACT-0"
    );
    assert_eq!(tokens_used(&world), world.model.requests().len() as i64 * 1100);
}

#[tokio::test]
async fn a_conversation_that_overflows_starts_again_without_forgetting() {
    let world = Engine::Harness.start(&[]).await;
    world.ask(ANA, "I make violins").await;
    let too_long = json!({ "error": { "message": "too many tokens", "code": "context_length_exceeded" } });
    world
        .model
        .script(move |request| (request.messages().len() > 2).then(|| Reply::Error(400, too_long.clone())));
    assert_eq!(world.ask(ANA, "still there?").await.text, "Heard: still there?");
    assert_has!(world.model.last_chat().system(), "I make violins");
}

#[tokio::test]
async fn a_rejection_of_the_runs_own_steps_gets_another_run() {
    let world = Engine::Harness.start(&[]).await;
    let mut is_first = true;
    world.model.script(move |request| {
        (!request.results().is_empty() && std::mem::take(&mut is_first)).then(|| Reply::Error(400, json!({})))
    });
    assert_has!(world.ask(ANA, "!get_updates {}").await, "Results");
}

#[tokio::test]
async fn history_survives_a_move_between_the_engines() {
    let mut world = Engine::Harness.start(&[]).await;
    world.ask(ANA, "I make violins").await;
    world.settle().await;
    world.app.set(&[("HARNESS_URL", "")]);
    world.restart().await;
    world.ask(ANA, "What do I make?").await;
    assert_has!(world.model.last_chat().body, "Heard: I make violins");
    assert_eq!(world.harness.runs().len(), 1);

    world.settle().await;
    let url = world.harness.url.clone();
    world.app.set(&[("HARNESS_URL", &url)]);
    world.restart().await;
    world.ask(ANA, "And back").await;
    assert_has!(world.model.last_chat().system(), "I make violins", "What do I make?");
}
