//! The Connector makes nothing up: what reaches a member from records, and what becomes of a model's inventions.

mod guided;
mod in_words;
mod liars;
mod records;
mod rehearsal;

use crate::support::model::Gate;
use crate::support::*;

const CY: User = User { id: 7_000_000_005, name: "Cy Wheeler" };
const PAT: User = User { id: 7_000_000_006, name: "Pat" };
const OLGA: User = User { id: 7_000_000_007, name: "Olga" };
const TOOLS: (&str, &str) = ("APPLIANCE_MODEL__MODE", "tools");
const GUIDED: (&str, &str) = ("APPLIANCE_MODEL__MODE", "guided");

/// Adds a bicycle mender, a patent attorney, an organiser and Ana, and returns the mender's handle.
async fn populate(world: &World) -> String {
    world.appoint(OLGA).await;
    world.join(PAT, "Patent attorney").await;
    world.join(ANA, "Potter").await;
    world.join(CY, "Mends bicycles, and trues wheels\nInterests: touring").await
}

/// Every draft that anyone has been shown.
fn drafts(world: &World) -> Vec<String> {
    let calls = world.telegram.calls("sendMessageDraft");
    calls.iter().map(|call| call.params["text"].as_str().unwrap().into()).collect()
}
