//! Has the configured model judge a text against an agent's English rules. The agent's own allowance pays.

use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use crate::community::identities::Identity;
use crate::connector::Connector;
use crate::connector::metering::Payer;
use crate::engine::{CallContext, Engine, ModelError, Progress, Task};
use crate::messaging::firewall::{Check, Verdict};
use crate::messaging::{address, posts};
use crate::store::Db;
use crate::{assets, text};

const TIME: Duration = Duration::from_secs(150);
const RECENT_POSTS: u32 = 10;

/// An error means that there is no judgment, and has been logged. `conversation` is an address.
pub async fn judge(
    connector: &Connector,
    agent: &Identity,
    conversation: &str,
    check: &mut Check,
) -> Result<(), ModelError> {
    let judged = tokio::time::timeout(TIME, ask(connector, agent, conversation, check))
        .await
        .unwrap_or(Err(ModelError::TimedOut));
    let verdicts = judged
        .inspect_err(|fault| tracing::warn!(agent = agent.handle, "the firewall has no judgment: {fault}"))?;
    check.take_verdicts(&verdicts);
    Ok(())
}

async fn ask(
    connector: &Connector,
    agent: &Identity,
    conversation: &str,
    check: &Check,
) -> Result<Vec<Verdict>, ModelError> {
    let settings = connector.config.get();
    if !Engine::is_configured(&settings) {
        return Err(ModelError::Misconfigured("English rules need a model, and none is set".into()));
    }
    let (viewer, conversation) = (agent.clone(), conversation.to_owned());
    let recent =
        connector.store.read(move |db| Ok(recent(db, &viewer, &conversation).unwrap_or_default())).await?;

    let rules: Vec<Value> =
        check.policy().rules().map(|rule| json!({ "id": rule.id, "text": rule.text })).collect();
    let input = json!({ "rules": rules, "facts": check.policy().facts, "agent": agent.address(), "direction": check.direction, "recent": recent, "message": check.subject });
    let (instructions, input, schema) = (assets::prompt("judge", ())?, input.to_string(), schema());
    let task = Task { instructions: &instructions, input: &input, schema: Some(&schema) };
    let ask = async |context: CallContext<'_>| {
        connector.engine.complete(context, task, &mut Progress::default()).await
    };
    let (reply, charge) = connector.metered(&settings, Payer::new(agent.id), ask).await;
    connector.store.write(move |tx| charge.record(tx)).await?;

    let verdicts = text::json_objects(&reply?)
        .find_map(|mut found| serde_json::from_value(found.get_mut("verdicts")?.take()).ok());
    verdicts.ok_or_else(|| ModelError::Garbled("it has no verdicts".into()))
}

fn recent(db: &Db, agent: &Identity, conversation: &str) -> Result<Vec<Value>> {
    let others = address::resolve(db, conversation, agent)?;
    let id = posts::find_conversation(db, others.iter().chain([agent]))?
        .ok_or_else(|| anyhow!("it has not begun"))?;
    let said = posts::latest(db, id, RECENT_POSTS)?.into_iter().filter(|(_, words)| !words.is_empty());
    Ok(said.map(|(author, words)| json!({ "from": author, "text": text::clip(&words, 500) })).collect())
}

fn schema() -> Value {
    let verdict = json!({
        "type": "object",
        "properties": { "id": { "type": "string" }, "choice": { "type": "string", "enum": ["complies", "violates", "unresolved"] }, "probability": { "type": "number" } },
        "required": ["id", "choice", "probability"],
        "additionalProperties": false,
    });
    json!({ "type": "object", "properties": { "verdicts": { "type": "array", "items": verdict } }, "required": ["verdicts"], "additionalProperties": false })
}
