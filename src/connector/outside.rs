//! The tools that the operator's stack adds. They are for the Connector's own turns only.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{Caller, Connector, effects};
use crate::community::members;
use crate::engine::tools::{Effect, Tool};
use crate::services::sidecars::OutsideTool;

pub fn tools(connector: &Connector) -> Vec<Tool> {
    let convert = |tool: &OutsideTool| {
        Tool::new(tool.name.clone(), tool.description.clone(), tool.parameters.clone(), effect(tool))
    };
    connector.sidecars.tools().iter().map(|tool| convert(tool)).collect()
}

/// An outside effect cannot share our commit. So the attempt is recorded first, and a turn that
/// runs again is told that the outcome is unknown rather than acting twice.
pub async fn call(connector: &Connector, caller: &Caller, name: &str, arguments: &str) -> Result<Value> {
    let no_such_tool = || Ok(json!({ "error": "there is no such tool just now" }));
    let (Some(turn), Ok(arguments)) = (caller.turn, serde_json::from_str::<Map<String, Value>>(arguments))
    else {
        return no_such_tool();
    };
    let (member, call) = (caller.member, json!([name, arguments]));
    let Some(tool) = connector.sidecars.tools().into_iter().find(|tool| tool.name == name) else {
        // After a restart, the turn can be back before its server is.
        return connector
            .store
            .read(move |db| effects::recorded(db, turn, &call))
            .await?
            .map_or_else(no_such_tool, Ok);
    };

    let must_act_once = effect(&tool) == Effect::Once;
    if must_act_once {
        let (call, unknown) = (
            call.clone(),
            json!({ "error": "this call was interrupted, so whether it acted is unknown; do not repeat it" }),
        );
        if let Some(recorded) =
            connector.store.write(move |tx| effects::begin(tx, turn, &call, &unknown)).await?
        {
            return Ok(recorded);
        }
    }
    let uid = connector.store.read(move |db| members::get(db, member)).await?.uid;
    let result = match connector.sidecars.call(name, arguments, &uid).await {
        Ok(text) => json!({ "result": text }),
        Err(fault) => json!({ "error": fault }),
    };
    if !must_act_once {
        return Ok(result);
    }
    connector.store.write(move |tx| effects::finish(tx, turn, &call, &result).map(|()| result)).await
}

fn effect(tool: &OutsideTool) -> Effect {
    match (tool.is_read_only, tool.is_idempotent) {
        (true, _) => Effect::None,
        (_, true) => Effect::Repeatable,
        _ => Effect::Once,
    }
}
