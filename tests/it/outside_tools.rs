//! A stack's MCP tools in the Connector's hands, with no container runtime.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::*;

on_both_engines!(
    members_get_only_the_listed_tools_and_are_told_apart,
    a_tool_that_hangs_or_floods_costs_one_error,
    a_schema_that_the_provider_refuses_costs_only_outside_tools
);

const LONG_NAME: &str = "a_tool_whose_name_goes_on_and_on_for_longer_than_any_provider_allows";

/// Someone else's MCP server, which wants a key.
#[derive(Clone, Default)]
pub struct Remote {
    calls: Arc<Mutex<Vec<Value>>>,
    outage: Arc<Mutex<Option<StatusCode>>>,
}

impl Remote {
    pub async fn start(&self) -> String {
        serve(Router::new().route("/mcp", axum::routing::post(answer)).with_state(self.clone())).await
            + "/mcp"
    }
}

async fn answer(State(remote): State<Remote>, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    if let Some(status) = *remote.outage.lock().unwrap() {
        return status.into_response();
    }
    if headers.get("authorization").is_none_or(|key| key != "Bearer CANARY-remote") {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let text = |text: String| json!({ "content": [{ "type": "text", "text": text }] });
    let params = &request["params"];
    let result = match request["method"].as_str().unwrap() {
        "initialize" => {
            json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "remote", "version": "1" } })
        }
        "tools/list" => {
            let page = if params["cursor"] == "2" {
                &["flood", "big", "wipe", LONG_NAME][..]
            } else {
                &["Who.Am-I", "hang"]
            };
            let schema = json!({ "properties": { "tags": { "anyOf": [{ "type": ["array", "null"] }] } } });
            let tools: Vec<Value> =
                page.iter().map(|name| json!({ "name": name, "inputSchema": schema })).collect();
            json!({ "tools": tools, "nextCursor": (page.len() == 2).then_some("2") })
        }
        "tools/call" => {
            remote.calls.lock().unwrap().push(params.clone());
            match params["name"].as_str().unwrap() {
                "hang" => std::future::pending().await,
                "flood" => text("x".repeat(8 << 20)),
                "big" => text("x".repeat(100 << 10)),
                _ => text(params["_meta"]["appliance/member"].as_str().unwrap().into()),
            }
        }
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })).into_response()
}

/// A world whose stack has one server, described by `server` in YAML's flow style.
pub async fn with_server(engine: Engine, server: &str, settings: &[(&str, &str)]) -> World {
    let mut world = engine.prepare(&[("APPLIANCE_STACK", "s"), ("APPLIANCE_SVC__PROBE_SECONDS", "1")]).await;
    world.app.write("catalog/stacks/s/stack.yaml", "recipes: [r]");
    world
        .app
        .write("catalog/recipes/r/recipe.yaml", format!("mcp:\n  servers:\n    - {{name: far, {server}}}"));
    world.app.set(settings);
    world.restart().await;
    world
}

async fn with_remote(engine: Engine, more: &str, settings: &[(&str, &str)]) -> (World, Remote) {
    let remote = Remote::default();
    let url = remote.start().await;
    let server =
        format!("url: '{url}?key=CANARY', tools: [Who.Am-I, hang, flood, big, typo, {LONG_NAME}], {more}");
    let world = with_server(engine, &server, &[&[("KEY", "CANARY-remote")], settings].concat()).await;
    world.until_part_is("tools:far", "ok").await;
    (world, remote)
}

const KEYED: &str = "headers: {Authorization: 'Bearer ${KEY}'}";

async fn members_get_only_the_listed_tools_and_are_told_apart(engine: Engine) {
    let (world, remote) = with_remote(engine, KEYED, &[]).await;
    world.app.logged("does not list them: wipe; listed, but missing or with a schema over 8 KiB: typo").await;
    let mut ids = Vec::new();
    for user in [ANA, ANA, BEN] {
        ids.push(
            world.tool(user, "mcp_far_who_am_i", json!({ "_meta": { "appliance/member": "forged" } })).await
                ["result"]
                .clone(),
        );
    }
    assert!(ids[0] == ids[1] && ids[0] != ids[2] && ids[0].as_str().unwrap().len() == 16, "{ids:?}");

    let request = world.model.last_chat();
    assert_eq!(request.tools().iter().filter(|name| name.contains("mcp_far_")).count(), 5);
    assert!(request.tools().iter().all(|name| name.len() <= 64));
    assert_has!(world.tool(ANA, "mcp_far_wipe", json!({})).await["error"], "no such tool");
    let token = world.ask(ANA, "/token").await.styled("code").remove(0);
    assert!(mcp::call(&world.app.mcp_url, Some(&token), "mcp_far_who_am_i", json!({})).await.is_err());
    assert_eq!(remote.calls.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn a_guided_model_can_choose_an_outside_tool_and_reads_its_result() {
    let (world, remote) = with_remote(Engine::BuiltIn, KEYED, &[("APPLIANCE_MODEL__MODE", "guided")]).await;
    let replies = [r#"{"action":"mcp_far_who_am_i"}"#, "{}", "You are known there."];
    world.model.replies(replies.map(|reply| Reply::Text(reply.into())));
    assert_eq!(world.ask(ANA, "Who am I over there?").await.text, "You are known there.");
    assert_has!(world.model.last_chat().system(), "- mcp_far_who_am_i:");
    assert_has!(world.model.last_chat().asked(), r#"{"result":"#);

    let replies = [r#"{"action":"mcp_far_who_am_i"}"#, "{}", "You are number 7.", "You are number 7."];
    world.model.replies(replies.map(|reply| Reply::Text(reply.into())));
    assert_has!(world.ask(ANA, "And again?").await, "I used one of this community's extra tools");
    assert_eq!(remote.calls.lock().unwrap().len(), 2);
}

async fn a_tool_that_hangs_or_floods_costs_one_error(engine: Engine) {
    let (world, _remote) = with_remote(engine, KEYED, &[("APPLIANCE_SVC__TOOL_SECONDS", "2")]).await;
    for (tool, expected) in [("hang", "no answer in 2 s"), ("big", "over 32 KiB"), ("flood", "too large")] {
        assert_has!(world.tool(ANA, &format!("mcp_far_{tool}"), json!({})).await["error"], expected);
    }
    assert!(world.tool(ANA, "mcp_far_who_am_i", json!({})).await["result"].is_string());
}

async fn a_schema_that_the_provider_refuses_costs_only_outside_tools(engine: Engine) {
    let (world, _remote) = with_remote(engine, KEYED, &[]).await;
    world.model.script(|request| {
        let refusal =
            json!({ "error": { "message": "Invalid schema", "code": "invalid_function_parameters" } });
        request.body["tools"].to_string().contains("mcp_far_").then_some(Reply::Error(400, refusal))
    });
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
    world.app.logged("without outside tools").await;
    let [refused, answered] = &world.model.chats()[..] else { panic!("it should ask twice") };
    assert_has!(refused.body["tools"].to_string(), r#""items":{}"#);
    assert_has!(answered.tools().concat(), "search_users");
}

#[tokio::test]
async fn a_call_cut_off_by_a_crash_is_not_made_again() {
    let (mut world, remote) = with_remote(Engine::BuiltIn, KEYED, &[]).await;
    world.telegram.say(ANA, "!mcp_far_hang {}").await;
    until("the call", || remote.calls.lock().unwrap().first().cloned()).await;
    world.restart().await;
    assert_has!(world.telegram.next(ANA).await, "whether it acted is unknown");
    assert_eq!(remote.calls.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn a_dead_servers_tools_are_withdrawn_and_come_back() {
    let (world, remote) = with_remote(Engine::BuiltIn, KEYED, &[]).await;
    *remote.outage.lock().unwrap() = Some(StatusCode::SERVICE_UNAVAILABLE);
    world.until_part_is("tools:far", "down").await;
    *remote.outage.lock().unwrap() = Some(StatusCode::BAD_GATEWAY);
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
    assert_eq!((world.model.last_chat().tools().len(), world.health().await.0), (14, 200));
    world.app.logged("HTTP 502").await;
    *remote.outage.lock().unwrap() = None;
    world.until_part_is("tools:far", "ok").await;
    assert!(world.tool(ANA, "mcp_far_who_am_i", json!({})).await["result"].is_string());
}

#[tokio::test]
async fn without_a_runtime_a_service_is_attached_by_url() {
    let server = "service: ping, headers: {Authorization: 'Bearer {password}'}";
    let (world, _remote) = with_remote(
        Engine::BuiltIn,
        server,
        &[("PATH", "/nowhere"), ("HARNESSED_SVC_PASSWORD", "CANARY-remote")],
    )
    .await;
    world.app.logged("attached by URL and only probed").await;
    world.until_part_is("service:ping", "ok").await;
    assert!(world.tool(ANA, "mcp_far_who_am_i", json!({})).await["result"].is_string());
}

#[tokio::test]
async fn nothing_broken_in_a_stack_stops_the_bot() {
    let (_socket, nowhere) = closed_port();
    let cases = [
        (format!("url: '{nowhere}/CANARY?key=CANARY'"), "tools:far", "Connection refused"),
        (format!("service: ping, url: '{nowhere}/CANARY'"), "service:ping", "cannot reach ping"),
        ("url: '${UNSET}'".into(), "tools:far", "${UNSET}, which is not set"),
        ("command: no-such-program".into(), "tools:far", "run no-such-program"),
        ("comand: x".into(), "stack", "the nearest is command"),
    ];
    for (server, part, reason) in cases {
        let world = with_server(Engine::BuiltIn, &server, &[("PATH", "/nowhere")]).await;
        world.until_part_is(part, "down").await;
        world.app.logged(reason).await;
        assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
    }
    assert_has!(App::new().error(&["serve", "--stack", "pnig"]).await, "there is no stack pnig", "ping");
}

const SDK_SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp-sdk/server.mjs");

#[tokio::test]
#[ignore = "needs Node.js and `npm ci` in tests/mcp-sdk; .ci/run runs it"]
async fn a_stdio_server_gets_none_of_our_secrets_and_is_restarted() {
    let server = format!(
        "command: node, args: ['{SDK_SERVER}'], env: {{TOWN: '${{PLACE}}'}}, tools: [show-env, crash]"
    );
    let world = with_server(
        Engine::BuiltIn,
        &server,
        &[("PATH", &std::env::var("PATH").unwrap()), ("PLACE", "Évora")],
    )
    .await;
    for _ in 0..2 {
        world.until_part_is("tools:far", "ok").await;
        let seen = world.tool(ANA, "mcp_far_show_env", json!({})).await;
        assert_has!(seen["result"], "Évora");
        assert_lacks!(seen, "CANARY");
        assert_has!(world.tool(ANA, "mcp_far_crash", json!({})).await["error"], "unknown");
        world.until_part_is("tools:far", "down").await;
    }
}

#[tokio::test]
#[ignore = "needs Node.js and `npm ci` in tests/mcp-sdk; .ci/run runs it"]
async fn a_server_with_sessions_works_too() {
    use std::io::BufRead;
    use std::process::Stdio;
    let mut node = std::process::Command::new("node")
        .arg(SDK_SERVER)
        .env("PORT", "0")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let address: Value = serde_json::from_str(
        &std::io::BufReader::new(node.stdout.take().unwrap()).lines().next().unwrap().unwrap(),
    )
    .unwrap();
    let world = with_server(
        Engine::BuiltIn,
        &format!("url: 'http://127.0.0.1:{}/mcp', tools: [show-env]", address["port"]),
        &[],
    )
    .await;
    world.until_part_is("tools:far", "ok").await;
    assert_has!(world.tool(ANA, "mcp_far_show_env", json!({})).await["result"], "PORT");
    // It exits when its input closes.
    node.wait().unwrap();
}
