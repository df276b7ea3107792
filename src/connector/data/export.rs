//! Everything that is kept about one member, as JSON. It holds nothing of others that they were not shown.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::clock;
use crate::community::MemberId;
use crate::community::outbox::{Export, Outgoing, Route};
use crate::store::{Db, Json, Tx};

/// Telegram takes 50 MB, and the file is held in memory.
const MESSAGE_BYTES: usize = 8 << 20;
const PAGE: u32 = 200;

/// Each section, and the query for its rows. Columns named `at` or `…_at` are times.
const SECTIONS: &[(&str, &str)] = &[
    ("member", "SELECT handle, name, unchecked_name, language, joined_at, standing, is_organiser FROM members JOIN identities USING (id) WHERE id = ?"),
    ("handles", "SELECT handle FROM handles WHERE identity_id = ?"),
    ("accounts", "SELECT channel, address, name, username FROM accounts WHERE member_id = ?"),
    ("card", "SELECT summary, interests, looking_for, published_at FROM cards WHERE member_id = ?"),
    ("memory", "SELECT profile, offered, hidden_card, digest AS notes FROM memories LEFT JOIN threads USING (member_id) WHERE member_id = ?"),
    ("insights", "SELECT insight, created_at FROM insights WHERE member_id = ? ORDER BY id"),
    ("wishes", "SELECT wish, created_at FROM wishes WHERE member_id = ? ORDER BY id"),
    ("conversation", "SELECT created_at AS at, asked AS you, answer AS connector, work AS tools FROM exchanges WHERE member_id = ? ORDER BY seq"),
    ("awaiting_your_tap", "SELECT subject, created_at FROM proposals WHERE member_id = ? AND subject IS NOT NULL"),
    ("web_chat", "SELECT created_at AS at, line FROM chat_lines WHERE member_id = ? AND fades_at IS NULL ORDER BY id"),
    ("participation", "SELECT is_paused, in_rounds FROM participation WHERE member_id = ?"),
    (
        "introductions",
        "SELECT handle AS \"with\", answer AS you_agreed, stage IN ('made', 'followed_up') AS is_made, shares_username, has_met
         FROM sides JOIN introductions ON introductions.id = introduction_id JOIN identities ON identities.id = other_id
         WHERE member_id = ? AND was_shown ORDER BY introduction_id",
    ),
    ("answers_to_agents", "SELECT question ->> 'question' AS question, outcome, draft FROM asks JOIN collectives ON id = collective_id WHERE member_id = ?"),
    ("blocked", "SELECT handle FROM blocks JOIN identities ON id = blocked_id WHERE member_id = ?"),
    ("reports", "SELECT handle AS about, reason, reports.created_at FROM reports JOIN identities ON identities.id = reported_id WHERE member_id = ?"),
    ("stopped_by_the_safety_check", "SELECT subject, categories, created_at FROM safety_events WHERE member_id = ?"),
    ("tokens_used", "SELECT day * 86400000 AS at, prompt_tokens, completion_tokens FROM usage WHERE member_id = ?"),
    ("imported_activity", "SELECT kind, content, created_at FROM activity WHERE member_id = ?"),
];
const JSON_COLUMNS: &[&str] = &[
    "interests",
    "profile",
    "offered",
    "hidden_card",
    "tools",
    "subject",
    "outcome",
    "draft",
    "categories",
    "line",
];

const MESSAGES: &str = "
    SELECT posts.id, posts.created_at, handle, content,
           (SELECT json_group_array(handle) FROM conversations, json_each(party_ids) AS party JOIN identities ON identities.id = party.value
            WHERE conversations.id = conversation_id AND party.value != author_id)
    FROM posts JOIN identities ON identities.id = author_id
    WHERE posts.id IN (SELECT id FROM posts WHERE author_id = ?1 UNION ALL SELECT post_id FROM inbox WHERE recipient_id = ?1)
        AND posts.id > ?2 AND content IS NOT NULL
    ORDER BY posts.id LIMIT ?3";

/// Has the member's channel hand them their data.
pub fn send(tx: &Tx<'_>, member: MemberId, route: &Route) -> Result<()> {
    Outgoing { export: Some(Export { member, after_post: 0 }), ..route.message(route.say("export", ())?) }
        .send(tx)
}

/// One file, and the next if the messages did not all fit.
pub fn file(db: &Db, Export { member, mut after_post }: Export) -> Result<(Vec<u8>, Option<Export>)> {
    let mut all = Map::new();
    for (name, query) in SECTIONS.iter().filter(|_| after_post == 0) {
        all.insert((*name).into(), db.objects(query, [member])?.into_iter().map(readable).collect());
    }
    let (mut messages, mut bytes) = (Vec::new(), 0);
    let next = loop {
        type Message = (i64, i64, String, String, Json<Value>);
        let page: Vec<Message> = db.all(MESSAGES, (member, after_post, PAGE), |row| row.try_into())?;
        if page.is_empty() || bytes > MESSAGE_BYTES {
            break page.first().map(|_| Export { member, after_post });
        }
        for (id, at, from, content, Json(to)) in page {
            (after_post, bytes) = (id, bytes + content.len() + 200);
            messages.push(json!({ "at": clock::iso(at), "from": from, "to": to, "content": serde_json::from_str::<Value>(&content)? }));
        }
    };
    all.insert("messages".into(), messages.into());
    Ok((serde_json::to_vec_pretty(&all)?, next))
}

fn readable(mut row: Map<String, Value>) -> Value {
    for (name, value) in &mut row {
        if let Some(at) = value.as_i64().filter(|_| name == "at" || name.ends_with("_at")) {
            *value = clock::iso(at).into();
        } else if let Some(Ok(nested)) =
            value.as_str().filter(|_| JSON_COLUMNS.contains(&name.as_str())).map(serde_json::from_str)
        {
            *value = nested;
        }
    }
    row.into()
}
