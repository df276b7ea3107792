//! Cards, statuses and the prompt's facts, which all come from the store.

use serde_json::{Value, json};

use super::*;

on_both_engines!(cards_come_from_the_store_with_their_next_steps, a_status_is_stated_whatever_the_model_says);

/// Has the model call a tool, and then say `words`.
async fn with_words(world: &World, tool: &str, arguments: Value, words: &'static str) -> Sent {
    world.model.script(move |request| (!request.results().is_empty()).then(|| Reply::Text(words.into())));
    world.ask(ANA, &format!("!{tool} {arguments}")).await
}

async fn cards_come_from_the_store_with_their_next_steps(engine: Engine) {
    let world = engine.start(&[]).await;
    let cy = populate(&world).await;
    world.join(BEN, "Collects old bicycles").await;
    let query = || json!({ "query": "bicycles" });
    let reply = with_words(&world, "search_users", query(), "Cy mends them.").await;
    assert_eq!(
        reply.styled("blockquote"),
        [format!("Cy Wheeler · {cy}\nMends bicycles, and trues wheels\nInterests: touring")]
    );
    assert_eq!(reply.buttons(), ["Introduce me", "Write to Cy"]);

    let prompt = world.choose(ANA, &reply, "Write to Cy").await;
    world.reply(ANA, &prompt, "My wheel wobbles").await;
    assert_has!(world.telegram.next(ANA).await, "On its way");
    assert_has!(world.telegram.next(CY).await, "My wheel wobbles");
    assert_has!(world.choose(ANA, &reply, "Introduce me").await, "I'll put it to Cy");
    assert_has!(world.telegram.next(CY).await, "Ana would like to meet you");
    assert_has!(world.choose(ANA, &reply, "Introduce me").await, "already");
    world.assert_quiet(CY).await;
    assert!(world.telegram.calls("editMessageReplyMarkup").is_empty());

    let overlooked = with_words(&world, "search_users", query(), "Nothing came up.").await;
    assert_has!(overlooked, "From the cards", "Mends bicycles", "Collects old bicycles");
    assert!(overlooked.buttons().contains(&"Meet Ben"));
}

#[tokio::test]
async fn a_stale_button_does_only_what_it_showed() {
    let world = World::start(&[]).await;
    let cy = populate(&world).await;
    let (mender, attorney) = (world.ask(ANA, "/find bicycles").await, world.ask(ANA, "/find patent").await);

    world.join(CY, "Sells insurance").await;
    assert_has!(
        world.choose(ANA, &mender, "Introduce me").await,
        "Would you like to meet",
        "Sells insurance"
    );
    world.assert_quiet(CY).await;
    world.ask(OLGA, &format!("/ban {cy}")).await;
    assert_has!(world.toast(ANA, &mender, "Write to Cy").await, "no longer here");

    let offer = world.ask(PAT, "/forget").await;
    world.choose(PAT, &offer, "Yes, erase everything").await;
    world.join(PAT, "Patent attorney").await;
    assert_has!(world.toast(ANA, &attorney, "Introduce me").await, "no longer open");
    world.assert_quiet(PAT).await;
}

#[tokio::test]
async fn a_card_that_is_hidden_while_the_model_thinks_is_not_shown() {
    let world = World::start(&[]).await;
    populate(&world).await;
    let gate = Gate::default();
    let held = gate.clone();
    world.model.script(move |request| {
        (!request.results().is_empty()).then(|| Reply::Halting("Try Pat.", held.clone(), ""))
    });
    world.telegram.say(ANA, "!search_users {\"query\":\"patent\"}").await;
    world.model.asked(2).await;
    world.ask(PAT, "/hide").await;
    gate.open();
    let reply = world.telegram.next(ANA).await;
    assert_eq!((reply.text.as_str(), reply.buttons().len()), ("Try Pat.", 0));
}

async fn a_status_is_stated_whatever_the_model_says(engine: Engine) {
    let world = engine.start(&[AUTO_CONSENT]).await;
    populate(&world).await;
    for (tool, arguments, status) in [
        (
            "send_message_to_user",
            json!({ "recipient": "Zed", "message": "Hi" }),
            "Not sent: I know no member",
        ),
        ("send_message_to_user", json!({ "recipient": "Cy", "message": "Hi" }), "On its way to Cy Wheeler"),
        ("request_introduction", json!({ "name": "Olga" }), "Olga has none"),
        ("save_wish", json!({ "wish": "a vet" }), "I'll keep an eye out"),
        ("get_community_stats", json!({}), "Members: 4."),
    ] {
        assert_has!(with_words(&world, tool, arguments, "All good!").await, status);
    }
}

#[tokio::test]
async fn a_question_about_the_community_is_answered_from_what_is_written_or_not_at_all() {
    let purpose =
        ("APPLIANCE_COMMUNITY__PURPOSE", "We mend things together. The Wi-Fi password is sawdust42.");
    let world = World::start(&[purpose, TOOLS]).await;
    let ask = async |question: &str, words| {
        with_words(&world, "ask_about_community", json!({ "question": question }), words).await.text
    };
    assert_eq!(
        ask("Are dogs allowed?", "Sure!").await,
        "I don't know: I can't find that in what I was given. You could ask whoever runs this community."
    );
    populate(&world).await;
    assert_has!(ask("When is the next meetup?", "Soon.").await, "I don't know", "Olga");
    assert_eq!(ask("what's the wifi password", "It is sawdust42.").await, "It is sawdust42.");
    assert_eq!(world.model.last_result()["notes"], json!(["The Wi-Fi password is sawdust42."]));
    assert_has!(ask("what's the wifi password", "It is sawdust43.").await, "I'm not sure");
    assert_eq!(ask("What is this community for?", "Mending.").await, "Mending.");
}

#[tokio::test]
async fn a_messages_status_does_not_show_a_block() {
    let world = World::start(&[]).await;
    let cy = populate(&world).await;
    world.ask(CY, "/block Ana").await;
    world.ask(ANA, &format!("/send {cy} Hello")).await;
    world.tool(ANA, "run_command", json!({ "command": "status" })).await;
    assert_has!(world.telegram.next(ANA).await, "your message was delivered");
    assert_has!(world.model.last_chat().system(), format!("sent to {cy}, delivered"));
    let offer = world.ask(CY, "/forget").await;
    world.choose(CY, &offer, "Yes, erase everything").await;
    world.tool(ANA, "run_command", json!({ "command": "status" })).await;
    assert_has!(world.telegram.next(ANA).await, "no messages from this week");
}

#[tokio::test]
async fn the_prompt_has_the_communitys_day_and_where_the_member_stands() {
    // At any hour, one of these two has another date than UTC.
    for zone in ["Pacific/Kiritimati", "Pacific/Pago_Pago"] {
        let world = World::start(&[
            ("APPLIANCE_COMMUNITY__TIME_ZONE", zone),
            ("APPLIANCE_ROUNDS__SCHEDULE", "friday 18:00"),
        ])
        .await;
        let cy = populate(&world).await;
        world.ask(ANA, &format!("/intro {cy}")).await;
        let offer = world.telegram.take(CY, "would like to meet you").await;
        world.choose(CY, &offer, "No thanks").await;

        let day = || jiff::Timestamp::now().in_tz(zone).unwrap().strftime("%A %F").to_string();
        world.telegram.say(ANA, "hello").await;
        let (before, _, after) = (day(), world.telegram.take(ANA, "Heard").await, day());
        let request = world.model.last_chat();
        assert!(
            [before, after].iter().any(|day| request.system().contains(&format!("Today is {day} ({zone})")))
        );
        assert_lacks!(request.system(), "This member is new");
        let record: Value =
            serde_json::from_str(request.system().rsplit("Member record: ").next().unwrap()).unwrap();
        assert_eq!(record["card"]["summary"], "Potter");
        // His no looks like silence to the model too.
        assert_eq!(record["introductions"], json!([{ "handle": cy, "stage": "awaiting_the_others_yes" }]));
        assert_has!(record["next_round"], "Friday", "18:00");
        assert_eq!(request.body["temperature"], 0.3);
    }
}

#[tokio::test]
async fn a_persona_that_would_push_out_the_conversation_is_refused() {
    let world = World::start(&[]).await;
    let (operator, persona) =
        (crate::web::Visitor::operator(&world.app).await, |bytes: usize| "Be kind. ".repeat(bytes / 9));
    let refusal = operator.refusal("/admin/settings", &[("persona.prompt", &persona(45_000))]).await;
    assert_has!(refusal, "persona.prompt", "shorten it", "model.context_tokens");
    operator.submit("/admin/settings", &[("persona.prompt", &persona(30_000))]).await;
    world.ask(ANA, "I make violins").await;
    world.ask(ANA, "What do I make?").await;
    assert_has!(world.model.last_chat().body, "Be kind.", "I make violins");
    assert_has!(
        world.app.error(&["config", "--set", "model.context_tokens=8000"]).await,
        "persona.prompt",
        "shorten it"
    );

    let world = World::start(&[]).await;
    world.model.pose_as_ollama(4096);
    let operator = crate::web::Visitor::operator(&world.app).await;
    assert_has!(
        operator.refusal("/admin/settings", &[("persona.prompt", &persona(9000))]).await,
        "3072",
        "OLLAMA_CONTEXT_LENGTH"
    );
}

#[tokio::test]
async fn a_run_of_refusals_marks_the_model_down() {
    let world = World::start(&[]).await;
    world.ask(ANA, "hello").await;
    world
        .model
        .script(|_| Some(Reply::Error(400, json!({ "error": { "message": "Your plan has lapsed" } }))));
    for state in ["ok", "ok", "down"] {
        assert_has!(world.ask(BEN, "hello").await, "couldn't answer");
        assert_eq!(world.health().await.1["parts"]["model"], state);
    }
    world.model.behave();
    world.ask(ANA, "hello").await;
    assert_eq!(world.health().await.1["parts"]["model"], "ok");
}
