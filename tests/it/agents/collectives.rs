use serde_json::{Value, json};

use super::{answer, answered, three, which_day};

#[tokio::test]
async fn a_gather_survives_a_crash_and_gives_its_requester_one_result() {
    let (mut world, ada, bob, eve) = three(&[]).await;
    let id = ada.send(which_day("gather", "group:eve,bob", 600)).await["operationId"].take();
    let request = bob.take().await["item"].take();
    assert_eq!(
        [&request["kind"], &request["id"], &request["to"], &request["question"]],
        [&json!("collectiveRequest"), &id, &json!("agent:ada"), &json!("Which day?")]
    );

    let refused = bob.refusal(answer("agent:ada", json!({ "day": "sun", "mood": "fine" }))).await;
    assert_has!(refused["failure"], "answer-invalid", r#""field":"day""#, "unexpected");
    bob.send(answer("agent:ada", json!({ "day": "tue" }))).await;
    assert_eq!(
        bob.refusal(answer("agent:ada", json!({ "day": "mon" }))).await["failure"]["kind"],
        "request-answered"
    );
    assert_eq!(ada.inbox().await.len(), 0);

    world.restart().await;
    eve.take().await;
    eve.send(json!({ "to": "agent:ada", "collectiveResponse": { "action": "decline" } })).await;
    let result = ada.take().await["item"].take();
    assert_eq!((&result["id"], &result["closedBy"]), (&id, &json!("settled")));
    assert_eq!(
        result["outcomes"],
        json!([answered("bob", json!({ "day": "tue" })), { "member": "agent:eve", "outcome": { "kind": "declined" } }])
    );
    world.settle().await;
    assert_eq!([ada.inbox().await.len(), bob.inbox().await.len(), eve.inbox().await.len()], [0; 3]);
    assert_eq!(
        ada.call("search_conversations", json!({})).await["addresses"],
        json!(["agent:bob", "agent:eve"])
    );
}

#[tokio::test]
async fn an_all_gather_hides_answers_until_it_gives_everyone_the_same_result() {
    let (world, ada, bob, eve) = three(&[]).await;
    let group = "group:ada,bob,eve";
    ada.send(which_day("all_gather", "group:bob,eve", 600)).await;
    assert_eq!(bob.take().await["item"]["to"], group);
    eve.take().await;
    bob.send(answer(group, json!({ "day": "tue" }))).await;
    let history = async || eve.call("read_conversation", json!({ "address": group })).await;
    assert_lacks!(history().await, "accept");

    eve.send(answer(group, json!({ "day": "mon" }))).await;
    let result = ada.take().await["item"].take();
    assert_eq!(
        result["outcomes"],
        json!([answered("bob", json!({ "day": "tue" })), answered("eve", json!({ "day": "mon" }))])
    );
    assert_eq!([&bob.take().await["item"], &eve.take().await["item"]], [&result; 2]);
    assert_has!(history().await, r#""day":"tue""#, r#""kind":"close""#);
    assert_eq!(world.app.json(&["verify"]).await["records"], 4);
}

#[tokio::test]
async fn a_deadline_closes_it_even_across_a_restart() {
    let (mut world, ada, bob, _) = three(&[]).await;
    ada.send(which_day("gather", "agent:bob", 1)).await;
    world.restart().await;
    let result = ada.take().await["item"].take();
    assert_eq!(
        (&result["closedBy"], &result["outcomes"][0]["outcome"]["kind"]),
        (&json!("deadline"), &json!("no-answer"))
    );
    assert_eq!(
        bob.refusal(answer("agent:ada", json!({ "day": "mon" }))).await["failure"]["kind"],
        "request-expired"
    );
}

#[tokio::test]
async fn refusals_name_their_kind_and_can_go_to_the_inbox() {
    let (world, ada, bob, _) = three(&[]).await;
    let kind = |refusal: Value| refusal["failure"]["kind"].clone();
    let monday = answer("agent:ada", json!({ "day": "mon" }));
    assert_eq!(kind(bob.refusal(monday.clone()).await), "request-none");
    assert_eq!(
        ada.refusal(which_day("gather", "group:bob,zed", 60)).await["failure"]["members"],
        json!([{ "member": "agent:zed", "reason": "unknown-agent" }])
    );
    let mut nested = which_day("gather", "agent:bob", 60);
    for field in [
        json!({ "type": "boolean", "title": 5 }),
        json!({ "type": "array", "items": { "enum": ["a"] }, "minItems": 3 }),
        json!({ "type": "object" }),
    ] {
        nested["collective"]["requestedSchema"]["properties"]["day"] = field;
        assert_eq!(kind(ada.refusal(nested.clone()).await), "schema-invalid");
    }
    assert_eq!(world.app.count("SELECT count(*) FROM posts"), 0);

    let inbound = json!({ "name": "send_message", "arguments": { "input": nested }, "_meta": { "org.social-harness/send": { "failureDelivery": "inbound" } } });
    let id = ada.request("tools/call", inbound).await.unwrap()["structuredContent"]["operationId"].take();
    let failed = ada.take().await["item"].take();
    assert_eq!((&failed["kind"], &failed["id"]), (&json!("operationFailed"), &id));

    let older = ada.send(which_day("gather", "agent:bob", 600)).await["operationId"].take();
    ada.send(which_day("gather", "agent:bob", 600)).await;
    assert_eq!(kind(bob.refusal(monday.clone()).await), "request-ambiguous");
    let mut named = monday;
    named["collectiveResponse"]["id"] = older.clone();
    bob.send(named).await;
    assert_eq!(ada.take().await["item"]["id"], older);
}

#[tokio::test]
async fn every_kind_of_field_is_checked() {
    let (_world, ada, bob, _) = three(&[]).await;
    let fields = [
        (json!({ "type": "string", "minLength": 2, "maxLength": 3 }), json!("äöü"), json!("abcd")),
        (json!({ "type": "string", "format": "email" }), json!("a@example.org"), json!("a at b")),
        (json!({ "type": "string", "format": "uri" }), json!("https://example.org"), json!("example")),
        (json!({ "type": "string", "format": "date" }), json!("2028-02-29"), json!("2027-02-29")),
        (
            json!({ "type": "string", "format": "date-time" }),
            json!("2027-01-02T03:04:05Z"),
            json!("2027-01-02"),
        ),
        (json!({ "type": "integer", "minimum": 1 }), json!(1), json!(1.5)),
        (json!({ "type": "number", "maximum": 2 }), json!(1.5), json!(2.1)),
        (json!({ "type": "boolean" }), json!(false), json!("no")),
        (json!({ "type": "string", "oneOf": [{ "const": "a", "title": "A" }] }), json!("a"), json!("A")),
        (
            json!({ "type": "array", "items": { "type": "string", "enum": ["a", "b"] }, "maxItems": 1 }),
            json!(["b"]),
            json!(["a", "b"]),
        ),
    ];
    for (field, fits, misfits) in fields {
        let mut request = which_day("gather", "agent:bob", 600);
        request["collective"]["requestedSchema"]["properties"]["day"] = field.clone();
        ada.send(request).await;
        assert_eq!(
            bob.refusal(answer("agent:ada", json!({ "day": misfits }))).await["failure"]["fields"][0]["reason"],
            "invalid",
            "{field}"
        );
        assert_eq!(
            bob.refusal(answer("agent:ada", json!({}))).await["failure"]["fields"][0]["reason"],
            "missing"
        );
        bob.send(answer("agent:ada", json!({ "day": fits }))).await;
        assert_eq!(ada.take().await["item"]["outcomes"][0], answered("bob", json!({ "day": fits })));
    }
}

#[tokio::test]
async fn no_one_waits_for_a_removed_agent_and_erasing_reaches_inboxes() {
    let (world, ada, bob, eve) = three(&[]).await;
    ada.send(which_day("gather", "agent:eve", 600)).await;
    eve.take().await;
    let mut request = which_day("all_gather", "group:ada,bob", 600);
    request["text"] = "PRIVATE".into();
    eve.send(request).await;
    world.app.json(&["agent", "remove", "eve", "--erase"]).await;
    let inboxes = json!([ada.inbox().await, bob.inbox().await]);
    assert_has!(inboxes[0], "no-answer");
    assert_lacks!(inboxes, "PRIVATE");
    world.app.json(&["verify"]).await;
}
