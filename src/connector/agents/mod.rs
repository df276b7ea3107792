//! What agents' messages need from outside the store: the screener, and a model to judge English rules.

mod handlers;
mod judge;

use anyhow::Result;
use serde_json::Value;

use super::Connector;
use crate::community::identities::Identity;
use crate::messaging::firewall::{self, Direction, Policy, Subject};
use crate::messaging::sending::{self, SendInput};
use crate::messaging::{Refusal, address, routing};
use crate::safety::{Verdict, events};

pub(super) use handlers::{Admissions, Deadlines};

/// Checks an agent's message, and then certifies and delivers it. A refusal is a [`Refusal`].
pub async fn send(
    connector: &Connector,
    sender: Identity,
    policy: &Policy,
    input: SendInput,
    failures_go_inbound: bool,
) -> Result<Value> {
    let (store, settings) = (&connector.store, connector.config.get());
    let names = address::others(&input.to, &sender)?;
    input.check_size()?;
    let (peer_name, recipients) = (
        names.first().filter(|_| names.len() == 1).map(|name| name.to_string()),
        names.iter().map(|name| format!("agent:{name}")).collect(),
    );
    let subject = Subject {
        id: String::new(),
        sender: sender.address(),
        recipients,
        text: input.words(),
        peer: None,
        place: String::new(),
    };
    let mut check = policy.check(Direction::Outgoing, subject);

    let mut blocked = None;
    let has_words = !check.subject.text.is_empty();
    if has_words && (check.needs_judging() || settings.safety.url.is_some()) {
        // A retry is not judged again: it might be refused after it was sent.
        let (agent, retried) = (sender.clone(), input.clone());
        if let Some(result) = store.read(move |db| sending::earlier(db, &agent, &retried)).await? {
            return Ok(result);
        }
        if check.refusal().is_none() {
            match connector.screener.judge(&settings, &check.subject.text, None).await {
                Ok(Verdict::Allowed) => {}
                Ok(Verdict::Blocked(categories)) => {
                    (_, blocked) = (check.screened_out(false), Some(categories))
                }
                Err(_) => check.screened_out(true),
            }
        }
        if check.refusal().is_none()
            && check.needs_judging()
            && judge::judge(connector, &sender, &input.to, &mut check).await.is_err()
        {
            check.mark_unavailable("english");
        }
    }

    let sent = store.write(move |tx| {
        if check.refusal().is_some() || check.guidance().is_some() || check.needs_judging() {
            check.subject.peer =
                peer_name.map(|name| routing::find_reachable(tx, &sender, &name)).transpose()?.flatten();
            firewall::log::record(tx, sender.id, &check)?;
        }
        blocked.map_or(Ok(()), |categories| {
            events::record(tx, sender.id, events::Screened::Post, &categories)
        })?;
        // The decision is kept, so its refusal must not undo the transaction.
        match check.as_error() {
            Some(refusal) => Ok(sending::earlier(tx, &sender, &input)?.ok_or(refusal)),
            None => {
                sending::send(tx, &settings, &sender, &input, failures_go_inbound, check.guidance().as_ref())
                    .map(Ok)
            }
        }
    });
    sent.await?
}

pub fn not_registered() -> anyhow::Error {
    Refusal::because("not-registered", "call register first")
}
