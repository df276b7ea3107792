//! Everything that is kept about one member, as JSON. It holds nothing of others that they were not shown.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::clock;
use crate::community::MemberId;
use crate::delivery::transcript::{self, Content, Line};
use crate::delivery::{Export, Message, Route};
use crate::lifecycle::Registry;
use crate::store::{Db, Json, Tx};
use crate::wording::Key;

/// The file is held in memory, and platforms limit its size.
const MESSAGE_BYTES: usize = 8 << 20;
const PAGE: u32 = 200;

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
    route
        .send(tx, Message { export: Some(Export { member, after_post: 0 }), ..Message::new(Key::Export, ()) })
}

/// One file, and the next if the messages did not all fit.
pub fn file(
    db: &Db,
    registry: &Registry,
    Export { member, mut after_post }: Export,
) -> Result<(Vec<u8>, Option<Export>)> {
    let mut all = Map::new();
    if after_post == 0 {
        all = registry.export(db, member)?;
        all.insert("web_chat".into(), transcript_of(db, member)?.into());
    }
    let (mut messages, mut bytes) = (Vec::new(), 0);
    let next = loop {
        type Post = (i64, i64, String, String, Json<Value>);
        let page: Vec<Post> = db.all(MESSAGES, (member, after_post, PAGE), |row| row.try_into())?;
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

/// The transcript as it was shown, but for secrets.
fn transcript_of(db: &Db, member: MemberId) -> Result<Vec<Value>> {
    let mut lines = Vec::new();
    for (id, _) in transcript::versions(db, member)? {
        let Some(Line { at, language, content, .. }) = transcript::get(db, member, id)? else { continue };
        let line = match content {
            Content::Member { text } => json!({ "kind": "member", "text": text }),
            Content::Connector(message) if message.handling.is_secret => continue,
            Content::Connector(message) => {
                json!({ "kind": "connector", "markdown": message.render(language.as_deref())? })
            }
        };
        lines.push(json!({ "at": clock::iso(at), "line": line }));
    }
    Ok(lines)
}
