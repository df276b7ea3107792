use serde_json::json;

use super::{Visitor, link_in};
use crate::support::*;

#[tokio::test]
async fn members_are_found_banned_and_erased_and_nothing_private_shows() {
    let world = World::start(&[SUMMARIZE_AT_ONCE]).await;
    world.model.set_profile(json!({ "summary": "PLUM summary" }));
    world.join(ANA, "Potter").await;
    world.ask(User { id: 9, name: "=Zoë" }, "/start").await;
    world.ask(BEN, "/start").await;
    for text in ["PLUM chat", "/memory PLUM note", "/wish PLUM wish", "/send Ben PLUM relay"] {
        world.telegram.say(ANA, text).await;
    }
    world.settle().await;
    let operator = Visitor::operator(&world.app).await;
    for path in [
        "",
        "/members",
        "/members/1",
        "/members/3",
        "/introductions",
        "/safety",
        "/jobs",
        "/export/members/csv",
        "/export/members/jsonl",
    ] {
        assert_lacks!(operator.page(&format!("/admin{path}")).await, "PLUM");
    }
    assert_has!(
        operator.page("/admin").await,
        "<span class=\"figure\">3</span> today",
        "<span class=\"figure\">1</span> today"
    );
    assert_has!(operator.page("/admin/export/members/csv").await, "'=Zoë");
    for (query, found, missing) in [
        ("potters", "ana-", "ben-"),
        ("BE", "ben-", "ana-"),
        ("zoe-", "zoe-", "ana-"),
        ("%25", "No one matches", "ana-"),
    ] {
        let page = operator.page(&format!("/admin/members?q={query}")).await;
        assert_has!(page, found);
        assert_lacks!(page, missing);
    }

    operator.submit("/admin/members/1/send_data", &[]).await;
    assert_has!(world.telegram.take(ANA, "everything I have").await.document(), "PLUM note");
    operator.submit("/admin/members/1/ban", &[]).await;
    world.telegram.say(ANA, "hello").await;
    world.telegram.take(ANA, "closed this community").await;
    operator.submit("/admin/members/1/erase", &[]).await;
    world.settle().await;
    assert!(!world.app.holds("PLUM"));
    assert_eq!(operator.post("/admin/members/1/erase", &[]).await.status(), 404);
}

#[tokio::test]
async fn a_long_list_is_paged_without_gaps() {
    let world = World::start(&[]).await;
    for id in 1..=101 {
        world.telegram.say(User { id, name: "Eli" }, "/help").await;
    }
    let (operator, mut path, mut sizes) =
        (Visitor::operator(&world.app).await, "/admin/members".to_owned(), Vec::new());
    loop {
        let page = operator.page(&path).await;
        sizes.push(page.matches(">eli-").count());
        if !page.contains("?before=") {
            break;
        }
        path = link_in(&page, "?before=");
    }
    assert_eq!(sizes, [50, 50, 1]);
}

#[tokio::test]
async fn an_undelivered_message_shows_its_reason_and_can_be_retried() {
    let world = World::start(&[]).await;
    let (ana, ben) = (world.join(ANA, "Potter").await, world.join(BEN, "Drummer").await);
    world.settle().await;
    let gone = json!({ "chat": BEN.chat(), "from": BEN.json(), "new_chat_member": { "status": "kicked" } });
    world.telegram.deliver(&world.telegram.update("my_chat_member", gone)).await;
    world.telegram.intercept(|method, _| {
        (method == "sendMessage").then_some(Answer::Refuse(400, "Bad Request: ODD_FAULT"))
    });
    world.telegram.say(ANA, "/send Ben PLUM").await;
    until("it to fail", || {
        (world.app.count("SELECT count(*) FROM jobs WHERE state = 'failed'") == 1).then_some(())
    })
    .await;
    world.telegram.behave();

    let operator = Visitor::operator(&world.app).await;
    assert_has!(operator.page("/admin").await, "Some work has failed");
    let page = operator.page("/admin/jobs").await;
    assert_has!(page, "Message to", ana, "ODD_FAULT", ben);
    assert_lacks!(page, "PLUM", ANA.id);
    operator.submit(&link_in(&page, "/retry"), &[]).await;
    assert_has!(world.telegram.next(ANA).await, "will wait in their inbox");
}

#[tokio::test]
async fn an_agents_pasted_settings_work_until_it_is_removed() {
    let world = World::start(&[]).await;
    let operator = Visitor::operator(&world.app).await;
    assert_has!(operator.refusal("/admin/agents", &[("name", "no spaces")]).await, "lower-case letters");
    let page = operator.submit("/admin/agents", &[("name", "Scout")]).await;
    let (url, token) = (link_in(&page, "/agents/scout/mcp"), link_in(&page, "apl_"));
    let list = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
    let call = async || {
        client()
            .post(&url)
            .bearer_auth(&token)
            .header("accept", "application/json, text/event-stream")
            .json(&list)
            .send()
            .await
            .unwrap()
            .status()
    };
    assert_eq!(call().await, 200);
    assert_lacks!(operator.page("/admin/agents").await, token);
    operator.submit("/admin/agents/scout/remove", &[]).await;
    assert_eq!(call().await, 401);
}
