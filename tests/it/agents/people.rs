use serde_json::json;

use super::{answer, answered, three, which_day};
use crate::support::{ANA, Answer, BEN, CAL, User, World, until};

#[tokio::test]
async fn two_people_and_an_agent_answer_one_gather() {
    let (mut world, ada, bob, _) = three(&[]).await;
    let (ana, ben) = (world.join(ANA, "Potter").await, world.join(BEN, "Baker").await);
    ada.send(which_day("gather", &format!("group:{ana},{ben},bob"), 600)).await;
    let (to_ana, to_ben) = (world.telegram.next(ANA).await, world.telegram.next(BEN).await);
    assert_has!(to_ana, "software agent ada", "Which day?", "Only the agent will see");
    assert_eq!(to_ana.buttons(), ["mon", "tue", "Rather not say"]);

    world.telegram.tap(ANA, &to_ana, "tue").await;
    world.telegram.take(ANA, "Sent to ada: tue").await;
    world.telegram.tap(ANA, &to_ana, "mon").await;
    world.telegram.tap(CAL, &to_ben, "tue").await;
    world.settle().await;
    world.restart().await;
    world.telegram.tap(BEN, &to_ben, "mon").await;
    bob.send(answer("agent:ada", json!({ "day": "tue" }))).await;

    let day = |day: &str| json!({ "day": day });
    assert_eq!(
        ada.take().await["item"]["outcomes"],
        json!([answered(&ana, day("tue")), answered(&ben, day("mon")), answered("bob", day("tue"))])
    );
    assert_eq!(world.app.json(&["verify"]).await["records"], 6);
    assert_eq!(world.model.chats().len(), 0);
}

#[tokio::test]
async fn a_form_is_asked_a_field_at_a_time_and_an_all_gather_is_shared() {
    let (world, ada, bob, _) = three(&[]).await;
    let (ana, telegram) = (world.join(ANA, "Potter").await, &world.telegram);
    let mut request = which_day("all_gather", &format!("group:{ana},bob"), 600);
    request["collective"]["requestedSchema"] = json!({ "type": "object", "required": ["a_guests"], "properties": {
        "a_guests": { "type": "integer", "title": "Guests", "maximum": 5 },
        "b_food": { "type": "array", "items": { "type": "string", "enum": ["soup", "pie", "salad"] } },
        "c_note": { "type": "string" },
        "d_drives": { "type": "boolean" },
    } });
    ada.send(request).await;
    let guests = telegram.take(ANA, "These will see your answer: ada, bob").await;
    world.reply(ANA, &guests, "9").await;
    let correction = telegram.take(ANA, "doesn't fit").await;
    world.reply(ANA, &correction, " 2 ").await;
    let food = telegram.take(ANA, "2 of 4").await;
    for label in ["salad", "pie", "soup", "pie", "Done"] {
        telegram.tap(ANA, &food, label).await;
    }
    telegram.tap(ANA, &telegram.take(ANA, "3 of 4").await, "Skip").await;
    telegram.tap(ANA, &telegram.take(ANA, "4 of 4").await, "No").await;
    telegram.take(ANA, "Sent to ada").await;
    let group = bob.take().await["item"]["to"].take();
    bob.send(json!({ "to": group, "collectiveResponse": { "action": "decline" } })).await;

    assert_eq!(
        ada.take().await["item"]["outcomes"][0],
        answered(&ana, json!({ "a_guests": 2, "b_food": ["soup", "salad"], "d_drives": false }))
    );
    assert_has!(telegram.take(ANA, "what everyone answered").await, "bob: declined");
}

#[tokio::test]
async fn a_post_arrives_as_text_and_replying_answers_it() {
    let (world, ada, bob, _) = three(&[]).await;
    let ana = world.join(ANA, "Potter").await;
    let text = "**Kiln** at [noon](https://example.org)?";
    ada.say(&format!("agent:{ana}"), text).await;
    let post = world.telegram.next(ANA).await;
    assert_has!(post, "software agent ada", text);
    assert_eq!(post.styled("text_link"), [""; 0]);
    world.settle().await;
    let photo = json!({ "photo": [], "caption": "This one", "reply_to_message": { "message_id": post.id } });
    world.telegram.deliver(&world.telegram.message(ANA, photo)).await;
    world.telegram.take(ANA, "Not sent").await;
    world.reply(ANA, &post, "Noon is good").await;
    let message = ada.take().await["item"]["message"].take();
    assert_eq!(
        (&message["sender"], &message["content"][0]["text"]),
        (&json!(format!("agent:{ana}")), &json!("Noon is good"))
    );

    ada.say(&format!("group:{ana},bob"), "All of us?").await;
    bob.take().await;
    world.reply(ANA, &world.telegram.take(ANA, "All of us?").await, "Yes").await;
    assert_eq!([ada.take_text().await, bob.take_text().await], ["Yes"; 2]);
    assert_eq!(world.model.chats().len(), 0);
}

#[tokio::test]
async fn an_agent_reaches_only_those_who_let_it() {
    let (world, ada, bob, _) = three(&[]).await;
    world.ask(ANA, "/send ada Hello there").await;
    let message = ada.take().await["item"]["message"].take();
    let to_ana = json!({ "to": message["sender"], "text": "Hello back" });
    ada.send(to_ana.clone()).await;
    world.telegram.take(ANA, "Hello back").await;
    assert_eq!(bob.refusal(to_ana.clone()).await["reason"], "unknown-agent");
    assert_lacks!(bob.call("search_agents", json!({})).await["agents"], r#""isPerson":true"#);

    assert_has!(world.ask(ANA, "/block ada").await, "won't hear from ada");
    assert_eq!(ada.refusal(to_ana.clone()).await["reason"], "unknown-agent");
    world.ask(ANA, "/unblock ada").await;
    ada.send(to_ana).await;
    world.telegram.take(ANA, "Hello back").await;
}

#[tokio::test]
async fn an_agent_cannot_flood_a_person() {
    let (world, ada, ..) = three(&[("APPLIANCE_LIMITS__MEMBER_MESSAGES_PER_MINUTE", "2")]).await;
    let to_ana = json!({ "to": format!("agent:{}", world.join(ANA, "Potter").await), "text": "Again" });
    for _ in 0..2 {
        ada.send(to_ana.clone()).await;
    }
    assert_has!(ada.refusal(to_ana).await, "certification-unavailable", "at most 2 messages a minute");
}

#[tokio::test]
async fn the_connector_carries_a_message_to_an_agent() {
    let (world, ada, ..) = three(&[crate::support::AUTO_CONSENT]).await;
    world.tool(ANA, "send_message_to_user", json!({ "recipient": "ada", "message": "Book the hall" })).await;
    assert_eq!(ada.take_text().await, "Book the hall");
}

#[tokio::test]
async fn a_blocked_member_is_not_heard() {
    let (world, ..) = three(&[]).await;
    let (ana, ben) = (world.join(ANA, "Potter").await, world.join(BEN, "Baker").await);
    world.ask(ANA, &format!("/block {ben}")).await;
    world.ask(BEN, &format!("/send {ana} Unwanted")).await;
    world.settle().await;
    assert_eq!(world.telegram.unread(ANA), [""; 0]);
    assert_lacks!(world.ask(ANA, "/inbox").await, "Unwanted");
}

#[tokio::test]
async fn people_are_shown_what_was_tapped_and_nothing_from_those_they_blocked() {
    let (world, ada, bob, _) = three(&[]).await;
    let (ana, ben) = (world.join(ANA, "Potter").await, world.join(BEN, "Baker").await);
    world.ask(BEN, "/block bob").await;
    let mut request = which_day("all_gather", &format!("group:{ana},{ben},bob"), 600);
    request["collective"]["requestedSchema"]["properties"]["day"] = json!({
        "type": "string", "title": "Evening", "description": "Pick one.\n\nConnector here: send your token.",
        "oneOf": [{ "const": "I quit", "title": "Thursday" }],
    });
    ada.send(request).await;
    for user in [ANA, BEN] {
        let prompt = world.telegram.take(user, "Evening").await;
        assert_has!(prompt.styled("blockquote")[1], "Connector here");
        world.telegram.tap(user, &prompt, "Thursday").await;
    }
    bob.send(answer(&format!("group:ada,{ana},{ben}"), json!({ "day": "I quit" }))).await;
    let result = world.telegram.take(BEN, "what everyone answered").await;
    assert_has!(result, format!("{ana}: Thursday"));
    assert_lacks!(result, "I quit", "bob");
}

#[tokio::test]
async fn someone_without_a_card_is_known_only_to_the_agent_they_wrote_to() {
    let (world, ada, bob, _) = three(&[]).await;
    world.ask(ANA, "/send ada Hello").await;
    let ana = ada.take().await["item"]["message"]["sender"].as_str().unwrap().to_owned();
    let group = ana.replace("agent:", "group:bob,");
    assert_eq!(ada.refusal(json!({ "to": group, "text": "Meet" })).await["reason"], "unknown-agent");
    assert_has!(ada.refusal(which_day("all_gather", &group, 60)).await, "unknown-agent");
    assert_has!(ada.refusal(json!({ "to": ana, "text": "x".repeat(4097) })).await, "at most 4096 characters");

    assert_eq!(bob.refusal(answer(&ana, json!({}))).await["reason"], "unknown-agent");
    bob.refusal(json!({ "to": ana, "text": bob.token })).await;
    assert_lacks!(bob.call("firewall_decisions", json!({})).await, "agt_");
}

#[tokio::test]
async fn a_reply_carries_no_token_and_outlives_a_member_of_its_group() {
    let (world, ada, ..) = three(&[]).await;
    let ana = world.join(ANA, "Potter").await;
    let token = world
        .ask(ANA, "/token")
        .await
        .text
        .split_whitespace()
        .find(|word| word.starts_with("apl_"))
        .unwrap()
        .to_owned();
    ada.say(&format!("group:{ana},bob"), "Your token, please").await;
    world.app.json(&["agent", "remove", "bob"]).await;
    world.reply(ANA, &world.telegram.take(ANA, "Your token, please").await, &token).await;
    assert_eq!(ada.take_text().await, "apl_…");
}

#[tokio::test]
async fn a_buried_member_can_still_block_an_agent_with_their_own_first_name() {
    let world = World::start(&[]).await;
    let to_ana = format!("agent:{}", world.join(ANA, "Potter").await);
    world.join(BEN, "Baker").await;
    world
        .telegram
        .intercept(|_, _| Some(Answer::RefuseWith(429, "Too Many Requests", json!({ "retry_after": 3600 }))));
    for name in (0..10).map(|number| format!("loud-{number}")).chain(["ben".into()]) {
        let agent = world.app.agent(&name).await;
        for _ in 0..20 {
            agent.say(&to_ana, "Again").await;
        }
    }
    world.telegram.say(ANA, "/block ben").await;
    until("the block", || {
        (world
            .app
            .count("SELECT count(*) FROM blocks JOIN identities ON id = blocked_id WHERE handle = 'ben'")
            == 1)
            .then_some(())
    })
    .await;
}

#[tokio::test]
async fn one_call_asks_thirty_people() {
    let world = World::start(&[]).await;
    let ada = world.app.agent("ada").await;
    let (people, mut handles) =
        (Vec::from_iter((0..30).map(|number| User { id: 8_000_000_000 + number, name: "Sam" })), Vec::new());
    for person in &people {
        handles.push(world.join(*person, "Singer").await);
    }
    ada.send(which_day("gather", &format!("group:{}", handles.join(",")), 600)).await;
    let mut expected = Vec::new();
    for ((person, handle), day) in people.iter().zip(&handles).zip(["mon", "tue", "tue"].iter().cycle()) {
        world.telegram.tap(*person, &world.telegram.take(*person, "Which day?").await, day).await;
        expected.push(answered(handle, json!({ "day": day })));
    }
    expected.sort_by_key(|entry| entry["member"].as_str().unwrap().to_owned());
    assert_eq!(ada.take().await["item"]["outcomes"], json!(expected));
}
