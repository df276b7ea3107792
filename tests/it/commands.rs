//! The bot's commands, with no model configured.

use serde_json::json;

use crate::support::*;

async fn without_model() -> World {
    World::start(&[("OPENAI_BASE_URL", ""), ("OPENAI_API_KEY", "")]).await
}

#[tokio::test]
async fn members_meet_and_write_with_commands_alone() {
    let world = without_model().await;
    assert_has!(world.ask(ANA, "/start").await, "Hi Ana", "/profile");
    assert_has!(world.ask(ANA, "hello?").await, "no AI model");
    assert_has!(world.ask(ANA, "/profile").await, "no card");
    assert_has!(world.ask(ANA, "/inbox").await, "No messages yet");
    let ana = world.join(ANA, "Potter who climbs on weekends").await;
    let ben = world.join(BEN, "Drummer").await;

    assert_has!(world.ask(BEN, "/find who likes climbing?").await, "Potter who climbs", ana);
    assert_has!(world.ask(BEN, &format!("/send {ana} Climb on Sunday?")).await, "On its way to Ana");
    let received = world.telegram.next(ANA).await;
    assert_eq!(received.styled("blockquote"), ["Climb on Sunday?"]);
    assert_has!(received, format!("/send {ben}"));
    world.settle().await;
    assert_has!(world.ask(ANA, "/inbox").await, "Ben", "Climb on Sunday?");
    assert_has!(world.ask(BEN, "/inbox").await, "No messages yet");
    assert_has!(world.ask(ANA, "/new").await, "Fresh start");
    assert!(world.model.requests().is_empty());
}

#[tokio::test]
async fn every_registered_command_is_in_help_and_known() {
    let world = without_model().await;
    let registered = world.telegram.called("setMyCommands", 1).await.params;
    let help = world.ask(ANA, "/help").await;
    let commands = registered["commands"].as_array().unwrap();
    assert!(commands.len() >= 7);
    for command in commands {
        let typed = format!("/{}", command["command"].as_str().unwrap());
        assert_has!(help, typed, command["description"].as_str().unwrap());
        assert_lacks!(world.ask(ANA, &typed).await, "don't know that command");
    }
    assert_has!(world.ask(ANA, "/dance").await, "don't know that command");
    assert_has!(world.ask(ANA, " /HELP@connector_bot ").await, "/find");
}

#[tokio::test]
async fn search_ranks_and_takes_any_text() {
    let world = without_model().await;
    world.join(ANA, "Designer of gardens, and a keen café-goer").await;
    world.join(BEN, "Rust programmer and garden designer who writes Rust all day").await;
    world.join(User { id: 9, name: "Dee" }, "Программист, играю в шахматы").await;

    let found = world.ask(CAL, "/find rust designers").await;
    assert_eq!(found.styled("bold"), ["Ben", "Ana"]);
    for (query, name) in [
        ("CAFE", "Ana"),
        ("writing", "Ben"),
        ("ШАХМАТЫ", "Dee"),
        ("ana", "Ana"),
        ("\"rust\" AND (NEAR* -x:y^", "Ben"),
    ] {
        assert_eq!(world.ask(CAL, &format!("/find {query}")).await.styled("bold"), [name], "{query}");
    }
    for query in ["\"", "*", "()", "'; DROP TABLE cards; --", "\u{0}", "🎻", &"x ".repeat(2000)] {
        assert_has!(world.ask(CAL, &format!("/find {query}")).await, "No card matches");
    }
    assert_has!(world.ask(BEN, "/find rust").await, "No card matches");
}

#[tokio::test]
async fn a_members_text_stays_text() {
    let world = without_model().await;
    let tricky = User { id: 8, name: "**Ad`min**\n[x](https://example.org)\u{202e}" };
    let words = "# one\n\n> *two* <b>three</b> &amp; `four`\n    [five](https://example.org) {{ six }} \\";
    world.ask(BEN, "/start").await;
    world.ask(tricky, &format!("/send ben {words}")).await;
    let received = world.telegram.next(BEN).await;
    assert_eq!(received.styled("blockquote"), [words]);
    assert_eq!(received.styled("bold"), ["**Ad`min** [x](https://example.org)"]);
    assert!(received.styled("text_link").is_empty());

    world.join(tricky, words).await;
    assert_has!(world.ask(BEN, "/find three").await, words);
}

#[tokio::test]
async fn a_send_that_cannot_go_says_why_and_sends_nothing() {
    let world = without_model().await;
    let (sam, other_sam) = (User { id: 11, name: "Sam" }, User { id: 12, name: "Sám" });
    let handles = [world.join(sam, "Baker").await, world.join(other_sam, "Welder").await];
    assert_ne!(handles[0], handles[1]);

    assert_has!(
        world.ask(ANA, "/send sam hi").await,
        "several members",
        handles[0],
        "Baker",
        handles[1],
        "Welder"
    );
    assert_has!(world.ask(ANA, "/send nobody hi").await, "no member by that");
    assert_has!(world.ask(ANA, "/send ana hi").await, "that's you");
    assert_has!(world.ask(ANA, "/send sam").await, "Give a handle and a message");
    assert_has!(world.ask(ANA, &format!("/send {} {}", handles[0], "x".repeat(4097))).await, "4096");
    assert_eq!(world.app.count("SELECT count(*) FROM posts"), 0);

    for typed in [
        format!("@{}", handles[1].to_uppercase()),
        format!("agent:{}", handles[1]),
        format!("{}:", handles[1]),
    ] {
        assert_has!(world.ask(ANA, &format!("/send {typed} hi")).await, "On its way to Sám");
    }
    world.settle().await;
    assert_eq!((world.telegram.unread(sam).len(), world.telegram.unread(other_sam).len()), (0, 3));
    assert_eq!(world.app.count("SELECT count(*) FROM conversations"), 1);
}

#[tokio::test]
async fn a_new_name_keeps_the_member_and_their_handle() {
    let world = without_model().await;
    let handle = world.join(ANA, "Potter").await;
    assert_has!(world.ask(User { name: "Annika", ..ANA }, "/profile").await, "Annika", handle);
    assert_has!(world.ask(BEN, "/find annika").await, handle);

    for (id, name, stem) in [
        (21, "Борис", "boris-"),
        (22, "🌸", "member-"),
        (23, "", "member-"),
        (24, "Anne-Marie Ó", "annemarie-"),
    ] {
        let handle = world.join(User { id, name }, "Here").await;
        assert!(handle.strip_prefix(stem).is_some_and(|number| number.parse::<u32>().is_ok()), "{handle}");
    }
}

#[tokio::test]
async fn a_hidden_card_leaves_search_and_a_long_one_is_refused() {
    let world = without_model().await;
    world.join(ANA, "Potter").await;
    assert_has!(world.ask(ANA, &format!("/profile {}", "é".repeat(1001))).await, "1000 characters");
    assert_has!(world.ask(BEN, "/find potter").await, "Ana");
    world.ask(ANA, "/hide").await;
    assert_has!(world.ask(BEN, "/find potter").await, "No card matches");
}

#[tokio::test]
async fn a_forwarded_command_is_not_run() {
    let world = without_model().await;
    let forwarded = json!({ "text": "/profile Gullible", "forward_origin": { "type": "hidden_user", "sender_user_name": "X" } });
    world.telegram.deliver(&world.telegram.message(ANA, forwarded)).await;
    world.telegram.next(ANA).await;
    assert_eq!(world.app.count("SELECT count(*) FROM cards"), 0);
}

#[tokio::test]
async fn search_finds_words_in_any_script_and_not_their_lookalikes() {
    let world = without_model().await;
    let cards = [
        ("Li", "我喜欢攀岩和摄影"),
        ("Yui", "東京のデザイナーです"),
        ("Cy", "C++17 developer"),
        ("Sha", "C# developer"),
        ("Vi", "Vitamin C, skincare, Singapore"),
    ];
    for (id, (name, card)) in (30..).zip(cards) {
        world.join(User { id, name }, card).await;
    }
    let cases: &[(&str, &[&str])] = &[
        ("攀岩", &["Li"]),
        ("谁喜欢摄影", &["Li"]),
        ("デザイナー", &["Yui"]),
        ("c++", &["Cy"]),
        ("C#?", &["Sha"]),
        ("skiing singing", &[]),
        ("岩攀", &[]),
    ];
    for (query, names) in cases {
        assert_eq!(world.ask(ANA, &format!("/find {query}")).await.styled("bold"), *names, "{query}");
    }
}

#[tokio::test]
async fn a_send_to_a_guessed_recipient_is_confirmed_first() {
    let world = without_model().await;
    let (maria, sam) = (User { id: 11, name: "Maria Costa" }, User { id: 12, name: "Sam" });
    world.ask(maria, "/start").await;
    world.ask(sam, "/start").await;
    let to_maria = world.ask(ANA, "/send Maria Silva my results came back").await;
    assert_has!(to_maria, "Send this to Maria Costa");
    assert_eq!(world.ask(ANA, "/send @sam my address").await.buttons(), ["Send", "Cancel"]);
    assert_eq!(world.app.count("SELECT count(*) FROM posts"), 0);
    world.telegram.tap(ANA, &to_maria, "Send").await;
    assert_has!(world.telegram.next(maria).await, "my results");
}

#[tokio::test]
async fn a_typed_card_keeps_its_links_and_comes_back_after_hiding() {
    let world = without_model().await;
    let link = json!({ "type": "text_link", "offset": 12, "length": 4, "url": "https://example.org/pots" });
    world
        .telegram
        .deliver(
            &world.telegram.message(ANA, json!({ "text": "/profile 🏺 Pots, mostly", "entities": [link] })),
        )
        .await;
    assert_has!(world.telegram.next(ANA).await, "🏺 Pots (https://example.org/pots), mostly");
    world.ask(ANA, "/hide").await;
    world.ask(ANA, "/hide").await;
    world.telegram.tap(ANA, &world.ask(ANA, "/profile").await, "Publish").await;
    world.telegram.next(ANA).await;
    assert_has!(world.ask(BEN, "/find pots").await, "mostly");
    assert_eq!(world.app.count("SELECT typed FROM cards"), 1);
}
