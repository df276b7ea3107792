//! The MCP listener, as a member's own host uses it.

use serde_json::{Value, json};

use crate::support::*;

async fn token_of(world: &World, user: User) -> String {
    world.ask(user, "/token").await.styled("code").remove(0)
}

#[tokio::test]
async fn it_offers_the_built_in_engines_own_tools_with_annotations() {
    let world = World::start(&[]).await;
    let bearer = format!("Bearer {}", token_of(&world, ANA).await);
    let (status, listed) =
        mcp::post(&client(), &world.app.mcp_url, &[("authorization", &bearer)], "tools/list", Value::Null)
            .await;
    let tools = listed["result"]["tools"].as_array().unwrap();
    assert_eq!((status, tools.len()), (200, 10));

    world.ask(ANA, "hi").await;
    for (tool, built_in) in tools.iter().zip(world.model.last_chat().body["tools"].as_array().unwrap()) {
        assert_eq!(
            json!({ "name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"] }),
            built_in["function"]
        );
    }
    let without = |hint: &str| {
        tools
            .iter()
            .filter(|tool| tool["annotations"][hint] == false)
            .map(|tool| &tool["name"])
            .collect::<Vec<_>>()
    };
    assert_eq!(
        without("readOnlyHint"),
        ["save_insight", "send_message_to_user", "get_my_messages", "request_introduction", "save_wish"]
    );
    assert_eq!(without("idempotentHint"), ["send_message_to_user", "request_introduction"]);
}

#[tokio::test]
async fn a_personal_token_works_until_it_is_replaced_or_revoked() {
    let mut world = World::start(&[]).await;
    let who = async |world: &World, token: Option<&str>| {
        mcp::call(&world.app.mcp_url, token, "get_my_profile", json!({})).await.map(|me| me["name"].clone())
    };
    let (first, bens) = (token_of(&world, ANA).await, token_of(&world, BEN).await);
    world.settle().await;
    world.restart().await;
    assert_eq!(
        (who(&world, Some(&first)).await, who(&world, Some(&bens)).await),
        (Ok(json!("Ana")), Ok(json!("Ben")))
    );
    for wrong in [None, Some(""), Some("apl_0123")] {
        assert_eq!(who(&world, wrong).await, Err(401));
    }
    assert_eq!(
        mcp::call(&format!("{}/{first}", world.app.mcp_url), None, "get_my_profile", json!({})).await,
        Err(401)
    );

    let second = token_of(&world, ANA).await;
    assert_eq!(
        (who(&world, Some(&first)).await, who(&world, Some(&second)).await),
        (Err(401), Ok(json!("Ana")))
    );
    assert_has!(world.ask(ANA, "/token Revoke").await, "no longer works");
    assert_eq!(
        (who(&world, Some(&second)).await, who(&world, Some(&bens)).await),
        (Err(401), Ok(json!("Ben")))
    );
}

#[tokio::test]
async fn a_token_reaches_no_model_log_or_file() {
    let mut world = World::start(&[]).await;
    let issued = world.ask(ANA, "/token").await;
    let token = issued.styled("code").remove(0);
    let reply = json!({ "text": format!("is {token} right?"), "reply_to_message": { "text": issued.text } });
    world.telegram.deliver(&world.telegram.message(ANA, reply)).await;
    world.settle().await;
    assert_has!(world.model.last_chat().asked(), "apl_… right?");
    world.app.signal(rustix::process::Signal::TERM);
    world.app.exit().await;
    let stored = String::from_utf8_lossy(&std::fs::read(world.app.data_dir().join("appliance.db")).unwrap())
        .into_owned();
    assert_lacks!(
        format!("{} {} {stored}", world.model.last_chat().body, world.app.log()).replace('\0', ""),
        &token[4..]
    );
}

#[tokio::test]
async fn from_a_members_own_host_a_relay_still_needs_their_tap() {
    let world = World::start(&[("APPLIANCE_LIMITS__MEMBER_MESSAGES_PER_MINUTE", "2")]).await;
    let (ana, ben) = (token_of(&world, ANA).await, token_of(&world, BEN).await);
    let call = async |token: &str, tool: &str, arguments: Value| {
        mcp::call(&world.app.mcp_url, Some(token), tool, arguments).await.unwrap()
    };
    let letter = json!({ "recipient": "Ben", "message": "From my laptop" });
    assert_eq!(
        call(&ana, "send_message_to_user", letter.clone()).await["status"],
        "not_sent_until_the_member_taps_send"
    );
    assert_eq!(call(&ben, "get_my_messages", json!({})).await, json!({ "new": [], "earlier": [] }));

    world.telegram.intercept(|_, params| {
        (params["chat_id"] == BEN.id).then_some(Answer::Refuse(403, "Forbidden: bot was blocked by the user"))
    });
    world.telegram.tap(ANA, &world.telegram.next(ANA).await, "Send").await;
    world.settle().await;
    assert_eq!(call(&ben, "get_my_messages", json!({})).await["new"][0]["text"], "From my laptop");
    assert_eq!(call(&ben, "get_my_messages", json!({})).await["new"], json!([]));

    call(&ana, "send_message_to_user", letter.clone()).await;
    assert_has!(call(&ana, "send_message_to_user", letter).await["error"], "too many");
}

#[tokio::test]
async fn foreign_hosts_and_origins_and_bad_requests_are_refused() {
    let world = World::start(&[("APPLIANCE_MCP__PUBLIC_URL", "https://tools.example.org/mcp")]).await;
    let issued = world.ask(ANA, "/token").await;
    assert_has!(issued, "https://tools.example.org/mcp");
    let bearer = format!("Bearer {}", issued.styled("code")[0]);
    let post = async |header: (&str, &str), params: Value| {
        mcp::post(&client(), &world.app.mcp_url, &[("authorization", &bearer), header], "tools/call", params)
            .await
    };
    let stats = json!({ "name": "get_community_stats" });
    let cases = [
        (("host", "tools.example.org"), 200),
        (("host", "elsewhere.example.org"), 403),
        (("origin", "https://tools.example.org"), 200),
        (("origin", "https://elsewhere.example.org"), 403),
        (("origin", "http://127.0.0.1:1"), 403),
        (("origin", "null"), 403),
    ];
    for (header, expected) in cases {
        assert_eq!(post(header, stats.clone()).await.0, expected, "{header:?}");
    }
    let plain = ("user-agent", "test");
    assert_eq!(post(plain, json!({ "name": "run_shell" })).await.1["error"]["code"], -32602);
    assert_eq!(post(plain, json!({ "name": "search_users" })).await.1["result"]["isError"], true);
    assert_eq!(
        post(plain, json!({ "name": "search_users", "arguments": { "query": "x".repeat(257 << 10) } }))
            .await
            .0,
        413
    );
}

#[tokio::test]
#[ignore = "needs Node.js and `npm ci` in tests/mcp-sdk; .ci/run runs it"]
async fn the_official_typescript_sdks_can_use_it() {
    let world = World::start(&[]).await;
    world.join(BEN, "Chess coach").await;
    let mut node = std::process::Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp-sdk/client.mjs"))
        .env("MCP_URL", &world.app.mcp_url)
        .env("MCP_TOKEN", token_of(&world, ANA).await);
    let output =
        tokio::task::spawn_blocking(move || node.output().expect("Node.js is installed")).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let reports: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        reports.iter().map(|report| &report["protocol"]).collect::<Vec<_>>(),
        ["2025-11-25", "2026-07-28"]
    );
    for report in &reports {
        assert_eq!(
            (&report["tools"], &report["wrongCallIsError"], &report["strangerIsRefused"]),
            (&json!(10), &json!(true), &json!(true))
        );
        assert_has!(report["found"], "Chess coach");
        assert_eq!(world.telegram.next(ANA).await.buttons(), ["Send", "Cancel"]);
    }
}
