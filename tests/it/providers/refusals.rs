//! Telling apart refusals that pass, that are about one sample, and that need the operator.

use std::time::Duration;

use serde_json::json;

use super::{complaint, events, guests};
use crate::support::model::frame;
use crate::support::*;

#[tokio::test]
async fn a_400_or_429_about_the_account_marks_the_model_down_and_names_the_fix() {
    let cases = [
        (400, "Your credit balance is too low to access the Anthropic API.", "add credit"),
        (429, "Your account is suspended due to insufficient balance, please recharge", "add credit"),
        (400, "You have reached your specified API usage limits.", "spending limit"),
        (429, "You have reached your API usage limits: your organization has crossed", "spending limit"),
        (400, "API key not valid. Please pass a valid API key.", "check model.key"),
        (429, "Quota exceeded for metric: free_tier_requests, limit: 0, model: pro", "no quota"),
    ];
    for (status, message, fix) in cases {
        let world = World::start(&[]).await;
        world.model.script(move |_| Some(complaint(status, message)));
        assert_has!(world.ask(ANA, "hi").await, "couldn't answer");
        world.until_part_is("model", "down").await;
        world.app.logged(fix).await;
        assert_eq!(world.model.requests().len(), 1, "{message}");
    }
}

#[tokio::test]
async fn geminis_wait_is_read_from_the_body() {
    let world = World::start(&[]).await;
    let error = json!({
        "code": 429,
        "message": "You exceeded your current quota, please check your plan and billing details. limit: 20, model: flash",
        "details": [{ "@type": "google.rpc.Help" }, { "@type": "google.rpc.RetryInfo", "retryDelay": "3s" }],
    });
    world.model.replies([Reply::Error(429, json!([{ "error": error }]))]);
    world.telegram.say(ANA, "hi").await;
    world.telegram.take(ANA, "Heard: hi").await;
    let requests = world.model.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(3));
}

#[tokio::test]
async fn a_bad_sample_is_tried_again_as_it_was_and_is_neither_shown_nor_logged() {
    let world = World::start(&[]).await;
    let groq = |code: &str| json!({ "error": { "message": "Failed", "code": code, "failed_generation": "PLUM max_tokens", "status_code": 400 } });
    let half = frame(&json!({ "content": "Let me look" }));
    let ending = |reason: &str| {
        events(format!(
            "{half}data: {}\n\ndata: [DONE]\n\n",
            json!({ "choices": [{ "finish_reason": reason }] })
        ))
    };
    let mut samples = vec![
        Reply::Error(400, groq("tool_use_failed")),
        Reply::Error(400, groq("json_validate_failed")),
        events(format!("event: error\ndata: {}\n\n", groq("output_parse_failed"))),
        events(format!(
            "{half}data: {}\n\ndata: [DONE]\n\n",
            json!({ "x_groq": { "error": "over capacity" } })
        )),
        complaint(500, "error parsing tool call: raw='PLUM', err=invalid character"),
        complaint(500, "Failed to parse input at pos 12: <tool_call> PLUM context length"),
        ending("function_call_filter: MALFORMED_FUNCTION_CALL"),
        ending("insufficient_system_resource"),
        ending("error"),
    ];
    let users = guests(samples.len());
    let mut seen = std::collections::HashSet::new();
    world
        .model
        .script(move |request| seen.insert(request.asked().to_owned()).then(|| samples.pop().unwrap()));
    for user in &users {
        world.telegram.say(*user, &format!("from {}", user.id)).await;
    }
    world.settle().await;
    for user in &users {
        assert_eq!(world.telegram.unread(*user), [format!("Heard: from {}", user.id)]);
    }
    assert_eq!(world.model.last_chat().body["max_tokens"], 4096);
    assert_lacks!(world.app.log(), "PLUM");
}
