//! Each tool's arguments, and the operation that it is.

use anyhow::{Context, Result};
use rmcp::model::RequestMetaObject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::handler::{malformed, parse};
use super::hub::Agents;
use crate::community::handles;
use crate::community::identities::{self, Identity};
use crate::connector::agents;
use crate::messaging::certify::Keys;
use crate::messaging::endpoints::{self, Access, Registration};
use crate::messaging::firewall::{self, Update};
use crate::messaging::sending::SendInput;
use crate::messaging::{address, history, mailbox, routing};
use crate::store::Db;
use crate::{clock, ids};

const SEND_OPTIONS: &str = "org.social-harness/send";

/// Declares a tool's arguments and reads them from `$given`.
macro_rules! arguments {
    ($given:expr; $($field:ident: $kind:ty),*) => {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct Arguments { $($field: $kind),* }
        let Arguments { $($field),* } = parse($given)?;
    };
}

impl Agents {
    pub(super) async fn call(
        &self,
        access: Access,
        name: &str,
        given: Value,
        meta: &RequestMetaObject,
    ) -> Result<Value> {
        let (store, endpoint) = (&self.hub.store, access.endpoint);
        match name {
            "register" => {
                let request = registration(given)?;
                store.write(move |tx| endpoints::register(tx, endpoint, &request)).await
            }
            "status" => {
                arguments!(given;);
                let Some(agent) = access.agent else { return Ok(json!({ "kind": "unregistered" })) };
                store
                    .read(move |db| {
                        Ok(json!({ "kind": "active", "agentCard": Keys::load(db)?.card(db, &agent)? }))
                    })
                    .await
            }
            "event_subscription_status" => {
                arguments!(given;);
                self.subscription_status(&access).await
            }
            "revoke_event_subscription" => {
                arguments!(given;);
                self.hub.listeners.revoke(endpoint);
                Ok(json!({}))
            }
            "policy_read" => {
                arguments!(given;);
                let english = &access.policy.english;
                Ok(
                    json!({ "rules": english.rules, "fixedRules": english.fixed_rules, "activeRevision": access.policy.revision() }),
                )
            }
            "policy_update" => {
                let update: Update = parse(given)?;
                let change = move |tx: &crate::store::Tx<'_>| {
                    let mut policy = endpoints::access(tx, endpoint, access.role)?
                        .context("the endpoint was removed")?
                        .policy;
                    policy.update(update)?;
                    endpoints::set_policy(tx, endpoint, &policy)
                        .map(|()| json!({ "activeRevision": policy.revision() }))
                };
                store.write(change).await
            }
            "firewall_decisions" => {
                arguments!(given; since: Option<clock::Millis>);
                store.read(move |db| firewall::log::since(db, endpoint, since.unwrap_or(0))).await
            }
            "send_message" => {
                let failures_go_inbound =
                    meta.get(SEND_OPTIONS).is_some_and(|options| options["failureDelivery"] == "inbound");
                agents::send(
                    &self.hub.connector,
                    access.agent.ok_or_else(agents::not_registered)?,
                    &access.policy,
                    send_input(given)?,
                    failures_go_inbound,
                )
                .await
            }
            "acknowledge_delivery" => {
                arguments!(given; delivery_token: String);
                let agent = access.agent.ok_or_else(agents::not_registered)?.id;
                store
                    .write(move |tx| mailbox::acknowledge(tx, agent, &delivery_token))
                    .await
                    .map(|()| json!({}))
            }
            _ => {
                let (agent, name) = (access.agent.ok_or_else(agents::not_registered)?, name.to_owned());
                store.read(move |db| read(db, &agent, &name, given)).await
            }
        }
    }
}

fn read(db: &Db, agent: &Identity, tool: &str, given: Value) -> Result<Value> {
    match tool {
        "search_agents" => {
            arguments!(given; agent_name: Option<String>, agent_id: Option<String>, after_agent_id: Option<String>);
            let found = match (agent_name, agent_id, after_agent_id) {
                (Some(name), None, None) => identities::by_handle(db, &name)?,
                (None, Some(id), None) => identities::by_uid(db, &id)?,
                (None, None, after) => {
                    return directory_page(db, agent, after.as_deref().unwrap_or_default());
                }
                _ => {
                    return Err(
                        malformed("", "give at most one of agentName, agentId and afterAgentId").into()
                    );
                }
            };
            Ok(match found {
                Some(found) if routing::is_reachable(db, agent, &found)? => {
                    json!({ "kind": "found", "agentId": found.uid, "agentName": found.handle, "agentCard": Keys::load(db)?.card(db, &found)? })
                }
                _ => json!({ "kind": "not_found" }),
            })
        }
        "search_conversations" => {
            arguments!(given; after_address: Option<String>);
            after_address.as_ref().map(|after| address::others(after, agent)).transpose()?;
            history::addresses(db, agent, after_address.as_deref().unwrap_or_default())
        }
        "read_conversation" => {
            arguments!(given; address: Option<String>, after_record_hash: Option<String>, continuation: Option<String>);
            match (address, after_record_hash, continuation) {
                (Some(address), after, None) => history::read(db, agent, &address, after.as_deref()),
                (None, None, Some(continuation)) => history::read_on(db, agent, &continuation),
                _ => Err(malformed("", "give address, or else continuation alone").into()),
            }
        }
        "read_inbox" => {
            arguments!(given; cursor: Option<String>);
            mailbox::read(db, agent, cursor.as_deref())
        }
        "read_event" => {
            arguments!(given; event_id: String);
            mailbox::event(db, agent, &event_id)
        }
        _ => anyhow::bail!("{tool} is offered but not implemented"),
    }
}

/// Cards are signed and so encoded. `agents` says the same in plain text, for a model to read.
fn directory_page(db: &Db, agent: &Identity, after: &str) -> Result<Value> {
    let (keys, mut after, mut found) = (Keys::load(db)?, after.to_owned(), Vec::new());
    let page = history::PAGE as usize;
    while found.len() <= page {
        let batch = identities::listed(db, &after, page as u32 + 1)?;
        let Some(last) = batch.last() else { break };
        after.clone_from(&last.uid);
        for other in batch {
            found.extend(routing::is_reachable(db, agent, &other)?.then_some(other));
        }
    }
    let has_more = found.len() > page;
    found.truncate(page);
    let plain: Vec<Value> = found
        .iter()
        .map(|other| json!({ "agentId": other.uid, "agentName": other.handle, "isPerson": !other.is_agent }))
        .collect();
    let cards = found.iter().map(|other| keys.card(db, other)).collect::<Result<Vec<_>>>()?;
    Ok(json!({ "kind": "page", "agents": plain, "agentCards": cards, "hasMore": has_more }))
}

fn registration(given: Value) -> Result<Registration, rmcp::ErrorData> {
    let request: Registration = parse(given)?;
    let faults = [
        (
            ids::decode::<16>("opn_", &request.operation_id).is_none(),
            "operationId",
            "expected opn_ and 16 bytes in base64url",
        ),
        (
            ids::decode::<16>("prn_", &request.principal_id).is_none(),
            "principalId",
            "expected prn_ and 16 bytes in base64url",
        ),
        (!handles::is_well_formed(&request.agent_name), "agentName", handles::RULE),
    ];
    faults
        .into_iter()
        .find(|(is_wrong, ..)| *is_wrong)
        .map_or(Ok(request), |(_, path, message)| Err(malformed(path, message)))
}

fn send_input(given: Value) -> Result<SendInput, rmcp::ErrorData> {
    let read = || {
        arguments!(given; input: SendInput);
        input.fault().map_or(Ok(input), |(path, message)| Err(malformed(&format!("input.{path}"), message)))
    };
    read().map_err(|mut error: rmcp::ErrorData| {
        error.data.get_or_insert_default()["reason"] = "content-invalid".into();
        error
    })
}
