//! Prompts stay bounded, valid and cacheable however long a conversation runs.

use appliance::engine::history::Exchange;
use appliance::engine::{Message, window};
use serde_json::{Value, json};

use crate::support::model::{call, check_history};
use crate::support::*;

#[tokio::test]
async fn a_long_conversation_keeps_ten_exchanges_verbatim_its_old_facts_and_a_stable_prefix() {
    let world = World::start(&[AUTO_CONSENT]).await;
    let mut previous: Vec<Value> = Vec::new();
    let mut prefix_changes = 0;
    for turn in 0..80 {
        let save = if turn % 4 == 3 {
            format!("\n!save_insight {{\"insight\":\"Insight {turn}.\"}}")
        } else {
            String::new()
        };
        world.ask(ANA, &format!("FACT-{turn} holds{save}")).await;
        world.settle().await;
        let request = world.model.last_chat();
        let talk = json!(request.messages()[1..]).to_string();
        for recent in turn.max(10) - 10..=turn {
            assert_has!(talk, format!("FACT-{recent} holds"));
        }
        assert!(request.messages().iter().filter(|message| message["role"] == "user").count() <= 24);
        prefix_changes += usize::from(!request.messages().starts_with(&previous));
        previous = request.messages().to_vec();
    }
    assert_has!(world.model.last_chat().system(), "FACT-0 ", "FACT-30 ", "Insight 59.");
    // Four compactions, one new profile, and no longer being new. Twenty insights changed nothing.
    assert_eq!(prefix_changes, 6);
    assert!(world.app.count("SELECT count(*) FROM exchanges") < 40);
}

#[tokio::test]
async fn a_prompt_stays_bounded_even_when_compaction_fails() {
    let world = World::start(&[("APPLIANCE_MODEL__CONTEXT_TOKENS", "3000")]).await;
    world.model.script(|request| (!request.is_chat()).then(|| Reply::Error(400, json!({ "error": "no" }))));
    for turn in 0..15 {
        world.ask(ANA, &format!("{turn} {}", "word ".repeat(200))).await;
        assert!(world.model.last_chat().body.to_string().len() < 3000 * 4 + 500);
    }
    assert_has!(world.model.last_chat().body, "Heard: 13 ");
}

#[tokio::test]
async fn a_smaller_context_than_configured_costs_history_not_the_answer() {
    let world = World::start(&[]).await;
    let too_long = json!({ "error": { "code": 400, "message": "the request exceeds the available context size", "type": "exceed_context_size_error" } });
    world.model.script(move |request| {
        (request.body.to_string().len() > 9000).then(|| Reply::Error(400, too_long.clone()))
    });
    for turn in 0..8 {
        assert_has!(world.ask(ANA, &format!("FACT-{turn} {}", "word ".repeat(150))).await, "Heard");
        world.settle().await;
    }
    assert_has!(world.model.last_chat().system(), "FACT-0");
    assert_has!(world.ask(ANA, &"x".repeat(9000)).await, "shorter parts");
    assert_eq!(world.ask(ANA, "ok").await.text, "Heard: ok");
}

#[tokio::test]
async fn the_model_can_inspect_and_compact_its_own_history() {
    let world = World::start(&[]).await;
    for turn in 0..6 {
        world.ask(ANA, &format!("FACT-{turn} {}\n!get_updates {{}}", "word ".repeat(50))).await;
    }
    let status = world.tool(ANA, "context_status", json!({})).await;
    assert_eq!((&status["message_count"], &status["has_compact_summary"]), (&json!(24), &json!(false)));
    assert_eq!(world.tool(ANA, "compact_history", json!({ "mode": "strip" })).await["turns_compacted"], 3);
    assert_has!(world.tool(ANA, "compact_history", json!({ "mode": "shred" })).await["error"], "mode");

    let result = world.tool(ANA, "compact_history", json!({ "mode": "summarize", "keep_last": 2 })).await;
    assert_eq!(result["turns_compacted"], 7);
    assert!(result["after_tokens"].as_u64() < result["before_tokens"].as_u64());
    assert_has!(world.model.last_chat().system(), "FACT-0", "FACT-5");
    assert_lacks!(world.model.last_chat().body, "word word");
    assert_eq!(world.tool(ANA, "context_status", json!({})).await["has_compact_summary"], true);
}

#[tokio::test]
async fn notes_written_during_a_new_conversation_do_not_bring_the_old_one_back() {
    let world = World::start(&[AUTO_CONSENT]).await;
    let is_notes = |request: &model::Request| !request.is_chat() && !request.is_summary();
    let gate = world.model.hold(is_notes);
    for turn in 0..24 {
        world.ask(ANA, &format!("FACT-{turn}")).await;
    }
    until("compaction to start", || world.model.requests().into_iter().find(is_notes)).await;
    world.ask(ANA, "/new").await;
    world.ask(ANA, "fresh").await;
    gate.open();
    world.settle().await;
    world.ask(ANA, "still fresh").await;
    assert_lacks!(world.model.last_chat().body, "FACT");
}

fn random_exchange(random: &mut fastrand::Rng) -> Exchange {
    let words = |random: &mut fastrand::Rng| "é".repeat(random.usize(1..300));
    let mut work = Vec::new();
    for step in 0..random.usize(0..3) {
        let ids: Vec<String> = (0..random.usize(1..4)).map(|index| format!("{step}-{index}")).collect();
        let calls: Vec<Value> =
            ids.iter().map(|id| call(0, id, "get_updates", "{}")["tool_calls"][0].clone()).collect();
        work.push(json!({ "role": "assistant", "content": null, "tool_calls": calls }));
        work.extend(
            ids.iter().map(|id| json!({ "role": "tool", "tool_call_id": id, "content": words(random) })),
        );
    }
    Exchange {
        asked: words(random),
        work: serde_json::from_value(work.into()).unwrap(),
        answer: words(random),
        ..Exchange::default()
    }
}

#[test]
fn trimming_to_any_budget_keeps_the_newest_and_never_parts_a_call_from_its_result() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let all: Vec<Exchange> = (0..random.usize(0..14))
            .map(|seq| Exchange { seq: seq as i64, ..random_exchange(&mut random) })
            .collect();
        let size = |exchanges: &[Exchange]| {
            window::messages(exchanges).map(|message| message.tokens()).sum::<usize>()
        };
        for room in (0..size(&all) + 200).step_by(97) {
            let kept = window::fit(&all, room);
            let messages: Vec<Value> =
                window::messages(kept).map(|message: Message| json!(message)).collect();
            assert_eq!(check_history(&messages), Ok(()), "seed {seed}");
            assert!(size(kept) <= room, "seed {seed}");
            assert!(kept.is_empty() || kept.last().unwrap().seq == all.last().unwrap().seq, "seed {seed}");
            assert!(
                kept.len() == all.len() || size(&all[all.len() - kept.len() - 1..]) > room,
                "seed {seed}: more would fit"
            );

            let left: Vec<Exchange> = all[window::to_fold(&all, window::KEPT, room)..]
                .iter()
                .map(|exchange| Exchange { work: Vec::new(), ..exchange.clone() })
                .collect();
            assert!(
                left.len() <= window::KEPT && !window::is_crowded(&left, room),
                "seed {seed}: it would compact again at once"
            );
        }
    }
}

#[test]
fn abridging_keeps_the_members_words_and_all_that_is_specific() {
    use appliance::engine::window;
    let answer =
        "How lovely! I'm glad. Try `ana-27`. She is in Porto. It costs 5. Do you row? 東京がいい。Good luck.";
    let exchanges = [appliance::engine::history::Exchange {
        asked: "So. Nice.".into(),
        answer: answer.into(),
        ..Default::default()
    }];
    let [notes, summary] = [window::is_specific, window::is_question]
        .map(|matter| window::abridged(&exchanges, matter).remove(0));
    assert_eq!((notes.asked.as_str(), notes.answer.as_str()), ("So. Nice.", &answer[22..]));
    assert_eq!(summary.answer, "Do you row? Good luck.");
}
