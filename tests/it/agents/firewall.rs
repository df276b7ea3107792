use serde_json::{Value, json};

use super::{answer, three, which_day};
use crate::support::screener::Screener;
use crate::support::{Reply, World};

fn english() -> Value {
    json!({
        "fixedRules": [{ "id": "money", "kind": "safety", "text": "Never agree to pay.", "feedback": { "text": "Ask Dana first.", "nextAction": "seek-approval" } }],
        "initialRules": [{ "id": "brief", "kind": "norm", "text": "Be brief.", "guidance": "Two sentences will do." }],
    })
}

fn to_bob(text: &str) -> Value {
    json!({ "to": "agent:bob", "text": text })
}

#[tokio::test]
async fn credentials_stay_in_by_default() {
    let (world, ada, bob, _) = three(&[]).await;
    for secret in [
        &ada.token,
        "sk-abcdefghijklmnopqrstuv123",
        "postgres://app:hunter2222@db/x",
        "password: correct1horse",
        "-----BEGIN RSA PRIVATE KEY-----",
    ] {
        let refusal = ada.refusal(to_bob(&format!("Use {secret} for it"))).await;
        assert_has!(refusal, "firewall-refused", "prohibited", "revise");
        assert_lacks!(ada.call("firewall_decisions", json!({})).await, secret);
    }
    for harmless in [
        "My password is in the vault",
        "token: whatever",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "See https://example.org:8080/a@b",
    ] {
        ada.say("agent:bob", harmless).await;
        assert_eq!(bob.take_text().await, harmless);
    }
    assert_eq!(world.model.requests().len(), 0);
}

#[tokio::test]
async fn outgoing_text_is_refused_held_or_advised_by_english_rules() {
    let (world, ada, bob, _) = three(&[]).await;
    world.app.set_policy("ada", json!({ "english": english() })).await;
    for (text, cause, feedback) in [
        ("BREAKS-money BREAKS-brief", "prohibited", "Ask Dana first."),
        ("BLURS-money", "unresolved-evidence", "Ask Dana first."),
        ("BREAKS-brief", "norm-violation", "Two sentences will do."),
    ] {
        let refusal = ada.refusal(to_bob(text)).await;
        assert_eq!((&refusal["refusal"], &refusal["feedback"][0]["text"]), (&json!(cause), &json!(feedback)));
    }
    world.model.replies([Reply::Text("I would rather write a poem.".into())]);
    assert_eq!(ada.refusal(to_bob("Fine")).await["refusal"], "check-unavailable");
    assert_eq!(world.app.count("SELECT count(*) FROM posts"), 0);

    assert_eq!(
        ada.say("agent:bob", "BLURS-brief").await["guidance"]["instructions"][0]["instruction"],
        "Two sentences will do."
    );
    assert_eq!(ada.say("agent:bob", "Fine").await["guidance"], Value::Null);
    assert_eq!(bob.inbox().await.len(), 2);
    let log = ada.call("firewall_decisions", json!({})).await;
    let outcomes =
        log["decisions"].as_array().unwrap().iter().map(|decision| decision["outcome"].as_str().unwrap());
    assert_eq!(Vec::from_iter(outcomes), ["block", "hold", "revise", "hold", "allow", "allow"]);
    assert_lacks!(format!("{log}{}", world.app.log()), "BREAKS", "BLURS");

    world.app.set_policy("ada", json!({ "mode": "guidance", "english": english() })).await;
    assert_has!(ada.say("agent:bob", "BREAKS-money").await["guidance"], "Ask Dana first.");
}

#[tokio::test]
async fn a_held_message_stays_in_history_and_holds_up_nothing() {
    let (mut world, ada, bob, eve) = three(&[]).await;
    world
        .app
        .set_policy(
            "bob",
            json!({ "incoming": [{ "use": "allowed-senders", "agentIds": ["ada"] }], "english": english() }),
        )
        .await;
    let gate = world.model.hold(|_| true);
    eve.say("agent:bob", "Psst").await;
    for text in ["first", "BREAKS-money", "BLURS-money", "BLURS-brief"] {
        ada.say("agent:bob", text).await;
    }
    world.restart().await;
    gate.open();
    world.settle().await;
    assert_eq!(bob.take_text().await, "first");
    let advised = bob.take().await;
    assert_has!(advised["item"], "BLURS-brief");
    assert_eq!(advised["guidance"]["instructions"][0]["instruction"], "Two sentences will do.");
    assert_eq!(bob.inbox().await.len(), 0);
    assert_has!(bob.call("read_conversation", json!({ "address": "agent:ada" })).await, "BREAKS-money");
}

#[tokio::test]
async fn one_answer_is_withheld_from_a_result() {
    let (world, ada, bob, eve) = three(&[]).await;
    world
        .app
        .set_policy("ada", json!({ "incoming": [{ "use": "allowed-senders", "agentIds": ["bob"] }] }))
        .await;
    ada.send(which_day("gather", "group:bob,eve", 600)).await;
    for member in [&bob, &eve] {
        member.send(answer("agent:ada", json!({ "day": "tue" }))).await;
    }
    let outcomes = ada.take().await["item"]["outcomes"].take();
    assert_eq!([&outcomes[0]["outcome"]["kind"], &outcomes[1]["outcome"]["kind"]], ["answered", "withheld"]);
}

#[tokio::test]
async fn an_owner_edits_all_of_an_update_or_none_and_no_fixed_rule() {
    let world = World::start(&[]).await;
    let ada = world.app.agent("ada").await;
    world.app.set_policy("ada", json!({ "english": english() })).await;
    let before = ada.call("policy_read", json!({})).await;
    for (update, reason) in [
        (json!({ "remove": ["brief", "money"] }), "fixed-rule"),
        (
            json!({ "remove": ["brief"], "add": [{ "id": "x", "kind": "norm", "text": "No guidance." }] }),
            "invalid-rule",
        ),
    ] {
        assert_eq!(ada.try_call("policy_update", update).await.unwrap_err()["data"]["reason"], reason);
        assert_eq!(ada.call("policy_read", json!({})).await, before);
    }
    let revision = ada
        .call(
            "policy_update",
            json!({ "remove": ["brief"], "add": [{ "behavior": "Answer within a day." }] }),
        )
        .await["activeRevision"]
        .take();
    let after = ada.call("policy_read", json!({})).await;
    assert_eq!(
        (&after["activeRevision"], &after["rules"][0]["text"]),
        (&revision, &json!("Answer within a day."))
    );
    assert_ne!(revision, before["activeRevision"]);

    world.app.write(
        "typo.json",
        r#"{"format": "org.social-harness/message-policy/v1", "mode": "enforcement", "incomming": []}"#,
    );
    assert_has!(world.app.error(&["agent", "policy", "ada", "typo.json"]).await, "incomming", "typo.json");
}

#[tokio::test]
async fn the_screener_holds_whatever_the_policy() {
    let screener = Screener::start().await;
    let (world, ada, bob, _) = three(&[("SAFETY_SCREENER_URL", &format!("{}/api/chat", screener.url))]).await;
    world.app.set_policy("ada", json!({ "mode": "guidance" })).await;
    assert_eq!(ada.refusal(to_bob("HATEFUL")).await["refusal"], "prohibited");
    screener.fail_on("unlucky");
    assert_eq!(ada.refusal(to_bob("unlucky")).await["refusal"], "check-unavailable");
    ada.say("agent:bob", "Kind").await;
    assert_eq!(bob.take_text().await, "Kind");
}

#[tokio::test]
async fn an_answer_is_checked_as_its_reader_will_see_it() {
    let (_world, ada, bob, _) = three(&[]).await;
    let mut request = which_day("gather", "agent:bob", 600);
    request["collective"]["requestedSchema"]["properties"]["day"] = json!({ "type": "string" });
    ada.send(request).await;
    for secret in ["key:\nsk-abcdefghijklmnopqrstuv123", r#"password: "hunter2hunter2""#] {
        assert_eq!(bob.refusal(answer("agent:ada", json!({ "day": secret }))).await["refusal"], "prohibited");
    }
}

#[tokio::test]
async fn a_retry_of_what_was_sent_is_not_refused_by_a_newer_policy() {
    let (world, ada, ..) = three(&[]).await;
    let input = json!({ "to": "agent:bob", "text": ada.token, "idempotencyKey": "k" });
    world.app.set_policy("ada", json!({})).await;
    let sent = ada.send(input.clone()).await;
    world.app.set_policy("ada", json!({ "outgoing": [{ "use": "credentials" }] })).await;
    assert_eq!(ada.send(input).await, sent);
}

#[tokio::test]
async fn what_arrives_when_the_tokens_are_spent_waits_for_tomorrow() {
    let (world, ada, bob, _) =
        three(&[("APPLIANCE_LIMITS__MEMBER_TOKENS_PER_DAY", "1"), ("APPLIANCE_AGENTS__INBOX_LIMIT", "1")])
            .await;
    world.app.set_policy("bob", json!({ "english": english() })).await;
    ada.say("agent:bob", "first").await;
    assert_eq!(bob.take_text().await, "first");
    ada.say("agent:bob", "second").await;
    world.settle().await;
    assert_eq!(world.app.count("SELECT count(*) FROM jobs WHERE kind = 'admit' AND state = 'ready'"), 1);
    assert_has!(ada.refusal(to_bob("third")).await, "is full");
}
