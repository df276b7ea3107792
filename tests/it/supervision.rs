//! `serve --stack` with real sidecars on Podman.

use serde_json::json;

use crate::support::podman::{self, change, container};
use crate::support::*;

/// A tool that breaks the MCP server behind it, but not `/health`.
const BREAKS_MCP: &str = "@tool()\ndef add_note(member: str):\n    import server\n    server.answer = None";

/// Not yet running. Worlds with the same `state` folder are on one machine.
async fn with_stack(engine: Engine, stack: &str, state: &tempfile::TempDir) -> World {
    let settings = [
        ("APPLIANCE_STACK", stack),
        ("APPLIANCE_SVC__PROBE_SECONDS", "1"),
        ("APPLIANCE_SVC__STATE_DIR", state.path().to_str().unwrap()),
    ];
    let mut world = engine.prepare(&settings).await;
    podman::admit(&mut world.app);
    world
}

async fn until_replaced(name: &str, old: &str) {
    for _ in 0..200 {
        if ![old, ""].contains(&container(name).await.as_str()) {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
    panic!("{name} was not replaced");
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn two_instances_share_ping_which_survives_a_kill_and_stays_down_when_told() {
    let state = tempfile::tempdir().unwrap();
    let mut worlds = [
        with_stack(Engine::BuiltIn, "ping", &state).await,
        with_stack(Engine::Harness, "ping", &state).await,
    ];
    let all_get_pong = async |worlds: &[World]| {
        for world in worlds {
            world.until_part_is("tools:ping", "ok").await;
            assert_eq!(world.tool(ANA, "mcp_ping_ping", json!({})).await, json!({ "result": "pong" }));
        }
    };
    for world in &mut worlds {
        world.restart().await;
    }
    all_get_pong(&worlds).await;
    let first = container("ping").await;
    assert_eq!(first.lines().count(), 1);
    let url = worlds[0].app.json(&["svc", "env", "ping"]).await["PING_URL"].as_str().unwrap().to_owned();
    assert_eq!(mcp::call(&url, None, "ping", json!({})).await, Err(401));

    podman::run("podman", &["kill", &first]).await;
    assert_eq!(worlds[0].ask(ANA, "hi").await.text, "Heard: hi");
    until_replaced("ping", &first).await;
    for world in &worlds {
        until("a new connection", || (world.app.log().contains("tools:ping works again")).then_some(()))
            .await;
    }
    all_get_pong(&worlds).await;

    change(&worlds[0].app, &["down", "ping"]).await;
    worlds[1].restart().await;
    for world in &worlds {
        world.until_part_is("service:ping", "off").await;
        world.until_part_is("tools:ping", "off").await;
        world.ask(ANA, "hi").await;
        assert_lacks!(world.model.last_chat().tools().concat(), "ping");
    }
    assert_eq!(container("ping").await, "");
    change(&worlds[1].app, &["up", "ping"]).await;
    all_get_pong(&worlds).await;

    for world in &mut worlds {
        world.app.signal(rustix::process::Signal::TERM);
        assert!(world.app.exit().await.success());
    }
    assert_eq!(podman::row(&worlds[0].app, "ping").await["healthy"], true);
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_scaffolded_service_works_and_is_replaced_when_it_turns_unhealthy() {
    let state = tempfile::tempdir().unwrap();
    let mut world = with_stack(Engine::BuiltIn, "notes", &state).await;
    assert!(world.app.run(&["svc", "new", "notes"]).await.ok);
    let manifest = "catalog/services/notes/service.yaml";
    let written = std::fs::read_to_string(world.app.folder.path().join(manifest)).unwrap();
    world.app.write(manifest, written.replace("healthcheck: ", "healthcheck: test ! -e /tmp/sick && "));
    world.restart().await;
    world.until_part_is("tools:notes", "ok").await;
    assert_eq!(world.tool(ANA, "mcp_notes_add_note", json!({ "note": "Buy clay" })).await["result"], "kept");
    assert_eq!(world.tool(BEN, "mcp_notes_read_notes", json!({})).await["result"], "no notes yet");
    assert_has!(
        world.tool(BEN, "mcp_notes_read_notes", json!({ "member": "Ana" })).await["error"],
        "TypeError"
    );

    let first = container("notes").await;
    podman::exec("notes", "touch /tmp/sick").await;
    until_replaced("notes", &first).await;
    world.app.logged("recreating notes: it was unhealthy").await;
    world.until_part_is("tools:notes", "ok").await;
    assert_eq!(world.tool(ANA, "mcp_notes_read_notes", json!({})).await["result"], "Buy clay");
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_sidecar_that_cannot_start_is_retried_and_never_stops_the_bot() {
    let state = tempfile::tempdir().unwrap();
    let mut world = with_stack(Engine::BuiltIn, "s", &state).await;
    world.app.write("catalog/stacks/s/stack.yaml", "services: [flaky]");
    podman::write_service(&world.app, "flaky", "port: 8080", "echo out of cheese; exit 1");
    world.restart().await;
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
    world.app.logged("out of cheese").await;
    let (code, health) = world.health().await;
    assert_eq!(
        (code, &health["status"], &health["parts"]["service:flaky"]),
        (200, &json!("degraded"), &json!("down"))
    );

    podman::write_service(&world.app, "flaky", "port: 8080", podman::WEB_SERVER);
    change(&world.app, &["up", "flaky"]).await;
    world.until_part_is("service:flaky", "ok").await;
}

/// A running world with a scaffolded service, whose `tools.py` ends with `more`.
async fn with_scaffold(name: &str, more: &str, state: &tempfile::TempDir) -> World {
    let mut world = with_stack(Engine::BuiltIn, name, state).await;
    assert!(world.app.run(&["svc", "new", name]).await.ok);
    let tools = format!("catalog/services/{name}/tools.py");
    world.app.write(&tools, std::fs::read_to_string(world.app.folder.path().join(&tools)).unwrap() + more);
    world.restart().await;
    world.until_part_is(&format!("tools:{name}"), "ok").await;
    world
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn half_edited_files_are_never_deployed_and_cost_no_tools() {
    let state = tempfile::tempdir().unwrap();
    let mut world = with_scaffold("draft", "", &state).await;
    let first = container("draft").await;
    world.app.write("catalog/services/draft/tools.py", "def half(");
    world.app.write("catalog/services/draft/Dockerfile", "NONSENSE");
    world.restart().await;
    world.until_part_is("tools:draft", "ok").await;

    world.app.write("catalog/services/draft/service.yaml", "nmae: draft");
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    assert_lacks!(world.app.log(), "has failed");
    assert_eq!(container("draft").await, first);

    podman::run("podman", &["kill", &first]).await;
    until_replaced("draft", &first).await;
    world.app.logged("tools:draft works again").await;
    assert_eq!(world.tool(ANA, "mcp_draft_read_notes", json!({})).await["result"], "no notes yet");
    assert_eq!(world.app.log().matches("building").count(), 1);
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_dead_mcp_server_is_replaced_though_its_healthcheck_passes() {
    let state = tempfile::tempdir().unwrap();
    let world = with_scaffold("mute", BREAKS_MCP, &state).await;
    world.tool(ANA, "mcp_mute_add_note", json!({})).await;
    world.app.logged("its MCP server does not answer").await;
    world.app.logged("tools:mute works again").await;
    assert_eq!(world.tool(ANA, "mcp_mute_read_notes", json!({})).await["result"], "no notes yet");
}

#[tokio::test]
#[ignore = "needs Podman; .ci/run provides it"]
async fn a_healthy_container_that_cannot_be_replaced_is_still_watched_over() {
    let state = tempfile::tempdir().unwrap();
    let world = with_scaffold("stuck", BREAKS_MCP, &state).await;
    let first = container("stuck").await;
    let manifest = "catalog/services/stuck/service.yaml";
    let written = std::fs::read_to_string(world.app.folder.path().join(manifest)).unwrap();
    world.app.write(manifest, written + "volume: another");
    world.tool(ANA, "mcp_stuck_add_note", json!({})).await;
    world.app.logged("carrying on with the container that stuck has").await;
    world.until_part_is("service:stuck", "ok").await;
    assert_eq!(container("stuck").await, first);
}
