//! The released files, row by row and byte by byte.

use std::collections::BTreeMap;

use appliance::text;
use rusqlite::Connection;
use rusqlite::types::Value;

use super::{FIXTURES, column, install, outside, unzipped};
use crate::support::App;

/// A migration that reshapes a table on purpose names it here, with a query that gives its rows as format 2 had them.
const RESHAPED: &[(&str, &str)] = &[
    (
        "card_words",
        r#"SELECT id, fields ->> 0, fields ->> 1, fields ->> 2, fields ->> 3
           FROM (SELECT id, '["' || replace(words, '|', '","') || '"]' AS fields FROM search_words)"#,
    ),
    (
        "card_index",
        r#"SELECT fields ->> 0, fields ->> 1, fields ->> 2, fields ->> 3
           FROM (SELECT '["' || replace(words, '|', '","') || '"]' AS fields FROM search_index)"#,
    ),
    (
        "accounts",
        "SELECT channel, address, member_id, name, username,
                NOT EXISTS (SELECT 1 FROM closed_chats WHERE closed_chats.member_id = accounts.member_id AND channel_id = channel)
         FROM accounts",
    ),
    ("vocabulary", "SELECT word, stem, documents FROM vocabulary WHERE kind = 0"),
    (
        "vectors",
        "SELECT id, iif(kind = 0, document_id, NULL), iif(kind = 0, facet, NULL), iif(kind = 1, document_id, NULL),
                due_at, failures, vector, parts FROM vectors",
    ),
    ("sketches", "SELECT 2 * kind + facet, page, slots FROM sketches"),
];

/// Where only a part of each row is meant to last, the query for that part in format 2, and today.
const REWRITTEN: &[(&str, &str, &str)] = &[
    // Buttons are shown anew, and the answers to taps are no longer stored.
    (
        "chat_lines",
        "SELECT id, member_id, created_at, carries, coalesce(line ->> 'text', line ->> 'markdown') FROM chat_lines WHERE line ->> 'kind' != 'remark'",
        "SELECT id, member_id, created_at, carries, coalesce(line ->> 'text', line ->> '$.parts[0]') FROM transcript",
    ),
    (
        "reply_targets",
        "SELECT receipt, target FROM reply_targets",
        "SELECT receipt, target FROM reply_targets UNION ALL SELECT CAST(id AS TEXT), line -> 'reply_target' FROM transcript",
    ),
    // What each job does is in `queue.rs`, and so is what becomes of those that send.
    (
        "jobs",
        "SELECT id, kind, key, state, run_at, created_at, failures, error FROM jobs WHERE kind NOT GLOB '*.send' AND kind != 'web.acknowledge'",
        "SELECT id, kind, key, state, run_at, created_at, failures, error FROM jobs",
    ),
    (
        "run_tokens",
        "SELECT hash, job_id, member_id, route FROM run_tokens",
        "SELECT hash, job_id, member_id, json_remove(route, '$.member') FROM run_tokens",
    ),
];

const RELEASED: [(&str, &str); 6] = [
    ("migrations/V1__initial.sql", "f52ef02fae55c85c4cd2f29d790e2f26d148f035d60e16f41be485fb7411fc98"),
    ("migrations/V2__search.sql", "25e6c247939582ab204a2cf088f643531fc8c702d193e70c574c18b52c05b3e3"),
    (
        "tests/fixtures/format-2/appliance.db.gz",
        "650f883227b56c11bc8bc36f0ba8aae2995f46753b37dde692b975db6dc31b0f",
    ),
    (
        "tests/fixtures/format-2/backup.tar.gz",
        "80c6756d16e1f880dc5efc6090375ee17bafad52fe4fc2b6ead4ac780680fb16",
    ),
    (
        "tests/fixtures/format-2/conversation.json",
        "43ea40ce56b9fd04a739a4a7c2b363df048cf6f163f76ae869f8da3f702b76c9",
    ),
    (
        "tests/fixtures/format-2/outside.json",
        "83eae03f5447092676a18ec5937110a358122afe371017bf41f9330af1b020ee",
    ),
];

/// How many times the query gives each row.
fn rows(database: &Connection, query: &str) -> BTreeMap<String, u32> {
    let mut statement = database.prepare(query).unwrap_or_else(|error| panic!("{error}; see RESHAPED"));
    let (width, mut counts) = (statement.column_count(), BTreeMap::new());
    let read = |row: &rusqlite::Row<'_>| (0..width).map(|index| row.get(index)).collect();
    for row in statement.query_map([], read).unwrap() {
        let row: Vec<Value> = row.unwrap();
        *counts.entry(format!("{row:?}")).or_default() += 1;
    }
    counts
}

/// Has today's binary open `app`'s store, and looks for every released row in it. Migrations may add tables,
/// columns and rows.
async fn assert_opens_whole(app: &App) {
    // With no server, this updates the format and runs no job.
    let verified = app.json(&["verify"]).await;
    for (field, released) in outside()["verified"].as_object().unwrap() {
        assert_eq!(&verified[field], released, "{field}");
    }

    let untouched = App::new();
    install(&untouched);
    let (before, after) = (untouched.database(), app.database());
    let tables =
        "SELECT name FROM pragma_table_list WHERE type IN ('table', 'virtual') AND name NOT GLOB 'sqlite_*'";
    for table in column(&before, tables) {
        let columns = column(&before, &format!("SELECT name FROM pragma_table_info('{table}')"));
        let query = format!("SELECT {} FROM {table}", columns.join(", "));
        let reshaped = RESHAPED.iter().find(|(name, _)| *name == table).map(|(_, query)| *query);
        let rewritten =
            REWRITTEN.iter().find(|(name, ..)| *name == table).map(|(_, then, now)| (*then, *now));
        let (then, now) = rewritten.unwrap_or((&query, reshaped.unwrap_or(&query)));
        let (released, kept) = (rows(&before, then), rows(&after, now));
        assert!(!released.is_empty(), "the fixture has nothing in {table}");
        for (row, count) in released {
            assert_eq!(kept.get(&row), Some(&count), "{table} has lost or changed {row}");
        }
    }
    assert_eq!(column(&after, "PRAGMA integrity_check"), ["ok"]);
    assert_eq!(column(&after, "PRAGMA foreign_key_check"), [""; 0]);
}

#[test]
fn the_released_migrations_and_fixtures_are_unchanged() {
    for (path, hash) in RELEASED {
        let bytes = std::fs::read(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert_eq!(text::hex(&text::hash(bytes)), hash, "{path} is released; add a new file instead");
    }
}

#[tokio::test]
async fn the_database_opens_with_every_row() {
    let app = App::new();
    install(&app);
    assert_opens_whole(&app).await;
}

#[tokio::test]
async fn the_backup_restores_with_every_row_and_its_settings() {
    let app = App::new();
    app.write("backup.tar", unzipped("backup.tar"));
    assert_eq!(app.json(&["restore", "backup.tar"]).await["taken_at"], outside()["taken_at"]);
    assert_opens_whole(&app).await;
    assert_has!(app.json(&["config"]).await, "Harbour Makers");
}

#[tokio::test]
async fn the_export_verifies_unless_it_is_altered() {
    let (app, path, outside) = (App::new(), format!("{FIXTURES}/conversation.json"), outside());
    let key = outside["verified"]["appliance_key"].as_str().unwrap();
    assert_eq!(app.json(&["verify", &path, "--key", key]).await["records"], 3);

    app.write("altered.json", std::fs::read_to_string(&path).unwrap().replace("is booked", "is closed"));
    app.error(&["verify", "altered.json", "--key", key]).await;
}
