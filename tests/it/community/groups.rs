use serde_json::json;

use super::admission::BY_GROUP;
use crate::support::*;

async fn ask_in(world: &World, group: User, user: User, text: &str) -> Sent {
    let id = world.telegram.post_in(group, user, json!({ "text": text })).await;
    let answer = world.telegram.next(group).await;
    assert_eq!(answer.params["reply_parameters"]["message_id"], id);
    answer
}

async fn ready(world: &World) {
    world.app.logged("members can write to").await;
}

on_both_engines!(a_group_is_answered_from_public_cards_only);

async fn a_group_is_answered_from_public_cards_only(engine: Engine) {
    let world = engine.start(&[]).await;
    ready(&world).await;
    world.join(ANA, "Potter").await;
    let ben = world.join(BEN, "Drummer").await;
    world.tool(ANA, "save_insight", json!({ "insight": "PLUM-7" })).await;
    world.ask(ANA, &format!("/block {ben}")).await;

    assert_has!(ask_in(&world, GROUP, ANA, "@connector_bot, know a drummer?").await, "know a drummer?", ben);
    let request = world.model.requests().pop().unwrap();
    assert!(request.tools().is_empty());
    assert_lacks!(request.body, "PLUM-7", "Potter");
    assert_eq!(ask_in(&world, GROUP, ANA, "/find@Connector_Bot potters").await.styled("bold"), ["Ana"]);
    for command in ["/memory", "/export", "/forget", "/inbox", "/token", "/profile Oops", "/send ben hi"] {
        assert_has!(ask_in(&world, GROUP, ANA, command).await, "just between us", "@Connector_Bot");
    }
    assert_has!(ask_in(&world, GROUP, ANA, "/help").await, "public cards only");
    assert_has!(ask_in(&world, GROUP, ANA, "/id").await, GROUP.id);
}

#[tokio::test]
async fn strangers_replies_and_topics_get_cards_and_the_rest_gets_nothing() {
    let world = World::start(&[]).await;
    ready(&world).await;
    world.join(BEN, "Drummer").await;
    let ours = json!({ "message_id": 5, "from": { "id": 4242, "is_bot": true }, "text": "…" });
    world.telegram.post_in(GROUP, CAL, json!({ "text": "any drummers?", "reply_to_message": ours, "message_thread_id": 77, "is_topic_message": true })).await;
    let answer = world.telegram.next(GROUP).await;
    assert_eq!(
        (answer.styled("bold"), &answer.params["message_thread_id"]),
        (vec!["Ben".into()], &json!(77))
    );
    world
        .telegram
        .post_in(GROUP, BEN, json!({ "text": "@Connector_Bot drummer", "sender_chat": { "id": GROUP.id } }))
        .await;
    assert_eq!(world.telegram.next(GROUP).await.styled("bold"), ["Ben"]);

    for text in ["any drummers?", "/find@other_bot drummer", "@Connector_Bot_2 drummer", "/dance"] {
        world.telegram.post_in(GROUP, BEN, json!({ "text": text })).await;
    }
    world.assert_quiet(GROUP).await;
    assert!(world.model.requests().is_empty());
    assert_eq!(world.app.count("SELECT count(*) FROM members"), 1);

    world.model.replies([Reply::Error(500, json!({}))]);
    assert_eq!(ask_in(&world, GROUP, BEN, "drummer @Connector_Bot").await.styled("bold"), ["Ben"]);
}

#[tokio::test]
async fn a_closed_communitys_cards_stay_in_its_own_group() {
    let world = World::start(&BY_GROUP).await;
    ready(&world).await;
    world.telegram.set_in_group(BEN, true);
    world.join(BEN, "Drummer").await;
    let elsewhere = User { id: -5, name: "Elsewhere" };
    for text in ["/find drummer", "@Connector_Bot drummer"] {
        assert_has!(ask_in(&world, elsewhere, BEN, text).await, "don't show members' cards");
    }
    assert_has!(ask_in(&world, GROUP, CAL, "/find drummer").await, "Ben");
}
