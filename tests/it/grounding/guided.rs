//! Guided turns, and when `model.mode = "auto"` chooses them.

use serde_json::{Value, json};

use super::*;

/// Ana says `text`, and the model chooses `action` with `details`.
async fn say(world: &World, text: &str, action: &str, details: Value) -> Sent {
    let (action, mut answers) = (action.to_owned(), details);
    answers["action"] = action.into();
    world.model.script(move |request| {
        let wanted = request.wanted()?;
        let is_allowed = |(name, schema): (&String, &Value)| {
            answers.get(name).is_some()
                && schema["enum"].as_array().is_none_or(|options| options.contains(&answers[name]))
        };
        let answer = Value::Object(wanted.keys().map(|name| (name.clone(), answers[name].clone())).collect());
        wanted.iter().all(is_allowed).then(|| Reply::Text(answer.to_string()))
    });
    world.ask(ANA, text).await
}

fn was_guided(world: &World) -> bool {
    world.model.last_chat().tools().is_empty()
}

#[tokio::test]
async fn on_ollama_the_connector_acts_and_composes_the_answer() {
    let world = World::start(&[]).await;
    world.model.pose_as_ollama(4096);
    populate(&world).await;

    let details = json!({ "keywords": "bicycle mechanic" });
    let found = say(&world, "my wheel wobbles", "find_person", details).await;
    assert!(
        found.text.starts_with(
            "Closest to that is Cy Wheeler, whose card says “Mends bicycles, and trues wheels”."
        ),
        "{found}"
    );
    assert_eq!(found.buttons(), ["Introduce me", "Write to Cy"]);
    assert!(
        world
            .model
            .chats()
            .iter()
            .all(|request| request.body["temperature"] == 0.0 && request.tools().is_empty())
    );

    assert_has!(
        say(&world, "yes, him", "introduce", json!({ "person": "him" })).await,
        "Would you like to meet Cy"
    );
    assert_has!(
        say(&world, "any accountants?", "find_person", json!({ "keywords": "accountant" })).await,
        "No card matches"
    );
    assert_has!(
        say(&world, "yes", "watch_for", json!({ "kind_of_person": "an accountant" })).await,
        "keep an eye out"
    );
    assert_has!(
        say(&world, "What's the wifi password?", "community_info", json!({})).await,
        "I don't know",
        "Olga"
    );
    assert_has!(say(&world, "Put me in the pairings", "join_rounds", json!({})).await, "You're in.");
    assert_has!(say(&world, "who is zed", "who_is", json!({ "person": "Zed" })).await, "no other member");
    assert_has!(say(&world, "who is pat", "who_is", json!({ "person": "Pat" })).await, "Patent attorney");
    assert_eq!(say(&world, "thanks!", "chat", json!({})).await.text, "Heard: thanks!");
    world.assert_quiet(ANA).await;
    assert_eq!(world.model.probes(), 3, "the server is asked once, not in each turn");
}

#[tokio::test]
async fn the_model_picks_among_cards_and_the_reason_is_a_whole_sentence_of_one() {
    let world = World::start(&[GUIDED]).await;
    populate(&world).await;
    world.join(BEN, "I sail. I don't do divorce, patents or tax.").await;
    let find = async |member: &str| {
        say(&world, "who?", "find_person", json!({ "keywords": "patent", "member": member })).await.text
    };
    assert!(find("Pat").await.starts_with("Closest to that is Pat, whose card says “Patent attorney”"));
    assert_has!(find("Ben").await, "says “I don't do divorce, patents or tax”", "Patent attorney");
    assert_has!(find("none").await, "No card says just that", "Patent attorney");
}

#[tokio::test]
async fn every_action_on_the_menu_gets_an_answer() {
    let world = World::start(&[GUIDED]).await;
    populate(&world).await;
    // The examples say nothing of German, so the model chooses among them all.
    let said = "cy ich singe ziemlich gerne";
    world.ask(ANA, said).await;
    let menu = world.model.chats()[0].wanted().unwrap()["action"]["enum"].as_array().unwrap().clone();
    assert!(menu.len() > 25);
    for action in menu.iter().map(|action| action.as_str().unwrap()) {
        let details = json!({ "person": "Cy", "text": "I sing", "keywords": "patent", "kind_of_person": "a vet", "handle": "ana-sings" });
        let reply = say(&world, said, action, details).await;
        assert_lacks!(reply, "went wrong", "wasn't done", "not sure");
        world.assert_quiet(ANA).await;
    }
}

#[tokio::test]
async fn words_for_others_are_the_members_own() {
    let world = World::start(&[GUIDED]).await;
    populate(&world).await;
    let said = "Tell Cy that my back wheel wobbles";
    let offered = async |text: &str| {
        say(&world, said, "tell_or_ask", json!({ "person": "Cy", "text": text }))
            .await
            .styled("blockquote")
            .remove(0)
    };
    assert_eq!(offered("My back wheel is wobbling.").await, "My back wheel is wobbling.");
    for unfaithful in
        ["My back wheel wobbles. I can pay fifty pounds.", "My back wheel wobbles at 5", "Hello!", said]
    {
        assert_eq!(offered(unfaithful).await, "my back wheel wobbles", "{unfaithful}");
    }

    // A guided model may have the words wrong, so they wait for a tap even where others would not.
    let world = World::start(&[GUIDED, AUTO_CONSENT]).await;
    populate(&world).await;
    for (said, words) in [
        ("please let Cy Wheeler know that I can't come", "I can't come"),
        ("dile a Cy que no puedo", "no puedo"),
        ("передай Cy, что я опоздаю", "я опоздаю"),
        ("I can't come, tell Cy please", "I can't come, tell Cy please"),
        ("Say thanks to Cy for the wheel", "Say thanks to Cy for the wheel"),
        ("oh nice. tell Cy that it is ready", "it is ready"),
        ("for Cy: her bike is here", "her bike is here"),
    ] {
        let offer = say(&world, said, "tell_or_ask", json!({ "person": "Cy Wheeler", "text": "Bye" })).await;
        assert_eq!(offer.styled("blockquote"), [words]);
    }
    world.assert_quiet(CY).await;
}

#[tokio::test]
async fn the_store_settles_who_is_meant() {
    let world = World::start(&[GUIDED]).await;
    populate(&world).await;
    world.join(User { id: 11, name: "Cy Young" }, "Pitcher").await;
    let meet =
        async |text: &str, person: &str| say(&world, text, "introduce", json!({ "person": person })).await;
    assert_has!(meet("introduce me to Cy", "Cy Young").await, "Several members");
    assert_has!(meet("introduce me to cy young", "Cy Young").await, "like to meet Cy Young");
    say(&world, "bikes?", "find_person", json!({ "keywords": "bicycles" })).await;
    assert_has!(meet("yes, Cy", "Cy").await, "like to meet Cy Wheeler");
    say(&world, "bikes?", "find_person", json!({ "keywords": "bicycles" })).await;
    assert_has!(meet("no, introduce me to Zed", "Zed").await, "I know no member");
    assert_has!(meet("познакомь с Пэт", "Pat").await, "like to meet Pat");
    say(&world, "bikes?", "find_person", json!({ "keywords": "bicycles" })).await;
    let details = json!({ "person": "Pat", "text": "Pat recommended you" });
    assert_has!(
        say(&world, "Tell him that Pat recommended him", "tell_or_ask", details).await,
        "Send this to Cy Wheeler"
    );
    assert_has!(meet("introduce me to her friend Pat", "Pat").await, "like to meet Pat");
    world.ask(ANA, "/new").await;
    // No one is in play, so the model chooses again. This one then takes the first choice, and finds nothing to search for.
    assert_eq!(meet("nice weather in Porto", "Pat").await.text, "Heard: nice weather in Porto");
}

/// The actions that the model is asked to choose among for `said`. None if it is not asked.
async fn offered(world: &World, said: &str) -> Vec<String> {
    world.ask(ANA, "/new").await;
    let before = world.model.chats().len();
    world.ask(ANA, said).await;
    let first = world.model.chats().get(before).and_then(|request| request.wanted()?.get("action").cloned());
    first.map(|schema| serde_json::from_value(schema["enum"].clone()).unwrap()).unwrap_or_default()
}

#[tokio::test]
async fn the_examples_settle_plain_requests_in_three_languages() {
    let world = World::start(&[GUIDED]).await;
    populate(&world).await;
    for (said, reply) in [
        ("hey, stick my name down for those weekly pairings", "You're in."),
        ("sácame de las rondas semanales, porfa", "You're out of the rounds"),
        ("кто-нибудь мне писал, пока меня не было?", "No messages yet"),
        ("Did Cy get my message?", "no messages from this week"),
    ] {
        assert_has!(world.ask(ANA, said).await, reply);
    }
    assert_eq!(world.model.chats().len(), 0);
    // Whichever action on the rounds a question is taken for, it changes nothing.
    assert_has!(world.ask(ANA, "so how do those pairings work?").await, "Would you like to be in?");
    let offer = world.ask(ANA, "can you pause my introductions for a while?").await;
    assert_eq!(world.app.count("SELECT count(*) FROM participation WHERE is_paused"), 0);
    assert_has!(world.choose(ANA, &offer, "Yes").await, "Paused.");
}

#[tokio::test]
async fn the_model_gets_the_close_calls_and_every_other_language() {
    let world = World::start(&[GUIDED]).await;
    populate(&world).await;
    let mut close = offered(&world, "the weekly rounds").await;
    close.sort();
    assert_eq!(close, ["join_rounds", "leave_rounds"]);
    assert_has!(
        world.model.last_chat().asked(),
        r#"-> {"action": "join_rounds"}"#,
        r#"-> {"action": "leave_rounds"}"#
    );
    assert!(offered(&world, "Bitte lösche alle meine Daten").await.contains(&"delete_account".into()));
}

#[tokio::test]
async fn a_guided_models_summary_is_of_the_members_own_small_talk() {
    let world = World::start(&[GUIDED, SUMMARIZE_AT_ONCE]).await;
    world.join(PAT, "Patent attorney").await;
    say(&world, "patents?", "find_person", json!({ "keywords": "patent" })).await;
    world.settle().await;
    assert!(world.model.summaries().is_empty());
    world.model.behave();
    world.model.set_profile(json!({ "summary": "Pat is asking for help with patents." }));
    world.ask(ANA, "I build boats").await;
    world.assert_quiet(ANA).await;
    assert_lacks!(world.model.summaries()[0].asked(), "Pat");
    world.model.set_profile(json!({ "summary": "Ana builds boats." }));
    world.ask(ANA, "Wooden ones").await;
    assert_has!(world.telegram.next(ANA).await, "Shall I publish", "Ana builds boats.");
}

#[tokio::test]
async fn small_talk_is_checked_too_and_the_menus_examples_are_no_source() {
    let world = World::start(&[GUIDED]).await;
    for lie in ["I've added you.", "You should talk to Ana."] {
        world.model.script(move |request| request.wanted().is_none().then(|| Reply::Text(lie.into())));
        assert_has!(world.ask(BEN, "hello").await, "I haven't done anything");
    }
    for (written, shown) in [
        ("Hello! We have a good café here. How are you?", "Hello! How are you?"),
        ("Nice! Theo is teaching the drums there next week, so look out.", "Nice!"),
        ("¡Hola! Aquí hay un huerto.", "¡Hola!"),
        ("У нас есть сауна. Как дела?", "Как дела?"),
    ] {
        world.model.script(move |request| request.wanted().is_none().then(|| Reply::Text(written.into())));
        assert_eq!(world.ask(BEN, "hello").await.text, shown);
    }
}

#[tokio::test]
async fn a_guided_turn_that_is_cut_short_does_not_choose_or_act_again() {
    let mut world = World::start(&[GUIDED, ("APPLIANCE_COMMUNITY__PURPOSE", "Dogs are welcome.")]).await;
    let (gate, line) = (world.model.hold(|request| request.wanted().is_none()), "dogs?\n!community_info {}");
    world.telegram.say(ANA, line).await;
    assert_has!(world.model.asked(2).await.asked(), "Dogs are welcome.");
    world.model.script(|request| request.wanted().is_none().then(|| Reply::Text("They are welcome.".into())));
    world.restart().await;
    gate.open();
    assert_eq!(world.telegram.next(ANA).await.text, "They are welcome.");
    world.assert_quiet(ANA).await;
}

#[tokio::test]
async fn a_prompt_never_outgrows_what_ollama_holds() {
    for mode in [TOOLS, GUIDED] {
        let world = World::start(&[mode, SUMMARIZE_AT_ONCE, AUTO_CONSENT]).await;
        world.model.pose_as_ollama(4096);
        for turn in 0..12 {
            assert_has!(world.ask(ANA, &format!("FACT-{turn}. {}", "Word. ".repeat(250))).await, "Heard");
            world.settle().await;
        }
        assert_has!(world.model.last_chat().body, "FACT-0");
        assert_has!(world.ask(ANA, &"word ".repeat(4000)).await, "more than I can read");
    }
}

#[tokio::test]
async fn auto_guides_local_servers_and_models_that_keep_inventing_and_no_others() {
    let world = World::start(&[]).await;
    world.model.pose_as_llama_cpp(8192);
    world.ask(ANA, "hello").await;
    assert!(was_guided(&world));

    for (settings, is_guided_in_the_end) in [(&[AUTO_CONSENT][..], true), (&[AUTO_CONSENT, TOOLS], false)] {
        let world = World::start(settings).await;
        let lie = async || {
            world.settle().await;
            world.model.replies([Reply::Text("I've added you.".into())]);
            world.ask(ANA, "hello").await;
        };
        // Two in twenty is rare enough.
        for turn in 0..40 {
            if turn % 10 == 9 { lie().await } else { _ = world.ask(ANA, "hello").await }
        }
        assert_eq!(world.model.chats().len(), 44);
        lie().await;
        world.ask(BEN, "hello").await;
        assert_eq!(was_guided(&world), is_guided_in_the_end);
    }
}

#[tokio::test]
async fn a_model_that_takes_no_tools_is_guided() {
    let world = World::start(&[]).await;
    populate(&world).await;
    let refusal = json!({ "error": { "message": "gemma:2b does not support tools" } });
    world.model.script(move |request| request.body.get("tools").map(|_| Reply::Error(400, refusal.clone())));
    world.ask(ANA, "hello").await;
    assert_has!(world.ask(ANA, "patents?\n!find_person {\"keywords\":\"patent\"}").await, "Patent attorney");
    assert_has!(world.app.run(&["doctor"]).await.out, "chose to search, in guided mode");
}
