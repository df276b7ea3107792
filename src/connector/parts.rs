//! What the Connector stores about members, and the list of what every module does.

use super::data::{erasure, retention, upgrade};
use super::turn::batch;
use super::{compactor, effects, groups, limits, preparation, recheck, requests, sharing, summarizer};
use crate::lifecycle::Erasure::{By, CancelsLine, Cascades, Impersonal, Stays};
use crate::lifecycle::{Part, Registry};
use crate::{auth, community, delivery, engine, jobs, lifecycle, matching, messaging, safety, search};

const PARTS: &[Part] = &[
    // A job that has failed or is backing off keeps its text, which would otherwise go to the model again.
    Part::job(batch::KIND, By(batch::erase))
        .cleared(|tx, member| jobs::cancel_line(tx, batch::KIND, &member.to_string())),
    Part::job(requests::KIND, CancelsLine)
        .cleared(|tx, member| jobs::cancel_failed(tx, requests::KIND, &member.to_string())),
    Part::job(sharing::KIND, CancelsLine)
        .cleared(|tx, member| jobs::cancel_failed(tx, sharing::KIND, &member.to_string())),
    Part::job(summarizer::KIND, CancelsLine)
        .cleared(|tx, member| jobs::cancel_line(tx, summarizer::KIND, &member.to_string())),
    Part::job(compactor::KIND, CancelsLine)
        .cleared(|tx, member| jobs::cancel_line(tx, compactor::KIND, &member.to_string())),
    Part::job(preparation::KIND, By(preparation::erase)).cleared(preparation::clear),
    Part::job(groups::KIND, By(groups::erase)),
    Part::job(erasure::KIND, Stays("it finishes their erasure, and then says so")),
    Part::job(erasure::REWRITE, Impersonal),
    Part::job(retention::KIND, Impersonal),
    Part::job(recheck::KIND, Impersonal),
    Part::job(upgrade::KIND, Impersonal),
    Part::table("tool_results", By(effects::erase)).not_exported("it is work under way"),
    Part::table("run_tokens", Stays("it goes with its turn's job")).not_exported("it has only hashes"),
    Part::table("allowances", Cascades).not_exported("it counts one minute's messages"),
    Part::table("usage", By(limits::erase_usage))
        .exported(
            "tokens_used",
            "SELECT day * 86400000 AS at, prompt_tokens, completion_tokens FROM usage WHERE member_id = ?",
        )
        .pruned(limits::prune_usage),
];

/// The declarations of the modules `above` this one, then its own and those of all below it.
pub fn registry(above: &[&[Part]]) -> Registry {
    let rest = [
        PARTS,
        matching::PARTS,
        messaging::PARTS,
        community::PARTS,
        auth::PARTS,
        delivery::PARTS,
        search::PARTS,
        engine::forgetting::PARTS,
        safety::events::PARTS,
        lifecycle::PARTS,
        community::LAST_PARTS,
    ];
    Registry::new([above.concat(), rest.concat()].concat())
}
