//! What the message system stores about members.

use super::{collectives, forgetting, inbox, routing, sending};
use crate::lifecycle::Erasure::{By, Impersonal, Stays};
use crate::lifecycle::{Part, Retention};

pub const PARTS: &[Part] = &[
    Part::table("asks", By(forgetting::erase_answers)).exported(
        "answers_to_agents",
        "SELECT question ->> 'question' AS question, outcome, draft FROM asks JOIN collectives ON id = collective_id WHERE member_id = ?",
    ),
    Part::table("collectives", By(forgetting::erase_in_questions))
        .not_exported("it is exported with their answers")
        .pruned(collectives::prune),
    Part::table("inbox", By(forgetting::erase_in_inboxes))
        .not_exported("it is exported with the posts")
        .mentioning(inbox::forget)
        .retained(Retention { last_key: "SELECT max(id) FROM inbox", keys_a_step: 2000, age: forgetting::age_inbox }),
    Part::table("posts", By(super::posts::erase_by))
        .not_exported("it can be too long for one file, so the section `messages` is made in pages")
        .retained(Retention { last_key: "SELECT max(id) FROM posts", keys_a_step: 2000, age: forgetting::age_posts }),
    Part::table("sends", By(forgetting::erase_in_sends)).not_exported("it is an agent's").pruned(sending::prune),
    Part::job(routing::ADMIT, By(forgetting::erase_in_admissions)),
    Part::job(collectives::CLOSE, Impersonal),
    Part::table("conversations", Stays("it has only ids, which signed posts need")).not_exported("it has only ids"),
    Part::table("parties", Stays("it has only ids, which signed posts need")).not_exported("it has only ids"),
    Part::table("endpoints", Stays("it is an agent's")).not_exported("it is an agent's"),
    Part::table("firewall_log", Stays("it names a peer only by a random id")).not_exported("it is an agent's"),
];
