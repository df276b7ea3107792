//! What delivery stores about members.

use super::{acknowledger, outbox, reply_targets, transcript};
use crate::lifecycle::Erasure::{By, Cascades, Impersonal};
use crate::lifecycle::{Part, Retention};

pub const PARTS: &[Part] = &[
    Part::job(outbox::SEND, By(outbox::erase)),
    Part::job(acknowledger::KIND, By(acknowledger::erase)),
    Part::job(outbox::REDELIVER, Impersonal),
    Part::table("channels", Impersonal),
    Part::table("accounts", Cascades)
        .exported("accounts", "SELECT channel, address, name, username FROM accounts WHERE member_id = ?"),
    Part::table("closed_chats", Cascades).not_exported("it is what a platform has said of their chat"),
    Part::table("reply_targets", By(reply_targets::erase))
        .not_exported("it has only ids")
        .pruned(reply_targets::prune),
    Part::table("transcript", Cascades)
        .not_exported("its lines are rendered first, as the section `web_chat`")
        .mentioning(transcript::forget)
        .cleared(transcript::clear)
        .retained(Retention {
            last_key: "SELECT max(id) FROM transcript",
            keys_a_step: 5000,
            age: transcript::age,
        })
        .pruned(transcript::prune),
];
