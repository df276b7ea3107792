//! What the community stores about members.

use super::{announcements, cards, departed, handles, index, members, memory, proposals, reports};
use crate::lifecycle::Erasure::{By, CancelsLine, Cascades, Impersonal, Stays};
use crate::lifecycle::{Part, Retention};

pub const PARTS: &[Part] = &[
    Part::job(announcements::KIND, By(announcements::stop)),
    Part::job(cards::PUBLISHED, CancelsLine),
    Part::table("totals", Impersonal),
    Part::table("identities", Stays("signed posts name it; it gets a handle that says nothing"))
        .not_exported("it is in the section `member`"),
    Part::table("cards", By(index::remove))
        .exported("card", "SELECT summary, interests, looking_for, published_at FROM cards WHERE member_id = ?"),
    Part::table("memories", Cascades)
        .exported(
            "memory",
            "SELECT profile, offered, hidden_card, digest AS notes FROM memories LEFT JOIN threads USING (member_id) WHERE member_id = ?",
        )
        .cleared(|tx, member| memory::drop_summary(tx, member).map(drop)),
    Part::table("insights", Cascades)
        .exported("insights", "SELECT insight, created_at FROM insights WHERE member_id = ? ORDER BY id")
        .mentioning(memory::forget_insights)
        .cleared(memory::clear_insights),
    Part::table("activity", Cascades)
        .exported("imported_activity", "SELECT kind, content, created_at FROM activity WHERE member_id = ?")
        .cleared(memory::clear_activity)
        .retained(Retention { last_key: "SELECT max(rowid) FROM activity", keys_a_step: 5000, age: memory::age_activity }),
    Part::table("proposals", Cascades)
        .exported("awaiting_your_tap", "SELECT subject, created_at FROM proposals WHERE member_id = ? AND subject IS NOT NULL")
        .mentioning(proposals::forget)
        .pruned(proposals::prune),
    Part::table("participation", Cascades)
        .exported("participation", "SELECT is_paused, in_rounds FROM participation WHERE member_id = ?"),
    Part::table("blocks", Cascades)
        .exported("blocked", "SELECT handle FROM blocks JOIN identities ON id = blocked_id WHERE member_id = ?"),
];

/// These are erased after every other module's, which may need the member's handles, accounts or row.
pub const LAST_PARTS: &[Part] = &[
    Part::table("handles", By(handles::erase)).exported("handles", "SELECT handle FROM handles WHERE identity_id = ?"),
    Part::table("departed", By(departed::record)).not_exported("it is only of those who have left").pruned(departed::prune),
    Part::table("members", By(members::erase)).exported(
        "member",
        "SELECT handle, name, unchecked_name, language, joined_at, standing, is_organiser FROM members JOIN identities USING (id) WHERE id = ?",
    ),
    // Their own reports go with them. Those about them stay open.
    Part::table("reports", By(reports::show_again_about))
        .exported(
            "reports",
            "SELECT handle AS about, reason, reports.created_at FROM reports JOIN identities ON identities.id = reported_id WHERE member_id = ?",
        )
        .pruned(reports::prune),
];
