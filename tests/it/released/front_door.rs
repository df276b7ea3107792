//! Members, agents and the operator carry on with what they had.

use serde_json::json;

use super::{ask, browse, call_as, heard, inbox_of, outside, start, user, web_chat_until};
use crate::support::*;

/// Taps the first button of the question with `part` that the upgrade has shown anew. The release's own must do nothing.
async fn tap(world: &World, name: &'static str, button: &str, part: &str) {
    let (user, button) = (user(name), &outside()["buttons"][button]);
    let (message, answered) = (
        json!({ "message_id": button["message"], "date": 0, "chat": user.chat() }),
        world.telegram.calls("answerCallbackQuery").len(),
    );
    let query = json!({ "id": "1", "from": user.json(), "data": button["data"], "message": message });
    world.telegram.deliver(&world.telegram.update("callback_query", query)).await;
    assert_has!(
        world.telegram.called("answerCallbackQuery", answered + 1).await.params["text"],
        "no longer open"
    );

    let is_it = |sent: &Sent| sent.chat == user.id && sent.text.contains(part) && !sent.buttons().is_empty();
    let question = world
        .telegram
        .all_sent()
        .into_iter()
        .find(is_it)
        .unwrap_or_else(|| panic!("{name} was not asked {part:?}"));
    world.telegram.tap(user, &question, question.buttons()[0]).await;
    world.settle().await;
}

#[tokio::test]
async fn members_keep_their_cards_memory_and_history() {
    let (world, _screener) = start(Engine::BuiltIn, 0).await;
    assert_has!(ask(&world, "Ben", "/find potter").await, "Ana", "climbing, glazes", "a drummer");
    assert_has!(ask(&world, "Ben", "/find evora").await, "Weaver in Évora");
    assert_has!(ask(&world, "Ana", "/memory").await, "INSIGHT-ANA", "a beekeeper");
    assert_has!(ask(&world, "Ana", "/inbox").await, "RELAY-EARLIER");
    // Cal's first words are left only in the notes on them, and Hal's were said to harnessd.
    for (name, earlier) in [("Ana", "HISTORY-ANA"), ("Cal", "FACT-0 "), ("Hal", "REMOTE-HISTORY")] {
        assert!(!ask(&world, name, "Where were we?").await.is_empty());
        assert_has!(world.model.last_chat().body, earlier);
    }

    let quoted = json!({ "message_id": outside()["relay_message"], "date": 0, "chat": user("Ana").chat() });
    let reply = json!({ "text": "A late answer", "reply_to_message": quoted });
    world.telegram.deliver(&world.telegram.message(user("Ana"), reply)).await;
    world.telegram.take(user("Ben"), "A late answer").await;

    // An update that was taken in, a block, and the ban of someone since erased.
    let mut repeat = world.telegram.message(user("Ben"), json!({ "text": "/memory REPEATED" }));
    repeat["update_id"] = outside()["seen_update"].clone();
    world.telegram.deliver(&repeat).await;
    assert_lacks!(ask(&world, "Ben", "/memory").await, "REPEATED");
    for name in ["Tia", "Kai", "Sam"] {
        ask(&world, name, &format!("/send Dee FROM-{name}")).await;
    }
    assert_has!(heard(&world, "Dee"), "FROM-Sam");
    assert_lacks!(heard(&world, "Dee"), "FROM-Tia", "FROM-Kai");
}

#[tokio::test]
async fn open_questions_are_asked_again_and_their_buttons_do_what_they_show() {
    let (world, _screener) = start(Engine::BuiltIn, 0).await;
    assert_lacks!(ask(&world, "Ben", "/find woodwork").await, "Builds boats");
    tap(&world, "Cal", "card", "Builds boats").await;
    assert_has!(ask(&world, "Ben", "/find woodwork").await, "Builds boats");

    for _ in 0..2 {
        tap(&world, "Dee", "relay", "PROPOSED-RELAY").await;
    }
    assert_eq!(heard(&world, "Ben").matches("PROPOSED-RELAY").count(), 1);
    tap(&world, "Ana", "announcement", "PROPOSED-NEWS").await;
    assert_has!(heard(&world, "Ben"), "PROPOSED-NEWS");

    assert_has!(ask(&world, "Gus", "/memory").await, "INSIGHT-GUS");
    tap(&world, "Gus", "clear", "Erase our conversation").await;
    assert_lacks!(ask(&world, "Gus", "/memory").await, "INSIGHT-GUS");
    for (name, button, part, card) in
        [("Fay", "forget", "Erase everything", "Falconer"), ("Ana", "report", "Tailor", "Tailor")]
    {
        assert_has!(ask(&world, "Ben", &format!("/find {}", card.to_lowercase())).await, card);
        tap(&world, name, button, part).await;
        assert_lacks!(ask(&world, "Ben", &format!("/find {}", card.to_lowercase())).await, card);
    }

    assert_lacks!(heard(&world, "Kit"), "both said yes");
    tap(&world, "Lou", "introduction", "Kit").await;
    assert_has!(heard(&world, "Kit"), "both said yes");
    // The question about rounds is no offer that is stored as open, so it is asked for.
    ask(&world, "Sam", "/rounds").await;
    tap(&world, "Sam", "rounds", "like to be in").await;
    assert_has!(world.app.json(&["round"]).await, "Sam");
    tap(&world, "Eli", "question", "planner").await;
    assert_has!(inbox_of(&world, "planner").await, r#"{"day":"mon"}"#);
}

#[tokio::test]
async fn tokens_cookies_and_invites_still_let_their_holders_in() {
    let ((world, _screener), outside) = (start(Engine::BuiltIn, 0).await, outside());
    let token = outside["member_token"].as_str();
    assert_has!(
        mcp::call(&world.app.mcp_url, token, "get_my_profile", json!({})).await.unwrap(),
        "INSIGHT-ANA"
    );

    assert_has!(inbox_of(&world, "planner").await, "UNREAD-POST Olá, 世界 🎉");
    let repeat = json!({ "to": "agent:scribe", "text": "The hall is booked.", "idempotencyKey": "hall-1" });
    let sent = call_as(&world, "planner", "runtime_token", "send_message", json!({ "input": repeat })).await;
    assert_eq!(sent["postId"], outside["keyed_send"]["postId"]);
    assert_has!(call_as(&world, "scribe", "token", "policy_read", json!({})).await, "Be brief.");

    web_chat_until(&world, "WEB-HISTORY").await;
    assert_has!(browse(&world, "operator_cookie", "/admin/members").await.text().await.unwrap(), "Wen");
    let (invite, before) = (outside["invite"].as_str().unwrap(), world.app.json(&["invite", "list"]).await);
    world.ask(User { id: 99, name: "Nia" }, &format!("/start {invite}")).await;
    assert_ne!(world.app.json(&["invite", "list"]).await, before, "the invite was not used");
}
