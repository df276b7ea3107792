//! Requests that a provider refuses until they are put its way. The refusals are the providers' own.

use serde_json::{Value, json};

use super::complaint;
use crate::support::model::Request;
use crate::support::*;

const TOOLS_NEED_NO_EFFORT: &str = "Function tools with reasoning_effort are not supported for gpt in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.";
const UNVERIFIED: &str = "Your organization must be verified to stream this model.";
const RESPONSES_ONLY: &str = "This model is only supported in v1/responses and not in v1/chat/completions.";

/// What was sent to `/v1/responses`, or null for a chat completion.
fn responses(request: &Request) -> &Value {
    &request.body["responses"]
}

fn item_types(request: &Request) -> Vec<&str> {
    responses(request)["input"].as_array().unwrap().iter().filter_map(|item| item["type"].as_str()).collect()
}

/// A model like OpenAI's newest, which cannot turn its reasoning off.
fn always_reasoning(request: &Request) -> Option<Reply> {
    let refusal = match &request.body {
        body if body["responses"].get("temperature").is_some() => {
            "Unsupported parameter: 'temperature' is not supported with this model."
        }
        body if body["responses"].is_object() => return None,
        body if body.get("max_tokens").is_some() => {
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        }
        body if body["reasoning_effort"] == "none" => {
            "Unsupported value: 'reasoning_effort' does not support 'none' with this model."
        }
        _ => TOOLS_NEED_NO_EFFORT,
    };
    Some(complaint(400, refusal))
}

#[tokio::test]
async fn reasoning_is_turned_off_for_a_model_that_takes_tools_only_without_it() {
    let world = World::start(&[]).await;
    world.model.script(|request| {
        (request.body["reasoning_effort"] != "none").then(|| complaint(400, TOOLS_NEED_NO_EFFORT))
    });
    assert_eq!(world.ask(ANA, "one").await.text, "Heard: one");
    assert_eq!(world.ask(BEN, "two").await.text, "Heard: two");
    assert_eq!(world.model.requests().len(), 3);
}

#[tokio::test]
async fn a_model_that_needs_the_responses_api_calls_tools_there_and_keeps_its_reasoning() {
    let world = World::start(&[]).await;
    world.model.script(always_reasoning);
    world.ask(ANA, "!get_community_stats {}\n!search_users {\"query\":\"boats\"}").await;
    let request = world.model.last_chat();
    assert_has!(request.results()[0], "published_cards");
    assert_eq!(
        item_types(&request),
        ["reasoning", "function_call", "function_call", "function_call_output", "function_call_output"]
    );
    assert_eq!(responses(&request)["max_output_tokens"], 4096);

    let asked = world.model.requests().len();
    assert_eq!(world.ask(ANA, "again").await.text, "Heard: again");
    assert_eq!(world.model.requests().len(), asked + 1);
    assert!(!item_types(&world.model.last_chat()).contains(&"reasoning"));
    world.settle().await;
    assert_eq!(
        world.app.count("SELECT sum(prompt_tokens + completion_tokens) FROM usage WHERE member_id > 0"),
        3300
    );
}

#[tokio::test]
async fn the_responses_api_writes_summaries_and_its_reasoning_goes_to_no_other_api() {
    let mut world = World::start(&[SUMMARIZE_AT_ONCE]).await;
    world.model.script(always_reasoning);
    world.tool(ANA, "get_updates", json!({})).await;
    assert_has!(world.telegram.next(ANA).await, "Builds boats.");
    let summary = world.model.summaries().pop().unwrap();
    let format = &responses(&summary)["text"]["format"];
    assert_eq!((&format["type"], &format["schema"]["type"]), (&json!("json_schema"), &json!("object")));

    world.settle().await;
    world.model.behave();
    world.restart().await;
    world.ask(ANA, "again").await;
    assert_has!(world.model.last_chat().body, "tool_call_id");
    assert_lacks!(world.model.last_chat().body, "reasoning");
}

#[tokio::test]
async fn a_response_that_fails_is_retried_and_one_that_is_cut_is_marked() {
    let world = World::start(&[]).await;
    let half = json!({ "type": "response.output_text.delta", "delta": "Half" });
    let failed = json!({ "status": "failed", "error": { "code": "server_error", "message": "Sorry" } });
    let cut = json!({ "status": "incomplete", "incomplete_details": { "reason": "max_output_tokens" } });
    world.model.replies([
        complaint(404, RESPONSES_ONLY),
        responses::stream(&[half.clone(), json!({ "type": "response.failed", "response": failed })]),
        responses::stream(&[half, json!({ "type": "response.incomplete", "response": cut })]),
    ]);
    assert_eq!(world.ask(ANA, "hi").await.text, "Half […]");
}

#[tokio::test]
async fn an_account_that_may_not_stream_is_answered_whole_on_either_api() {
    for needs_responses in [false, true] {
        let world = World::start(&[]).await;
        world.model.script(move |request| match (&request.body, responses(request)) {
            (_, Value::Null) if needs_responses => Some(complaint(404, RESPONSES_ONLY)),
            (chat, responses) if chat["stream"] == true || responses["stream"] == true => {
                Some(complaint(400, UNVERIFIED))
            }
            _ => None,
        });
        assert_has!(world.tool(ANA, "get_community_stats", json!({})).await, "published_cards");
        assert_eq!(world.model.requests().len(), 3 + usize::from(needs_responses));
    }
}

#[tokio::test]
async fn a_provider_that_cannot_stream_json_still_gets_the_schema_and_streams_chat() {
    let world = World::start(&[SUMMARIZE_AT_ONCE]).await;
    world.model.script(|request| {
        (request.body["stream"] == true && request.is_summary())
            .then(|| complaint(400, "response_format` does not support streaming"))
    });
    world.ask(ANA, "I build boats").await;
    assert_has!(world.telegram.next(ANA).await, "Builds boats.");
    assert_eq!(world.model.summaries()[1].body["response_format"]["type"], "json_schema");
    world.ask(BEN, "hi").await;
    assert_eq!(world.model.last_chat().body["stream"], true);
}

#[tokio::test]
async fn history_without_reasoning_gets_some_for_a_provider_that_demands_it() {
    let refusals = [
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
        "thinking is enabled but reasoning_content is missing in assistant tool call message at index 2",
    ];
    for refusal in refusals {
        let world = World::start(&[]).await;
        world.tool(ANA, "get_updates", json!({})).await;
        world.model.script(move |request| {
            let lacks_it = |message: &Value| {
                message["role"] == "assistant"
                    && message["reasoning_content"].as_str().is_none_or(str::is_empty)
            };
            request.messages().iter().any(lacks_it).then(|| complaint(400, refusal))
        });
        assert_eq!(world.ask(ANA, "again").await.text, "Heard: again");
        assert_has!(world.model.last_chat().body, "tool_call_id");
    }
}

#[tokio::test]
async fn a_reply_limit_that_counts_against_the_minutes_tokens_is_lowered_and_history_stays() {
    for status in [413, 429] {
        let world = World::start(&[]).await;
        world.ask(ANA, "I keep bees").await;
        let allowance = world.model.last_chat().prompt_tokens() + 4000;
        world.model.script(move |request| {
            let requested = request.prompt_tokens() + request.body["max_tokens"].as_u64().unwrap() as usize;
            let message = format!(
                "Request too large for model `fake` on tokens per minute (TPM): Limit {allowance}, Requested {requested}, please reduce your message size and try again."
            );
            (requested > allowance).then(|| complaint(status, &message))
        });
        assert_eq!(world.ask(ANA, "again").await.text, "Heard: again");
        assert_has!(world.model.last_chat().body, "Heard: I keep bees");
        assert_eq!(world.model.requests().len(), 3);
        assert_lacks!(world.app.log(), "model's context");
    }
}
