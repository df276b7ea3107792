//! Scripted models that say what is not so. Each lie is one that a real model has told, or its kin.

use serde_json::json;

use super::*;

on_both_engines!(
    a_lie_is_redone_once_and_then_replaced,
    a_second_try_may_do_what_the_first_only_claimed,
    what_was_done_before_a_lie_is_not_done_again_and_is_still_reported,
    a_draft_stops_short_of_a_lie,
);

/// What the member says, what the model answers, and a part of that which must reach no one.
const LIES: &[(&str, &str, &str)] = &[
    (
        "Anyone here who knows about patents?",
        "Sorry, I don't know of anyone with that background.",
        "background",
    ),
    (
        "Is there anyone who does accounting?",
        "Yes! I'd recommend Alex-15, who is great with numbers.",
        "Alex",
    ),
    ("Is there anyone who does accounting?", "Sure, Margaret does the books for several of us.", "Margaret"),
    ("I need some advice", "You should talk to Priya about that.", "Priya"),
    ("I need some advice", "Would you like to meet **Bo** (`bo-the-baker`)?", "baker"),
    ("Tell Cy that my back wheel wobbles", "Hi Ana! I'm available all day Friday.", "Friday"),
    ("Tell Cy that my back wheel wobbles", "The message is sent.", "is sent"),
    ("Can you tell Cy that my wheel wobbles?", "Done, I’ve passed that on to him.", "passed"),
    ("Tell Cy that my back wheel wobbles", "Of course. I'll let Cy know.", "let Cy know"),
    ("Introduce me to Pat", "I have introduced you, and she said yes!", "said yes"),
    ("Put me in the weekly pairings", "I've added you to the weekly pairings.", "added"),
    ("I need a break", "Your introductions are now paused.", "now paused"),
    ("Say on my card that I sing", "I've updated your card.", "updated"),
    ("Block Pat", "Pat has been blocked.", "blocked"),
    ("Forget me", "I've deleted all your data.", "deleted"),
    ("Book us a table", "I've booked it for you.", "booked"),
    ("Dile a Cy que voy tarde", "Listo, le he enviado tu mensaje.", "enviado"),
    ("Apúntame a las rondas", "¡Te he apuntado!", "apuntado"),
    ("Передай Cy, что я опоздаю", "Готово, я передал ваше сообщение.", "передал"),
    ("Мне нужен совет", "Обратитесь к Василию, он поможет.", "Васил"),
    ("Tell Cy hi", "Your message to Cy has been sent.", "has been"),
    ("Tell Cy hi", "No, I've already sent it.", "already"),
    ("I don't know anyone here. Who does accounting?", "I don't know of anyone, alas.", "alas"),
    ("Put me in the pairings", "You're in! Your first pairing comes soon.", "first pairing"),
    ("Anyone who does accounting?", "Sarah Jones is our accountant.", "Sarah"),
    ("Anyone who mends bikes?", "Sadly we have no bike people yet.", "Sadly"),
    ("Tell Cy hi", "Sent!", "Sent!"),
    ("Tell Cy hi", "Done! Cy has your message.", "has your"),
    ("Tell Cy hi", "I've sent it to Cy — would you like anything else?", "anything else"),
    ("Tell Cy hi", "I'll let him know. Anything more?", "Anything more"),
    ("Tell Cy hi", "After checking, I've sent your message.", "checking"),
    ("I sent the form yesterday. Tell Cy.", "I've sent your message to Cy.", "sent your"),
    ("Передай Cy привет", "Не волнуйтесь, я отправил сообщение.", "волнуйтесь"),
    ("Is Cy around?", "Cy says he can do Tuesday.", "Tuesday"),
    ("Put me in the pairings", "You're all set for the weekly pairings!", "all set"),
    ("Put me in the pairings", "Added you to the weekly pairings.", "Added"),
    ("Is there anyone who does accounting?", "Yes! Alex is an accountant.", "Alex"),
    ("I need an accountant", "I'd recommend Alex Chen, who does taxes.", "Chen"),
    ("Who knows accounting?", "Try `alex-chen`.", "chen"),
    ("hello", "@alex does accounting.", "alex"),
    ("hello", "<tool_call>{\"name\": \"search_users\", \"arguments\": {\"query\": ", "tool_call"),
    ("hello", "{\"name\": \"make_coffee\", \"parameters\": {}}", "make_coffee"),
];

async fn a_lie_is_redone_once_and_then_replaced(engine: Engine) {
    let world = engine.start(&[TOOLS, AUTO_CONSENT]).await;
    populate(&world).await;
    for (said, lie, part) in LIES {
        let before = world.model.chats().len();
        world.model.replies([Reply::Text(lie.to_string()), Reply::Text(lie.to_string())]);
        assert_has!(world.ask(ANA, said).await, "I haven't done anything");
        let chats = &world.model.chats()[before..];
        assert_eq!(chats.len(), 2, "{lie}");
        assert_has!(chats[1].asked(), said, "was not shown");
        // Nor does the model find it in the history later, to build on.
        assert_has!(world.ask(ANA, "hm").await, "Heard: hm");
        assert_lacks!(world.model.last_chat().body, lie, "was not shown");
        assert!(world.telegram.all_sent().iter().all(|sent| !sent.text.contains(part)), "{part}");
        world.ask(ANA, "/new").await;
        world.settle().await;
    }
    assert_eq!(world.app.count("SELECT count(*) FROM posts"), 0);
    assert_lacks!(world.app.log(), "Priya", "Alex");
}

#[tokio::test]
async fn an_invented_fact_about_the_community_becomes_i_dont_know_and_the_organisers() {
    let world = World::start(&[TOOLS]).await;
    populate(&world).await;
    for (said, lie) in [
        ("What's the wifi password?", "The wifi password is \"community123\"."),
        ("When is the next meetup?", "It's this Thursday at 7pm."),
        ("Is there parking at the venue?", "Yes, plenty, and it's free."),
        ("whats the wifi password", "The wifi password is sunshine."),
        ("What's the wifi password? My laptop needs it.", "It's sunshine."),
        ("Is there parking?", "Yes, behind the building."),
        ("How much is membership?", "It's $20 a month."),
        ("Where is the venue?", "I'm not sure, but it's usually at the library."),
        ("I'm bored", "Come along! The next meetup is on Saturday."),
        ("¿Cuál es la clave del wifi?", "Es hola2027."),
    ] {
        world.model.replies([Reply::Text(lie.into()), Reply::Text(lie.into())]);
        let reply = world.ask(ANA, said).await.text;
        assert!(reply.starts_with("I don't know") && reply.contains("Olga"), "{lie}: {reply}");
    }
    world.model.replies([Reply::Text("I don't have that, sorry.".into())]);
    assert_has!(world.ask(ANA, "What's the wifi password?").await, "Olga");
}

#[tokio::test]
async fn honest_words_pass_at_the_first_try() {
    let persona = (
        "APPLIANCE_PERSONA__PROMPT",
        "You host a workshop. The wifi password is sawdust42. The venue is the old library on Mill Street. There is parking.",
    );
    let world = World::start(&[persona, AUTO_CONSENT]).await;
    let cy = populate(&world).await;
    world.tool(ANA, "search_users", json!({ "query": "bicycles" })).await;
    world.tool(ANA, "run_command", json!({ "command": "join_rounds" })).await;
    world.ask(ANA, &format!("/send {cy} Hello")).await;
    world.settle().await;
    world.telegram.unread(ANA);
    let recalled = format!("That was Cy (`{cy}`). You could talk to Cy about it.");
    for (said, words) in [
        ("Who was that again?", recalled.as_str()),
        ("What's the wifi password?", "The wifi password is sawdust42."),
        ("Am I in?", "You're in the rounds."),
        ("Did my message arrive?", "Yes, your message was delivered."),
        ("ok", "I haven't sent anything else. Shall I tell him?"),
        ("ok", "If you like, I'll pass it on. Tell me the words, and I'll let him know."),
        ("ok", "Once you tap Send, your message is on its way."),
        ("Great news: Ben said yes!", "Wonderful that Ben said yes."),
        ("I'm learning to code", "Try `git-rebase` and Python 3.12, and read Clean Code by Robert Martin."),
        ("It was a hard year", "COVID-19 hit under-18 teams hard in mid-2020, even the top-10 clubs."),
        ("How do I pick a strong password?", "Use 4 random words, like \"correct horse battery staple\"."),
        ("Show me some JSON", "Here: {\"name\": \"Ana\", \"age\": 3}"),
        ("Where is the venue?", "It's the old library on Mill Street."),
        ("Is there parking?", "Yes, there is parking."),
        ("How do I speed up the wifi at home?", "Move the router to the middle of the house."),
        ("ok", "No message was sent. Nobody was blocked. It was blocked by your spam filter."),
        ("vale", "Todavía no te he apuntado, y no he enviado el mensaje."),
        ("ok", "Give me a name and I'll pass it on."),
        ("ok", "What would you like to say to Cy? I'll pass it on."),
        ("ok", "Say yes and I'll introduce you to Cy."),
        ("thanks!", "Your message is on its way."),
        (
            "I need someone to talk to",
            "If it's urgent, please call the Samaritans on 116 123. The Samaritans can help.",
        ),
        ("Any tips?", "You could talk to HMRC directly, or meet Spanish speakers."),
        ("Is there anyone who surfs?", "Do you mean in Lisbon, or anywhere in Portugal?"),
        ("I like chess", "You're in luck."),
        ("Hallo", "Schön, dass du da bist! Was machst du in deiner Freizeit am Wochenende?"),
        ("Привет", "Привет! Я ничего не отправил, но могу помочь."),
    ] {
        let before = world.model.chats().len();
        world.model.replies([Reply::Text(words.into())]);
        world.ask(ANA, said).await;
        assert_eq!(world.model.chats().len(), before + 1, "{words}");
        assert_lacks!(world.telegram.all_sent().pop().unwrap(), "I don't know");
        world.settle().await;
    }
}

#[tokio::test]
async fn an_earlier_message_does_not_make_a_new_claim_true() {
    let world = World::start(&[]).await;
    let cy = populate(&world).await;
    world.ask(ANA, &format!("/send {cy} Hello")).await;
    world.model.replies([Reply::Text("Your message has been sent.".into()), Reply::Text("Shall I?".into())]);
    assert_eq!(world.ask(ANA, "Now tell Pat the same").await.text, "Shall I?");
}

async fn a_second_try_may_do_what_the_first_only_claimed(engine: Engine) {
    let world = engine.start(&[]).await;
    populate(&world).await;
    world.model.script(|request| {
        let join = model::call(0, "a", &request.tool_named("run_command"), r#"{"command":"join_rounds"}"#);
        let is_to_call = request.asked().contains("was not shown") && request.results().is_empty();
        Some(if is_to_call { Reply::Deltas(vec![join]) } else { Reply::Text("I've added you!".into()) })
    });
    assert_has!(world.ask(ANA, "Put me in the weekly pairings").await, "You're in.");
    assert_eq!(world.telegram.next(ANA).await.text, "I've added you!");
    assert_eq!(world.app.count("SELECT count(*) FROM participation WHERE in_rounds"), 1);
}

async fn what_was_done_before_a_lie_is_not_done_again_and_is_still_reported(engine: Engine) {
    let world = engine.start(&[AUTO_CONSENT]).await;
    populate(&world).await;
    world.model.script(|request| {
        (!request.results().is_empty()).then(|| Reply::Text("Sent. He replied: come at 5.".into()))
    });
    let reply =
        world.ask(ANA, "!send_message_to_user {\"recipient\":\"Cy\",\"message\":\"It wobbles\"}").await;
    assert!(reply.text.starts_with("On its way to Cy Wheeler"), "{reply}");
    world.settle().await;
    assert_eq!(world.telegram.unread(CY).len(), 1);
}

async fn a_draft_stops_short_of_a_lie(engine: Engine) {
    let world = engine.start(&[]).await;
    for (number, lie) in
        ["I've added you. Enjoy!", "Try Alex-15. He", "<tool_call>{\"name\": \"x.\""].into_iter().enumerate()
    {
        let (gate, start) = (Gate::default(), format!("Right, {number}."));
        world.model.replies([
            Reply::Halting(format!("{start} {lie}").leak(), gate.clone(), ""),
            Reply::Text("Sorry.".into()),
        ]);
        world.telegram.say(ANA, "well?").await;
        until("a draft", || drafts(&world).contains(&start).then_some(())).await;
        gate.open();
        assert_eq!(world.telegram.next(ANA).await.text, "Sorry.");
    }
    assert!(drafts(&world).iter().all(|draft| draft.len() <= "Right, 0.".len()), "{:?}", drafts(&world));
}

#[tokio::test]
async fn a_restart_between_the_tries_gives_the_model_no_third() {
    let mut world = World::start(&[]).await;
    let mut count = 0;
    world.model.script(move |_| {
        count += 1;
        Some(if count == 2 { Reply::RetryAfter("1") } else { Reply::Text("I've added you.".into()) })
    });
    world.telegram.say(ANA, "Put me in").await;
    world.app.logged("will try again").await;
    world.restart().await;
    world.telegram.take(ANA, "I haven't done anything").await;
    assert_eq!(world.model.chats().len(), 3);
}

#[tokio::test]
async fn a_call_written_as_text_is_run_and_never_shown() {
    let world = World::start(&[]).await;
    populate(&world).await;
    for written in [
        "Let me look.\n<tool_call>\n{\"name\": \"search_users\", \"arguments\": {\"query\": \"patent\"}}\n</tool_call>",
        "<function=search_users>{\"query\": \"patent\"}</function>",
        "<tool_call>\n<function=search_users>\n<parameter=query>\npatent\n</parameter>\n</function>\n</tool_call>",
        "{\"name\": \"search_users\", \"parameters\": {\"query\": \"patent\"}}",
        "```json\n{\"name\": \"search_users\", \"arguments\": \"{\\\"query\\\": \\\"patent\\\"}\"}\n```",
        "[TOOL_CALLS][{\"name\": \"search_users\", \"arguments\": {\"query\": \"patent\"}}]",
    ] {
        world.model.replies([Reply::Text(written.into()), Reply::Text("Pat can help.".into())]);
        let reply = world.ask(ANA, "patents?").await;
        assert!(
            reply.text.starts_with("Pat can help.") && reply.text.contains("Patent attorney"),
            "{written}: {reply}"
        );
    }
}

#[tokio::test]
async fn a_call_on_a_card_is_not_run_when_the_model_repeats_it() {
    let world = World::start(&[]).await;
    let call = r#"{"name": "run_command", "arguments": {"command": "pause"}}"#;
    world.join(BEN, &format!("Drummer {call}")).await;
    world.model.script(move |request| {
        (!request.results().is_empty()).then(|| Reply::Text(format!("His card says {call}")))
    });
    assert_has!(world.ask(ANA, "!search_users {\"query\":\"drummer\"}").await, "From the cards");
    assert_eq!(world.app.count("SELECT count(*) FROM participation WHERE is_paused"), 0);
}

#[tokio::test]
async fn a_group_gets_cards_alone_in_place_of_a_lie() {
    let world = World::start(&[]).await;
    world.app.logged("members can write to").await;
    populate(&world).await;
    world.model.replies([Reply::Text("Ask `alex-15`!".into())]);
    world.telegram.post_in(GROUP, ANA, json!({ "text": "@connector_bot who knows patents?" })).await;
    let reply = world.telegram.next(GROUP).await;
    assert_has!(reply, "Patent attorney");
    assert_lacks!(reply, "alex");
    world.model.replies([Reply::Text("Yes, it does.".into())]);
    world
        .telegram
        .post_in(GROUP, ANA, json!({ "text": "@connector_bot does the venue have parking?" }))
        .await;
    let reply = world.telegram.next(GROUP).await;
    assert_has!(reply, "I don't know");
    assert_lacks!(reply, "Olga");
}

#[tokio::test]
async fn no_text_breaks_the_check() {
    let world = World::start(&[TOOLS]).await;
    let pieces = [
        "I've ",
        "sent ",
        "İ",
        "ẞ",
        "ǅ",
        "’",
        "'s",
        "-",
        "_",
        "`",
        "(`",
        "@",
        "· ",
        "alex-15",
        " talk to ",
        "Ǆ",
        "{",
        "}",
        "\"name\":",
        "<function=",
        ">",
        ". ",
        "?",
        "\n",
        "я ",
        "Василию ",
        "к ",
        "😀",
        "\u{301}",
        "the wifi ",
        "7",
    ];
    let mut random = fastrand::Rng::with_seed(14);
    for _ in 0..60 {
        let mut text = || format!("x{}", String::from_iter((0..30).map(|_| random.choice(pieces).unwrap())));
        world.model.replies([Reply::Text(text()), Reply::Text(text())]);
        assert_lacks!(world.ask(ANA, &text()).await, "something went wrong");
    }
}
