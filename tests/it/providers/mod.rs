//! The built-in engine against the ways that real providers differ and fail.

mod dialects;
mod refusals;
mod streams;

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::model::{Gate, call, frame, text};
use crate::support::*;

fn complaint(status: u16, message: &str) -> Reply {
    Reply::Error(status, json!({ "error": { "message": message } }))
}

fn events(body: String) -> Reply {
    Reply::Raw { status: 200, content_type: "text/event-stream", body }
}

fn guests(count: usize) -> Vec<User> {
    (1..=count).map(|id| User { id: id as i64, name: "Guest" }).collect()
}

#[tokio::test]
async fn parallel_calls_stay_intact_however_they_are_streamed() {
    let world = World::start(&[]).await;
    let part = |fields: Value| json!({ "tool_calls": [fields] });
    let named = |arguments: Value| json!({ "name": "search_users", "arguments": arguments });
    let more = |arguments: &str| json!({ "arguments": arguments });
    let (a, b) = (r#"{"query":"a"}"#, r#"{"query":"b"}"#);
    let styles = [
        ("one index for both", vec![call(0, "a", "search_users", a), call(0, "b", "search_users", b)]),
        ("one id for both", vec![call(0, "a", "search_users", a), call(1, "a", "search_users", b)]),
        (
            "neither index nor id",
            vec![
                part(json!({ "function": named(a.into()) })),
                part(json!({ "function": named(json!({ "query": "b" })) })),
            ],
        ),
        (
            "no index, and an empty id to continue",
            vec![
                part(json!({ "id": "a", "function": named(a[..5].into()) })),
                part(json!({ "id": "", "function": more(&a[5..]) })),
                part(json!({ "id": "b", "function": named(b[..5].into()) })),
                part(json!({ "id": "", "function": more(&b[5..]) })),
            ],
        ),
        (
            "interleaved, with the name repeated",
            vec![
                call(0, "a", "search_users", ""),
                call(1, "b", "search_users", &b[..5]),
                part(json!({ "index": 0, "function": named(a.into()) })),
                part(json!({ "index": 1, "id": null, "function": more(&b[5..]) })),
            ],
        ),
    ];
    for (style, deltas) in styles {
        world.model.replies([Reply::Deltas(deltas)]);
        world.ask(ANA, "go").await;
        let request = world.model.last_chat();
        let calls =
            request.messages().iter().rev().find_map(|message| message["tool_calls"].as_array()).unwrap();
        assert_eq!(
            calls.iter().map(|call| &call["function"]["arguments"]).collect::<Vec<_>>(),
            [a, b],
            "{style}"
        );
        assert_eq!(request.results(), [r#"{"members":[]}"#; 2], "{style}");
    }
}

#[tokio::test]
async fn empty_and_broken_arguments_never_spoil_the_history() {
    let world = World::start(&[]).await;
    world.model.replies([Reply::Deltas(vec![
        call(0, "a", "get_community_stats", ""),
        call(1, "b", "search_users", r#"{"query": "unfinis"#),
    ])]);
    world.ask(ANA, "go").await;
    let results = world.model.last_chat().results();
    assert_has!(results[0], "published_cards");
    assert_has!(results[1], "wrong arguments");
    assert_eq!(world.ask(ANA, "again").await.text, "Heard: again");
}

#[tokio::test]
async fn signatures_and_reasoning_are_replayed_across_a_restart_and_never_shown() {
    let mut world = World::start(&[]).await;
    let signature = json!({ "google": { "thought_signature": "S1" } });
    let mut signed = call(0, "a", "get_updates", "{}");
    signed["tool_calls"][0]["extra_content"] = signature.clone();
    let detail =
        |text: &str| json!({ "reasoning_details": [{ "type": "reasoning.text", "index": 0, "text": text }] });
    let step = vec![
        json!({ "reasoning_content": "R" }),
        json!({ "reasoning_content": "1" }),
        detail("D"),
        detail("1"),
        signed,
    ];
    world.model.replies([
        Reply::Deltas(step),
        Reply::Deltas([vec![json!({ "reasoning_content": "R2" })], text("Done")].concat()),
    ]);
    assert_eq!(world.ask(ANA, "go").await.text, "Done");
    world.settle().await;
    world.restart().await;
    world.ask(ANA, "again").await;

    for request in &world.model.chats()[1..] {
        let step = &request.messages()[2];
        assert_eq!(
            (&step["tool_calls"][0]["extra_content"], &step["reasoning_content"]),
            (&signature, &json!("R1"))
        );
        assert_eq!(step["reasoning_details"], detail("D1")["reasoning_details"]);
    }
    assert_eq!(world.model.last_chat().messages()[4]["reasoning_content"], "R2");
}

#[tokio::test]
async fn a_rejected_parameter_is_switched_once_and_remembered() {
    let unsupported = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.";
    let cases = [
        (
            "max_tokens",
            400,
            json!({ "error": { "message": unsupported, "code": "unsupported_parameter", "param": "max_tokens" } }),
        ),
        (
            "max_tokens",
            400,
            json!({ "error": { "message": "'max_tokens' is too large: 4096. This model's maximum context length is 4096 tokens" } }),
        ),
        (
            "stream_options",
            422,
            json!({ "detail": [{ "type": "extra_forbidden", "loc": ["body", "stream_options"] }] }),
        ),
        ("tools", 400, json!({ "error": { "message": "gemma:2b does not support tools" } })),
        ("tools", 404, json!({ "error": { "message": "No endpoints found that support tool use." } })),
    ];
    for (index, (field, status, body)) in cases.into_iter().enumerate() {
        let world = World::start(&[]).await;
        world
            .model
            .script(move |request| request.body.get(field).map(|_| Reply::Error(status, body.clone())));
        assert_eq!(world.ask(ANA, "one").await.text, "Heard: one", "{field}");
        assert_eq!(world.ask(BEN, "two").await.text, "Heard: two");
        // A model without tools is guided from then on, which takes a call to choose and one to answer.
        assert_eq!(world.model.requests().len(), if field == "tools" { 4 } else { 3 });
        assert_eq!(world.model.last_chat().body.get("max_completion_tokens").is_some(), index == 0);
    }
}

#[tokio::test]
async fn the_summarizer_asks_for_json_as_strictly_as_the_provider_allows() {
    let world = World::start(&[SUMMARIZE_AT_ONCE]).await;
    world.model.script(|request| {
        request
            .body
            .get("response_format")
            .map(|_| complaint(400, "This response_format type is unavailable now"))
    });
    world.ask(ANA, "I build boats").await;
    assert_has!(world.telegram.next(ANA).await, "Builds boats.");
    let formats: Vec<Value> = world
        .model
        .summaries()
        .iter()
        .map(|request| request.body["response_format"]["type"].clone())
        .collect();
    assert_eq!(formats, [json!("json_schema"), json!("json_object"), Value::Null]);
}

#[tokio::test]
async fn a_model_that_takes_only_its_own_temperature_gets_none() {
    let world = World::start(&[SUMMARIZE_AT_ONCE]).await;
    let fixed = "Unsupported value: 'temperature' does not support 0.2 with this model. Only the default (1) value is supported.";
    world.model.script(move |request| {
        request.body.get("temperature").filter(|_| request.is_summary()).map(|_| complaint(400, fixed))
    });
    world.ask(ANA, "I build boats").await;
    assert_has!(world.telegram.next(ANA).await, "Builds boats.");
    let sent: Vec<Value> =
        world.model.summaries().iter().map(|request| request.body["temperature"].clone()).collect();
    assert_eq!(sent, [json!(0.2), Value::Null]);
}

#[tokio::test]
async fn history_that_a_new_provider_rejects_is_sent_as_plain_talk() {
    let world = World::start(&[]).await;
    world.tool(ANA, "get_updates", json!({})).await;
    let unsigned =
        json!([{ "error": { "code": 400, "message": "Function call is missing a thought_signature" } }]);
    world.model.script(move |request| {
        request
            .messages()
            .iter()
            .any(|message| message["role"] == "tool")
            .then(|| Reply::Error(400, unsigned.clone()))
    });
    assert_eq!(world.ask(ANA, "again").await.text, "Heard: again");
    assert_has!(world.model.last_chat().body, "Results:");
}

#[tokio::test]
async fn replies_in_other_shapes_are_understood() {
    let world = World::start(&[]).await;
    let whole = json!({ "choices": [{ "message": { "role": "assistant", "content": "Fine" }, "finish_reason": "stop" }] });
    let fine = frame(&json!({ "content": "Fine", "tool_calls": null }));
    let shapes = [
        Reply::Raw { status: 200, content_type: "application/json", body: whole.to_string() },
        events(format!(": OPENROUTER PROCESSING\n\n{fine}data: [DONE]\n\n").replace('\n', "\r\n")),
        events(format!(
            "{fine}data: {}\n\n",
            json!({ "choices": [{ "finish_reason": "stop" }], "usage": null })
        )),
        Reply::Deltas(vec![
            json!({ "content": [{ "type": "thinking", "thinking": [] }, { "type": "text", "text": "Fine" }] }),
        ]),
        Reply::Deltas(vec![json!({ "content": null, "refusal": "Fine" })]),
        Reply::Text("<think>\nLet me think.\n</think>\n\nFine".into()),
        Reply::Text("Let me think.</think>Fine".into()),
    ];
    for (index, shape) in shapes.into_iter().enumerate() {
        world.model.replies([shape]);
        assert_eq!(world.ask(ANA, "How are you?").await.text, "Fine", "shape {index}");
    }
}

#[tokio::test]
async fn passing_faults_are_retried_and_no_half_reply_is_sent() {
    let world = World::start(&[("APPLIANCE_MODEL__SILENCE_SECONDS", "2")]).await;
    let half = frame(&json!({ "content": "Half a" }));
    let mut faults = vec![
        Reply::Raw { status: 502, content_type: "text/html", body: "<h1>Bad Gateway</h1>".into() },
        events(half.clone()),
        events(format!("{half}data: {}\n\n", json!({ "error": { "code": 503, "message": "overloaded" } }))),
        events("data: <html>\n\n".into()),
        Reply::Text(String::new()),
        Reply::After(Gate::default()),
        Reply::Halting("Half a", Gate::default(), ""),
    ];
    let users = guests(faults.len());
    let mut seen = std::collections::HashSet::new();
    world.model.script(move |request| seen.insert(request.asked().to_owned()).then(|| faults.pop().unwrap()));
    for user in &users {
        world.telegram.say(*user, &format!("from {}", user.id)).await;
    }
    world.settle().await;
    for user in &users {
        assert_eq!(world.telegram.unread(*user), [format!("Heard: from {}", user.id)]);
    }
}

#[tokio::test]
async fn retry_after_is_honoured() {
    let world = World::start(&[]).await;
    world.model.replies([Reply::RetryAfter("3")]);
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
    let requests = world.model.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_millis(2990));
}

#[tokio::test]
async fn in_an_outage_turns_queue_and_the_member_is_told_once() {
    let world = World::start(&[]).await;
    world.model.script(|_| Some(complaint(503, "down for maintenance")));
    assert_has!(world.ask(ANA, "one").await, "kept your message");
    world.telegram.say(ANA, "two").await;
    world.until_part_is("model", "down").await;
    world.model.behave();
    world.settle().await;
    assert_eq!(world.telegram.unread(ANA), ["Heard: one\n\ntwo"]);
    world.until_part_is("model", "ok").await;
}

#[tokio::test]
async fn when_the_model_fails_for_good_the_member_is_told_and_the_log_says_why() {
    let world = World::start(&[]).await;
    type Case = (fn() -> Reply, &'static str);
    let cases: [Case; 4] = [
        (|| complaint(404, "model 'fake' not found"), "model 'fake' not found; check model.name"),
        (
            || {
                Reply::Error(
                    429,
                    json!({ "error": { "message": "Quota exceeded", "code": "insufficient_quota" } }),
                )
            },
            "add credit",
        ),
        (
            || Reply::Error(400, json!([{ "error": { "message": "Location not supported" } }])),
            "Location not supported",
        ),
        (
            || Reply::Raw { status: 200, content_type: "text/html", body: "<html>Sign in</html>".into() },
            "text/html, not a chat completion",
        ),
    ];
    for (index, (reply, reason)) in cases.into_iter().enumerate() {
        world.model.script(move |_| Some(reply()));
        world.telegram.say(ANA, &format!("m{index}")).await;
        assert_lacks!(world.telegram.take(ANA, "couldn't answer").await, "HTTP", "model.");
        world.app.logged(reason).await;
    }

    world.model.behave();
    assert_eq!(world.app.json(&["jobs", "retry", "--all"]).await, json!({ "retried": 4 }));
    world.telegram.take(ANA, "Heard: m0\n\nm1\n\nm2\n\nm3").await;
}

#[tokio::test]
async fn a_wrong_key_is_explained_without_being_repeated() {
    let world = World::start(&[("OPENAI_API_KEY", "sk-CANARY-wrong")]).await;
    assert_has!(world.ask(ANA, "hi").await, "couldn't answer");
    world.app.logged("Incorrect API key provided: Bearer ********; check model.key").await;
}

#[tokio::test]
async fn a_server_with_one_model_needs_no_name() {
    let world = World::start(&[("APPLIANCE_MODEL__NAME", "")]).await;
    world.model.offer(&["small", "large"]);
    assert_has!(world.ask(ANA, "hi").await, "couldn't answer");
    world.app.logged("set model.name; the provider offers [small, large]").await;
    world.model.offer(&["only"]);
    world.ask(ANA, "hi").await;
    assert_eq!(world.model.last_chat().body["model"], "only");
}

#[tokio::test]
async fn words_written_beside_a_tool_call_reach_the_member_once() {
    let world = World::start(&[]).await;
    let beside = |words: &str| {
        Reply::Deltas([text(words), vec![call(0, "a", "save_insight", r#"{"insight":"Potter"}"#)]].concat())
    };
    let cases = [
        (
            vec![beside("Try stoneware."), Reply::Text("Anything else?".into())],
            "Try stoneware.\n\nAnything else?",
        ),
        (vec![beside("Try porcelain."), Reply::Text(String::new())], "Try porcelain."),
        (vec![beside("Try raku."), Reply::Text("Try raku. Really.".into())], "Try raku. Really."),
        (vec![beside(""), Reply::Text(String::new()), Reply::Text("Noted.".into())], "Noted."),
    ];
    for (replies, expected) in cases {
        world.model.replies(replies);
        assert_eq!(world.ask(ANA, "Which clay?").await.text, expected);
    }
    assert_eq!(world.model.last_chat().body["tool_choice"], "none");
    assert_eq!(world.model.last_chat().body.to_string().matches("stoneware").count(), 1);
}

#[tokio::test]
async fn a_providers_error_never_carries_a_members_words_into_the_log() {
    let world = World::start(&[]).await;
    let errors = [
        "1 validation error: {'input': 'PLUM-7'}",
        "error rendering the prompt: raw='PLUM-7 said'",
        "cannot handle I am quitting PLUM-7 today",
    ];
    for error in errors {
        world.model.replies([complaint(400, error)]);
        assert_has!(world.ask(ANA, "I am quitting PLUM-7 today").await, "couldn't answer");
    }
    let told = format!("{} {}", world.app.log(), world.app.json(&["jobs"]).await);
    assert_has!(told, "1 validation error", "error rendering the prompt", "cannot handle");
    assert_lacks!(told, "PLUM-7");
}

#[tokio::test]
async fn a_message_that_always_gets_a_500_does_not_block_its_member() {
    let world = World::start(&[]).await;
    world
        .model
        .script(|request| request.asked().contains("poison").then(|| complaint(500, "template error")));
    world.telegram.say(ANA, "poison").await;
    world.telegram.take(ANA, "couldn't answer").await;
    world.telegram.say(ANA, "hi").await;
    world.telegram.take(ANA, "Heard: hi").await;
}

#[tokio::test]
async fn a_new_conversation_does_not_wait_out_a_stuck_turn() {
    let world = World::start(&[]).await;
    world.model.script(|request| request.asked().contains("poison").then(|| complaint(502, "upstream died")));
    for text in ["poison", "/new", "hi"] {
        world.telegram.say(ANA, text).await;
    }
    world.telegram.take(ANA, "Heard: hi").await;
}

#[tokio::test]
async fn a_cut_reply_is_marked_and_reasoning_without_an_opening_tag_stays_out_of_drafts() {
    let world = World::start(&[]).await;
    let cut =
        json!({ "choices": [{ "delta": { "content": "Mind `</think>` and" }, "finish_reason": "length" }] });
    let gate = Gate::default();
    world.model.replies([
        events(format!("data: {cut}\n\n")),
        Reply::Text("Hm.</think>One".into()),
        Reply::Halting("Hm. So", gate.clone(), "</think>Two"),
    ]);
    assert_eq!(world.ask(ANA, "a").await.text, "Mind </think> and […]");
    world.ask(ANA, "b").await;
    let typed = world.telegram.calls("sendChatAction").len();
    world.telegram.say(ANA, "c").await;
    world.telegram.called("sendChatAction", typed + 2).await;
    gate.open();
    assert_eq!(world.telegram.next(ANA).await.text, "Two");
    assert!(world.telegram.calls("sendMessageDraft").iter().all(|draft| draft.params["text"] == "Two"));
}
