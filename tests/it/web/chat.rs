use reqwest::Method;
use serde_json::{Value, json};

use super::{link_in, path_of};
use crate::support::*;

fn tap(line: &Value, index: usize) -> Value {
    json!({ "line": line["id"], "choice": line["choices"][index]["value"] })
}

#[tokio::test]
async fn messages_wait_for_a_member_who_is_away_and_outlast_a_restart() {
    let mut world = World::start(&[]).await;
    let wen = Visitor::member(&world.app, "Wen").await;
    let gate = world.model.hold(|_| true);
    wen.say("hello").await;
    assert_has!(world.ask(ANA, "/send Wen are you there?").await, "On its way");
    world.app.kill();
    gate.open();
    world.restart().await;
    world.settle().await;

    let mut lines = wen.listen().await;
    let relay = lines.take("are you there?").await;
    lines.take("Heard: hello").await;
    let mut other_tab = wen.listen().await;
    assert_eq!(wen.send(json!({ "text": "I am", "reply_to": relay["reply_to"] })).await, 204);
    world.telegram.take(ANA, "I am").await;
    other_tab.until(|page| page.contains(r#""text":"I am""#)).await;
    for tab in [&mut lines, &mut other_tab] {
        tab.take("On its way").await;
    }
    // A stale page's reply must not go to the model instead.
    // After a restore, its line's id can be that of a message from someone else.
    for stale in [json!([999, 1]), json!([relay["id"], 1])] {
        assert_eq!(wen.send(json!({ "text": "for Ana", "reply_to": stale })).await, 204);
        lines.take("no longer here").await;
    }
    for text in [" ".to_owned(), "x".repeat(16_001)] {
        assert_eq!(wen.send(json!({ "text": text })).await, 400);
    }
    assert_eq!(wen.send(json!({ "text": "x".repeat(300_000) })).await, 413);
}

#[tokio::test]
async fn a_models_markup_can_do_nothing_in_the_page() {
    let world = World::start(&[]).await;
    let wen = Visitor::member(&world.app, "Wen").await;
    let mut lines = wen.listen().await;
    let pieces = [
        "<script>",
        "</p>",
        "<a href=x>",
        "[a](javascript:x)",
        "[a](https://example.org \"t\")",
        "![p](https://example.org/p)",
        "<data:text/html,x>",
        "[![a](//b)](https://c.example)",
        "```\" onclick=\"x\n",
        "|a|b|\n|:-|-:|\n",
        "\n\n",
        "# ",
        "> ",
        "`",
        "**",
        "\"",
        "&lt;",
        "<!--",
        "<ana@example.org>",
        "[r]\n\n[r]: vbscript:x",
    ];
    let tag = regex::Regex::new(r#"^(/?(p|strong|em|del|code|pre|blockquote|ul|ol|li|a|table|thead|tbody|tr|th|td)|br /|hr /|a href="https?://[^"<>]*" title="[^"<>]*")$"#).unwrap();
    let mut random = fastrand::Rng::with_seed(3);
    for round in 0..60 {
        let markdown: String = (0..8).map(|_| random.choice(pieces).unwrap()).collect();
        let reply = format!("Round {round}.\n\n{markdown}");
        // A summary or notes may be asked for meanwhile.
        world.model.script(move |request| (request.asked() == "go").then(|| Reply::Text(reply.clone())));
        wen.say("go").await;
        let html = lines.take(&format!("Round {round}.")).await["html"].as_str().unwrap().to_owned();
        assert!(
            html.split('<').skip(1).all(|rest| tag.is_match(rest.split('>').next().unwrap())),
            "{markdown:?} gave {html}"
        );
    }
}

#[tokio::test]
async fn a_telegram_member_opens_the_web_chat_as_themself_and_hears_on_both() {
    let world = World::start(&[]).await;
    let ana = world.join(ANA, "Potter").await;
    world.ask(ANA, "Remember PLUM-7").await;
    let (link, stranger) =
        (link_in(&world.ask(ANA, "/link").await.text, "/chat/login/"), Visitor::stranger(&world.app));
    assert_has!(stranger.page(path_of(&link)).await, "Continue as", ana);
    let browser = stranger.given(&stranger.post(path_of(&link), &[]).await);
    assert_eq!(stranger.post(path_of(&link), &[]).await.status(), 401);
    browser.page("/chat").await;
    let mut lines = browser.listen().await;
    browser.say("And now?").await;
    lines.take("Heard: And now?").await;
    assert_has!(world.model.last_chat().body, "PLUM-7");
    world.assert_quiet(ANA).await;

    world.join(BEN, "Drummer").await;
    world.ask(BEN, "/send Ana hello").await;
    world.ask(BEN, "/intro Ana").await;
    world.telegram.take(ANA, "hello").await;
    lines.take("hello").await;
    browser.send(tap(&lines.take("would like to meet you").await, 0)).await;
    world.telegram.take(BEN, "both said yes").await;
    assert_eq!(world.app.count("SELECT count(*) FROM members"), 2);
}

#[tokio::test]
async fn a_web_member_adds_telegram_only_by_a_tap_and_never_over_another_member() {
    let world = World::start(&[("APPLIANCE_COMMUNITY__JOIN", "invite")]).await;
    world.appoint(BEN).await;
    let wen = Visitor::member(&world.app, "Wen").await;
    let mut lines = wen.listen().await;
    wen.say("/profile Weaver").await;
    wen.say("/link").await;
    let link = link_in(lines.take("adds your Telegram").await["html"].as_str().unwrap(), "?start=");
    let start = format!("/start {}", link.split('=').nth(1).unwrap());

    assert_has!(world.ask(BEN, &start).await, "a member already");
    let question = world.ask(ANA, &start).await;
    assert_has!(question, "web chat of Wen");
    assert_has!(world.ask(ANA, "hello").await, "by invitation");
    assert_has!(world.choose(ANA, &question, "Yes, that's me").await, "Linked");
    assert_has!(world.ask(ANA, "/profile").await, "Weaver");
    assert_has!(world.ask(CAL, &start).await, "expired");
}

#[tokio::test]
async fn a_token_fades_and_forgetting_ends_the_chat_and_leaves_no_one_a_copy() {
    let mut world = World::start(&[]).await;
    let (wen, yan) = (Visitor::member(&world.app, "Wen").await, Visitor::member(&world.app, "Yan").await);
    yan.say("/token").await;
    yan.listen().await.take("apl_").await;
    world.pass(1).await;
    world.app.database().execute("UPDATE jobs SET run_at = 0 WHERE kind = 'housekeeping'", []).unwrap();
    let mut lines = wen.listen().await;
    wen.say("/profile xqcard").await;
    until("the token to go", || {
        (world.app.count("SELECT count(*) FROM transcript WHERE instr(line, 'apl_')") == 0).then_some(())
    })
    .await;
    wen.say("/send Yan xqrelay").await;
    yan.listen().await.take("xqrelay").await;

    wen.say("/forget").await;
    let question = lines.take("Erase everything").await;
    yan.send(tap(&question, 0)).await;
    world.settle().await;
    assert!(world.app.holds("xqcard"));
    wen.send(tap(&question, 0)).await;
    while lines.next().await.is_some() {}
    world.settle().await;
    assert!(!world.app.holds("xqcard") && !world.app.holds("xqrelay"));
    assert_eq!(wen.request(Method::GET, "/chat").send().await.unwrap().status(), 401);
}

#[tokio::test]
async fn the_page_and_the_bot_follow_the_browsers_language_and_an_invite_makes_one_member() {
    let world = World::start(&[]).await;
    let (invite, stranger) =
        (world.app.json(&["invite", "--uses", "2"]).await, Visitor::stranger(&world.app));
    let path = path_of(invite["web_link"].as_str().unwrap());
    let in_spanish =
        |method, visitor: &Visitor| visitor.request(method, path).header("accept-language", "es-MX,es;q=0.9");
    assert_has!(
        in_spanish(Method::GET, &stranger).send().await.unwrap().text().await.unwrap(),
        "lang=\"es\"",
        "Empezar"
    );
    let joined = in_spanish(Method::POST, &stranger)
        .header("content-type", "application/x-www-form-urlencoded")
        .body("name=Luz")
        .send()
        .await
        .unwrap();
    let luz = stranger.given(&joined);
    luz.listen().await.take("Hola").await;
    assert_eq!(in_spanish(Method::GET, &luz).send().await.unwrap().headers()["location"], "/chat");
}

#[tokio::test]
async fn a_web_member_can_neither_flood_the_store_nor_come_back_by_their_invite_once_banned() {
    let mut world = World::start(&[]).await;
    world.appoint(ANA).await;
    let (invite, stranger) =
        (world.app.json(&["invite", "--uses", "0"]).await, Visitor::stranger(&world.app));
    let path = path_of(invite["web_link"].as_str().unwrap());
    let (wen, flood) = (
        stranger.given(&stranger.post(path, &[("name", "Wen")]).await),
        format!("/help {}", "🎻".repeat(15_000)),
    );
    for _ in 0..40 {
        wen.say(&flood).await;
    }
    assert!(world.app.count("SELECT sum(octet_length(line)) FROM transcript") < 1_200_000);

    world.ask(ANA, "/ban Wen").await;
    wen.say("xqbanned").await;
    assert!(!world.app.holds("xqbanned"));
    assert_eq!(stranger.post(path, &[("name", "Not Wen")]).await.status(), 401);
    world.settle().await;
    world.app.set(&[("APPLIANCE_LIMITS__MEMBER_MESSAGES_PER_MINUTE", "")]);
    world.restart().await;
    let statuses =
        futures_util::future::join_all((0..200).map(|_| wen.send(json!({ "text": "/privacy" })))).await;
    assert!(statuses.contains(&429) && statuses.contains(&204));
}

#[tokio::test]
async fn a_member_can_sign_every_browser_out_from_telegram() {
    let world = World::start(&[]).await;
    let (link, stranger) =
        (link_in(&world.ask(ANA, "/link").await.text, "/chat/login/"), Visitor::stranger(&world.app));
    let browser = stranger.given(&stranger.post(path_of(&link), &[]).await);
    browser.say("/link off").await;
    browser.listen().await.take("from Telegram").await;
    assert_has!(world.ask(ANA, "/link off").await, "signed out");
    assert_eq!(browser.send(json!({ "text": "hello" })).await, 401);
}
