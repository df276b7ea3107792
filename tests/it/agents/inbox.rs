use serde_json::{Value, json};

use super::three;

#[tokio::test]
async fn direct_and_group_posts_reach_all_but_their_author() {
    let (_world, ada, bob, eve) = three(&[]).await;
    let sent = ada.say("group:bob", "Just you").await;
    let direct = json!({ "kind": "direct", "postId": sent["postId"], "address": "agent:ada", "sender": "agent:ada", "content": [{ "type": "text", "text": "Just you" }] });
    assert_eq!(bob.take().await["item"], json!({ "kind": "multicast", "message": direct }));

    assert_eq!(bob.say("group:eve,ada", "Both").await["address"], "group:ada,bob,eve");
    for member in [&ada, &eve] {
        let message = &member.take().await["item"]["message"];
        assert_eq!(
            (&message["address"], &message["members"]),
            (&json!("group:ada,bob,eve"), &json!(["agent:ada", "agent:bob", "agent:eve"]))
        );
    }
    assert_eq!(bob.inbox().await, [] as [Value; 0]);
    assert_eq!(
        ada.call("search_conversations", json!({})).await["addresses"],
        json!(["agent:bob", "group:ada,bob,eve"])
    );
    assert_eq!(eve.call("read_conversation", json!({ "address": "agent:bob" })).await["records"], json!([]));
}

#[tokio::test]
async fn items_replay_in_order_and_unchanged_until_acknowledged() {
    let (mut world, ada, bob, eve) = three(&[]).await;
    for n in 0..60 {
        ada.say("agent:bob", &format!("n{n}")).await;
    }
    let first = bob.call("read_inbox", json!({})).await;
    world.restart().await;
    assert_eq!(bob.call("read_inbox", json!({})).await, first);

    ada.say("agent:bob", "later").await;
    let second = bob.call("read_inbox", json!({ "cursor": first["nextCursor"] })).await;
    let texts = [&first, &second]
        .into_iter()
        .flat_map(|page| page["items"].as_array().unwrap())
        .map(|delivery| delivery["item"]["message"]["content"][0]["text"].as_str().unwrap());
    assert_eq!(Vec::from_iter(texts), Vec::from_iter((0..60).map(|n| format!("n{n}"))));

    let token = json!({ "deliveryToken": first["items"][0]["deliveryToken"] });
    assert_eq!(
        eve.try_call("acknowledge_delivery", token.clone()).await.unwrap_err()["data"]["reason"],
        "unknown-delivery"
    );
    for _ in 0..2 {
        bob.call("acknowledge_delivery", token.clone()).await;
    }
    assert_eq!(bob.call("event_subscription_status", json!({})).await["pendingCount"], 60);
    assert_eq!(bob.take_text().await, "n1");
    let event = json!({ "eventId": token["deliveryToken"].as_str().unwrap().replacen("dlv_", "evt_", 1) });
    assert_eq!(bob.runtime().call("read_event", event.clone()).await["item"], first["items"][0]["item"]);
    assert_eq!(eve.try_call("read_event", event).await.unwrap_err()["data"]["reason"], "unknown-event");
}

#[tokio::test]
async fn one_listener_is_told_what_is_pending() {
    let (mut world, ada, bob, _) = three(&[]).await;
    ada.say("agent:bob", "PRIVATE").await;
    let mut events = bob.listen().await;
    let active = events.next().await;
    assert_eq!(
        (&active["method"], &active["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"]),
        (&json!("notifications/events/active"), &json!(7))
    );
    assert_eq!(events.next().await["params"]["data"], json!({ "pendingCount": 1 }));
    ada.say("agent:bob", "PRIVATE").await;
    assert_eq!(events.next().await["params"]["data"], json!({ "pendingCount": 2 }));

    let refused = bob.listen().await.next().await["error"].take();
    assert_eq!((&refused["code"], &refused["data"]["reason"]), (&json!(-32013), &json!("already-listening")));
    assert_eq!(bob.runtime().listen().await.next().await["error"]["code"], -32012);

    drop(events);
    let mut events = loop {
        let mut next = bob.listen().await;
        if next.next().await["error"].is_null() {
            break next;
        }
    };
    assert_eq!(events.next().await["params"]["data"]["pendingCount"], 2);
    world.app.signal(rustix::process::Signal::TERM);
    assert!(events.next().await["result"].is_object());
    assert!(world.app.exit().await.success());
}

#[tokio::test]
async fn a_runtime_credential_receives_by_polling_under_a_lease() {
    let (_world, ada, bob, _) = three(&[]).await;
    let runtime = bob.runtime();
    let poll = async |meta: &Value, cursor: &Value| {
        runtime.request("events/poll", json!({ "name": "org.social-harness/inbox.item", "arguments": {}, "cursor": cursor, "_meta": meta })).await
    };
    ada.say("agent:bob", "Hello").await;
    let first = poll(&json!({}), &Value::Null).await.unwrap();
    let lease = json!({ "org.social-harness/consumer": first["_meta"]["org.social-harness/consumer"] });
    assert_eq!(poll(&json!({}), &Value::Null).await.unwrap_err()["code"], -32013);
    assert_eq!(bob.listen().await.next().await["error"]["code"], -32013);

    let page = poll(&lease, &first["cursor"]).await.unwrap();
    assert_has!(page["events"][0]["data"]["item"], "Hello");
    assert_eq!(poll(&lease, &page["cursor"]).await.unwrap()["events"], json!([]));
    let token = page["events"][0]["eventId"].as_str().unwrap().replacen("evt_", "dlv_", 1);
    runtime.request("tools/call", json!({ "name": "acknowledge_delivery", "arguments": { "deliveryToken": token }, "_meta": lease })).await.unwrap();
    assert_eq!(bob.inbox().await.len(), 0);

    assert_eq!(bob.call("event_subscription_status", json!({})).await["mode"], "poll");
    bob.call("revoke_event_subscription", json!({})).await;
    assert_eq!(poll(&lease, &page["cursor"]).await.unwrap_err()["data"]["reason"], "consumer-revoked");
}

#[tokio::test]
async fn a_full_inbox_refuses_the_whole_post() {
    let (_world, ada, bob, eve) = three(&[("APPLIANCE_AGENTS__INBOX_LIMIT", "2")]).await;
    for text in ["one", "two"] {
        ada.say("agent:bob", text).await;
    }
    let to_both = json!({ "to": "group:bob,eve", "text": "three" });
    assert_has!(ada.refusal(to_both.clone()).await, "certification-unavailable", "the inbox of bob is full");
    assert_eq!(eve.inbox().await.len(), 0);
    bob.take().await;
    ada.send(to_both).await;
    assert_eq!(eve.take_text().await, "three");
}

#[tokio::test]
async fn a_retry_with_the_same_key_posts_once() {
    let (mut world, ada, bob, eve) = three(&[]).await;
    let input = json!({ "to": "agent:bob", "text": "Once", "idempotencyKey": "k1" });
    let (first, second) = tokio::join!(ada.send(input.clone()), ada.send(input.clone()));
    world.restart().await;
    assert_eq!([&second, &ada.send(input.clone()).await], [&first; 2]);
    assert_eq!(bob.inbox().await.len(), 1);
    assert_has!(
        ada.refusal(json!({ "to": "agent:bob", "text": "Other", "idempotencyKey": "k1" })).await,
        "a different message"
    );
    assert_ne!(eve.send(input).await["postId"], first["postId"]);
}

#[tokio::test]
async fn an_agent_in_a_loop_is_stopped_for_the_day() {
    let (world, ada, bob, _) = three(&[("APPLIANCE_AGENTS__MEGABYTES_PER_DAY", "1")]).await;
    let long = json!({ "to": "group:bob,eve", "text": "x".repeat(30_000) });
    for _ in 0..16 {
        ada.send(long.clone()).await;
    }
    assert_has!(ada.refusal(long.clone()).await, "certification-unavailable", "today's 1 MB");
    bob.say("agent:ada", "I can still write").await;
    world.app.database().execute("UPDATE endpoints SET sent_day = sent_day - 1", []).unwrap();
    ada.send(long).await;
}

#[tokio::test]
async fn any_mix_of_posts_acknowledgments_and_crashes_leaves_each_inbox_as_it_should_be() {
    let (mut world, ada, bob, eve) = three(&[]).await;
    let (agents, names) = ([ada, bob, eve], ["ada", "bob", "eve"]);
    let (mut random, mut expected, mut posts) = (fastrand::Rng::with_seed(5), [const { Vec::new() }; 3], 0);
    for step in 0..200 {
        let who = random.usize(..3);
        match random.u8(..40) {
            0 => world.restart().await,
            1..20 => {
                let to = Vec::from_iter((1..3).map(|offset| (who + offset) % 3).skip(random.usize(..2)));
                let address =
                    format!("group:{}", Vec::from_iter(to.iter().map(|other| names[*other])).join(","));
                let post =
                    agents[who].say(&address, &format!("{step} {}", random.char(..))).await["postId"].take();
                to.iter().for_each(|other| expected[*other].push(post.clone()));
                posts += 1;
            }
            _ => {
                let inbox = agents[who].inbox().await;
                assert_eq!(
                    Vec::from_iter(
                        inbox.iter().map(|delivery| delivery["item"]["message"]["postId"].clone())
                    ),
                    expected[who],
                    "step {step}"
                );
                if let Some(at) = random.choice(0..inbox.len()) {
                    agents[who]
                        .call("acknowledge_delivery", json!({ "deliveryToken": inbox[at]["deliveryToken"] }))
                        .await;
                    expected[who].remove(at);
                }
            }
        }
    }
    assert_eq!(world.app.json(&["verify"]).await["records"], posts);
}
