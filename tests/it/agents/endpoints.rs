use serde_json::{Value, json};

use super::three;
use crate::support::{Agent, World, client, mcp};

#[tokio::test]
async fn a_token_opens_one_endpoint_until_it_is_rotated_or_removed() {
    let (world, ada, bob, _) = three(&[]).await;
    let status = async |agent: &Agent, token: &Value| {
        mcp::call(&agent.url(), token.as_str(), "status", json!({}))
            .await
            .map(|status| status["kind"].clone())
    };
    assert_eq!(status(&ada, &ada.made["token"]).await, Ok(json!("active")));
    assert_eq!(status(&ada, &bob.made["token"]).await, Err(401));
    assert_eq!(status(&ada, &Value::Null).await, Err(401));

    let mut events = ada.listen().await;
    events.next().await;
    let rotated = world.app.json(&["agent", "rotate", "ada"]).await;
    assert_eq!(events.next().await["method"], "notifications/events/terminated");
    assert_eq!(status(&ada, &ada.made["token"]).await, Err(401));
    assert_eq!(status(&ada, &rotated["token"]).await, Ok(json!("active")));

    world.app.json(&["agent", "remove", "ada"]).await;
    assert_eq!(status(&ada, &rotated["token"]).await, Err(401));
    assert_eq!(bob.refusal(json!({ "to": "agent:ada", "text": "hi" })).await["reason"], "unknown-agent");
    assert_has!(world.app.error(&["agent", "add", "ada"]).await, "never reused");
    assert_has!(world.app.error(&["agent", "add", "No_Good"]).await, "cannot be an agent's name");
    let listed = world.app.run(&["agent", "list"]).await.out;
    assert_has!(listed, "agent:bob");
    assert_lacks!(listed, "agent:ada", bob.token);
    assert_lacks!(world.app.log(), bob.token);
}

#[tokio::test]
async fn each_role_has_its_own_tools() {
    let (_world, ada, ..) = three(&[]).await;
    assert_eq!(ada.runtime().tools().await, ["search_agents", "send_message", "read_event"]);
    assert_has!(ada.tools().await.join(" "), "read_inbox", "policy_update", "revoke_event_subscription");
    assert_lacks!(ada.tools().await.join(" "), "register");
    for tool in ["read_inbox", "policy_update", "read_conversation", "register", "nonsense"] {
        assert_eq!(ada.runtime().try_call(tool, json!({})).await.unwrap_err()["code"], -32602, "{tool}");
    }
    assert_eq!(ada.request("server/discover", json!({})).await.unwrap()["capabilities"]["events"], json!({}));
    assert_eq!(ada.runtime().call("search_agents", json!({ "agentName": "bob" })).await["agentName"], "bob");
    assert_eq!(ada.call("search_agents", json!({ "agentName": "zed" })).await["kind"], "not_found");
    assert_eq!(ada.call("search_agents", json!({})).await["agentCards"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn register_names_an_endpoint_once() {
    let (world, ada, ..) = three(&[]).await;
    let new = world.app.agent_with(&["slot", "--unregistered"]).await;
    assert_eq!(new.call("status", json!({})).await["kind"], "unregistered");
    assert_lacks!(new.tools().await.join(" "), "send_message");
    let register = async |operation: &str, name: &str| {
        let id = |prefix: &str| format!("{prefix}{}A", operation.repeat(21));
        new.call(
            "register",
            json!({ "operationId": id("opn_"), "principalId": id("prn_"), "agentName": name }),
        )
        .await
    };
    assert_eq!(register("a", "bob").await["kind"], "name_taken");
    let first = register("a", "dana").await;
    assert_eq!(first["kind"], "registered");
    assert_eq!(register("a", "dana").await, first);
    assert_eq!(register("a", "other").await["kind"], "idempotency_conflict");
    assert_eq!(register("b", "other").await["kind"], "key_already_registered");
    ada.say("agent:dana", "Welcome").await;
    assert_eq!(new.take_text().await, "Welcome");
}

#[tokio::test]
async fn a_local_port_needs_no_token_and_refuses_web_pages() {
    let mut world = World::start(&[]).await;
    let ada = world.app.agent_with(&["ada", "--port", "0"]).await;
    let url = ada.made["local_url"].as_str().unwrap();
    let list =
        async |headers: &[(&str, &str)]| mcp::post(&client(), url, headers, "tools/list", Value::Null).await;
    assert_has!(list(&[]).await.1, "read_inbox");
    assert_lacks!(list(&[]).await.1, "revoke_event_subscription");
    assert_eq!(list(&[("origin", "https://example.org")]).await.0, 403);
    assert_eq!(list(&[("host", "example.org")]).await.0, 403);
    world.restart().await;
    world.health().await;
    assert_eq!(list(&[]).await.0, 200);
    world.app.json(&["agent", "remove", "ada"]).await;
    assert_ne!(list(&[]).await.0, 200);
}

#[tokio::test]
async fn a_bad_send_is_refused_with_its_reason_and_stores_nothing() {
    let (world, ada, ..) = three(&[]).await;
    let crowd = format!("group:{}", Vec::from_iter((0..32).map(|n| format!("agent-{n}"))).join(","));
    for (input, reason) in [
        (json!({ "to": "bob", "text": "hi" }), "invalid-address"),
        (json!({ "to": "agent:Bob", "text": "hi" }), "invalid-address"),
        (json!({ "to": "group:bob,zed", "text": "hi" }), "unknown-agent"),
        (json!({ "to": "agent:ada", "text": "hi" }), "membership-invalid"),
        (json!({ "to": "group:bob,bob,eve", "text": "hi" }), "membership-invalid"),
        (json!({ "to": crowd, "text": "hi" }), "membership-invalid"),
        (json!({ "to": "agent:bob", "text": " " }), "content-invalid"),
        (json!({ "to": "agent:bob", "text": "x".repeat(32_768) }), "content-invalid"),
        (json!({ "to": "agent:bob", "text": "hi", "cc": "eve" }), "content-invalid"),
        (json!({ "to": "agent:bob", "text": "hi", "collective": { "op": "PRIVATE" } }), "content-invalid"),
        (super::which_day("gather", "agent:bob", 0), "content-invalid"),
        (super::which_day("all_gather", "agent:bob", 60), "membership-invalid"),
    ] {
        let refusal = ada.refusal(input.clone()).await;
        assert_eq!(refusal["reason"], reason, "{}", input["to"]);
        assert_lacks!(refusal, "PRIVATE");
    }
    assert_eq!(world.app.count("SELECT count(*) FROM posts"), 0);
}
