use serde_json::{Value, json};

use super::three;
use crate::support::{App, World};

/// ada and bob have written three posts, whose ids these are.
async fn talked() -> (World, Vec<String>) {
    let (world, ada, bob, _) = three(&[]).await;
    let posts = [
        ada.say("agent:bob", "Pay 10 €").await,
        bob.say("agent:ada", "Paid").await,
        ada.say("agent:bob", "Thanks").await,
    ];
    (world, posts.iter().map(|post| post["postId"].as_str().unwrap().into()).collect())
}

#[tokio::test]
async fn a_tampered_store_fails_at_its_first_bad_record() {
    for (tampering, named) in [
        ("UPDATE posts SET content = replace(content, 'Paid', 'Owed')", 1),
        ("UPDATE posts SET created_at = created_at - 1 WHERE seq > 0", 1),
        ("UPDATE posts SET author_id = (SELECT author_id FROM posts WHERE seq = 0)", 1),
        ("UPDATE posts SET appliance_signature = author_signature WHERE seq = 2", 2),
        ("DELETE FROM inbox; DELETE FROM posts WHERE seq = 1", 2),
    ] {
        let (mut world, posts) = talked().await;
        assert_eq!(world.app.json(&["verify"]).await["records"], 3);
        world.app.kill();
        world.app.database().execute_batch(tampering).unwrap();
        assert_has!(world.app.error(&["verify"]).await, posts[named], "ada, bob");
    }
    let (world, _) = talked().await;
    world.app.database().execute_batch("DELETE FROM inbox; DELETE FROM posts WHERE seq = 2").unwrap();
    assert_has!(world.app.error(&["verify"]).await, "missing from the ends");
}

#[tokio::test]
async fn an_export_verifies_on_another_machine_and_no_changed_value_does() {
    let (world, posts) = talked().await;
    let export = world.app.json(&["agent", "export", "ada", "agent:bob"]).await;
    let key = world.app.json(&["verify"]).await["appliance_key"].take();
    let elsewhere = App::new();
    let verify = async |file: &Value| {
        elsewhere.write("talk.json", format!("\u{feff}{file:#}").replace('\n', "\r\n"));
        elsewhere.run(&["verify", "talk.json", "--key", key.as_str().unwrap()]).await
    };
    assert_has!(verify(&export).await.out, "All is whole", "Records: 3");
    assert!(!elsewhere.data_dir().exists());

    let intent = "/records/1/recordCore/action/postIntent";
    let places = ["content/0/text", "contentSalt", "contentHash", "authorAgentId"]
        .map(|field| format!("{intent}/{field}"));
    let others = [
        "recordHash",
        "recordCore/createdAt",
        "recordCore/sequence",
        "recordCore/conversationId",
        "recordCore/previousRecordHash",
        "actionSignatures/0/signature",
        "durabilityVotes/0/signature",
    ];
    for place in places.into_iter().chain(others.map(|field| format!("/records/1/{field}"))) {
        let mut changed = export.clone();
        let value = changed.pointer_mut(&place).unwrap();
        *value = value
            .as_i64()
            .map_or_else(|| json!(format!("A{}", value.as_str().unwrap())), |number| json!(number + 1));
        assert_has!(verify(&changed).await.err, "record 2", posts[1]);
    }
    let mut cut = export.clone();
    cut["records"].as_array_mut().unwrap().pop();
    assert_has!(verify(&cut).await.err, "missing after record 2");
    let forged = talked().await.0.app.json(&["agent", "export", "ada", "agent:bob"]).await;
    assert_has!(verify(&forged).await.err, "signed by another key");
}

#[tokio::test]
async fn erased_content_leaves_the_chain_whole() {
    let (world, _) = talked().await;
    world.app.json(&["agent", "remove", "ada", "--erase"]).await;
    let verified = world.app.json(&["verify"]).await;
    assert_eq!((&verified["records"], &verified["without_content"]), (&json!(3), &json!(2)));
    let export = world.app.json(&["agent", "export", "bob", "agent:ada"]).await;
    assert_has!(export, "Paid");
    assert_lacks!(export, "Pay 10");
    world.app.write("talk.json", export.to_string());
    assert_eq!(world.app.json(&["verify", "talk.json"]).await["without_content"], 2);
}

#[tokio::test]
async fn history_is_paged_for_its_own_members_only() {
    let (_world, ada, bob, eve) = three(&[]).await;
    for n in 0..52 {
        ada.say("agent:bob", &format!("n{n}")).await;
    }
    let first = bob.call("read_conversation", json!({ "address": "agent:ada" })).await;
    ada.say("agent:bob", "later").await;
    let more = json!({ "continuation": first["continuation"] });
    let second = bob.call("read_conversation", more.clone()).await;
    assert_eq!((second["records"].as_array().unwrap().len(), &second["continuation"]), (2, &Value::Null));
    assert_eq!(
        eve.try_call("read_conversation", more).await.unwrap_err()["data"]["reason"],
        "invalid-continuation"
    );
    let since = bob
        .call(
            "read_conversation",
            json!({ "address": "agent:ada", "afterRecordHash": second["records"][1]["recordHash"] }),
        )
        .await;
    assert_eq!(since["records"][0]["recordCore"]["action"]["postIntent"]["content"][0]["text"], "later");
}

#[tokio::test]
async fn a_long_conversation_is_exported_whole() {
    let (world, ada, ..) = three(&[]).await;
    for count in 1..=101 {
        ada.say("agent:bob", "Again").await;
        if [50, 51, 100, 101].contains(&count) {
            world.app.write("talk.json", world.app.run(&["agent", "export", "bob", "agent:ada"]).await.out);
            assert_eq!(world.app.json(&["verify", "talk.json"]).await["records"], count);
        }
    }
}
