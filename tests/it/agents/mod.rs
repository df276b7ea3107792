//! Agents as members, through their MCP endpoints and `appliance agent`.

mod certified;
mod collectives;
mod endpoints;
mod firewall;
mod inbox;
mod people;

use serde_json::{Value, json};

use crate::support::{Agent, World};

/// A running server with the agents ada, bob and eve.
async fn three(settings: &[(&str, &str)]) -> (World, Agent, Agent, Agent) {
    let world = World::start(settings).await;
    let (ada, bob, eve) =
        (world.app.agent("ada").await, world.app.agent("bob").await, world.app.agent("eve").await);
    (world, ada, bob, eve)
}

fn which_day(op: &str, to: &str, deadline: u32) -> Value {
    let schema = json!({ "type": "object", "properties": { "day": { "type": "string", "enum": ["mon", "tue"] } }, "required": ["day"] });
    json!({ "to": to, "text": "Which day?", "collective": { "op": op, "deadline": deadline, "requestedSchema": schema } })
}

fn answer(to: &str, content: Value) -> Value {
    json!({ "to": to, "collectiveResponse": { "action": "accept", "content": content } })
}

fn answered(member: &str, content: Value) -> Value {
    json!({ "member": format!("agent:{member}"), "outcome": { "kind": "answered", "content": content } })
}
