//! Oddities in a stream, which must not cost a good answer.

use serde_json::{Value, json};

use super::events;
use crate::support::model::{call, frame};
use crate::support::*;

fn data(frame: Value) -> String {
    format!("data: {frame}\n\n")
}

#[tokio::test]
async fn harmless_oddities_cost_neither_the_answer_nor_a_second_call() {
    let world = World::start(&[]).await;
    let (fi, ne) = (frame(&json!({ "content": "Fi" })), frame(&json!({ "content": "ne" })));
    let stop = data(json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }] }));
    let amid = |oddity: &str| events(format!("{fi}{oddity}{ne}{stop}data: [DONE]\n\n"));
    let whole =
        json!({ "choices": [{ "delta": {}, "message": { "content": "Fine" }, "finish_reason": "stop" }] });
    let labelled = |content_type, body| Reply::Raw { status: 200, content_type, body };
    let cases = [
        (
            "keep-alives",
            amid("event: ping\ndata: 2027-01-04\n\ndata: null\n\ndata:\n\ndata: {\"type\":\"ping\"}\n\n"),
        ),
        ("a filter's report", amid(&data(json!({ "choices": [], "prompt_filter_results": [] })))),
        ("an empty error", amid(&data(json!({ "error": { "message": "", "code": null } })))),
        ("odd counts", amid(&data(json!({ "usage": { "prompt_tokens": 12.0, "completion_tokens": -1 } })))),
        ("odd reasoning", amid(&frame(&json!({ "reasoning_content": {}, "reasoning_details": "" })))),
        ("a frame on several lines", amid("data: {\ndata: \"choices\": []\ndata: }\n\n")),
        ("no blank lines", events(format!("\u{feff}{fi}{ne}{stop}").replace("\n\n", "\n").trim_end().into())),
        ("the whole message again", events(format!("{fi}{ne}{}", data(whole.clone())))),
        ("an error after the end", events(format!("{fi}{ne}{stop}{}", data(json!({ "error": "no usage" }))))),
        ("a stream labelled JSON", labelled("application/json", format!("{fi}{ne}{stop}"))),
        ("JSON labelled a stream", labelled("text/event-stream", format!(": wait\n\n{whole:#}"))),
    ];
    for (index, (oddity, reply)) in cases.into_iter().enumerate() {
        world.model.replies([reply]);
        assert_eq!(world.ask(ANA, "How are you?").await.text, "Fine", "{oddity}");
        assert_eq!(world.model.requests().len(), index + 1, "{oddity}");
    }
}

#[tokio::test]
async fn a_damaged_frame_is_not_skipped_since_the_reply_would_have_a_hole() {
    let world = World::start(&[]).await;
    let (start, end) = (frame(&json!({ "content": "Do " })), frame(&json!({ "content": "come" })));
    let damaged = "data: {\"choices\":[{\"delta\":{\"content\":\"not \n\n";
    world.model.replies([events(format!("{start}{damaged}{end}data: [DONE]\n\n"))]);
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
}

#[tokio::test]
async fn arguments_encoded_twice_are_unwrapped_whatever_the_calls_index() {
    let world = World::start(&[]).await;
    let arguments = r#"{"query":"boats"}"#;
    for index in [json!(0), json!(-1), json!("0")] {
        let mut twice = call(0, "a", "search_users", &json!(arguments).to_string());
        twice["tool_calls"][0]["index"] = index;
        world.model.replies([Reply::Deltas(vec![twice])]);
        world.ask(ANA, "go").await;
        let request = world.model.last_chat();
        let step = request.messages().iter().rev().nth(1).unwrap();
        assert_eq!(step["tool_calls"][0]["function"]["arguments"], arguments);
    }
}
