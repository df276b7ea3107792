//! `agent:<name>` and `group:<name>,<name>,…`. A set of members is a conversation; there is nothing to join.

use anyhow::Result;

use super::Refusal;
use crate::community::handles::{self, RULE};
use crate::community::identities::{self, Identity};
use crate::store::Db;

const MAX_MEMBERS: usize = 32;

/// The names in `address` other than the sender's own, in order.
pub fn others<'a>(address: &'a str, sender: &Identity) -> Result<Vec<&'a str>> {
    let mut names: Vec<&str> = match address.split_once(':') {
        Some(("agent", name)) => vec![name],
        Some(("group", names)) => names.split(',').take(MAX_MEMBERS + 1).collect(),
        _ => Vec::new(),
    };
    if names.is_empty() || !names.iter().all(|name| handles::is_well_formed(name)) {
        return Err(Refusal::because(
            "invalid-address",
            format!("write agent:<name> or group:<name>,<name>; {RULE}"),
        ));
    }
    names.sort_unstable();
    let has_repeats = names.windows(2).any(|pair| pair[0] == pair[1]);
    names.retain(|name| *name != sender.handle);
    if has_repeats || !(1..MAX_MEMBERS).contains(&names.len()) {
        return Err(Refusal::because(
            "membership-invalid",
            format!("name 1 to {} others, each once", MAX_MEMBERS - 1),
        ));
    }
    Ok(names)
}

/// Everyone but `viewer` in a conversation that they name, whether or not they are still here.
pub fn resolve(db: &Db, address: &str, viewer: &Identity) -> Result<Vec<Identity>> {
    others(address, viewer)?
        .into_iter()
        .map(|name| identities::ever_called(db, name)?.ok_or_else(|| unknown(name)))
        .collect()
}

pub fn unknown(name: &str) -> anyhow::Error {
    Refusal::because("unknown-agent", format!("no one that you can reach is called {name}"))
}

/// The canonical address of the conversation of `viewer` and `others`, as `viewer` sees it.
pub fn of(viewer: &Identity, others: &[Identity]) -> String {
    if let [only] = others {
        return only.address();
    }
    let mut names: Vec<&str> =
        others.iter().chain([viewer]).map(|identity| identity.handle.as_str()).collect();
    names.sort_unstable();
    format!("group:{}", names.join(","))
}
