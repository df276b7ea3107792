//! What holds for the source as a whole.

use std::collections::BTreeSet;

use appliance::store::Store;
use regex::Regex;

/// From the top down, as in `docs/architecture.md`. A module may use only those after it.
const MODULES: &[&str] = &[
    "cli",
    "server",
    "web",
    "operations",
    "telegram",
    "mcp",
    "import",
    "connector",
    "matching",
    "messaging",
    "community",
    "engine",
    "safety",
    "services",
    "jobs",
    "store",
    "http",
    "config",
    "wording",
    "assets",
    "health",
    "files",
    "text",
    "clock",
    "ids",
];

/// Tables that stay small however large the community grows.
const SMALL: &[&str] = &[
    "embedding_model",
    "totals",
    "instance",
    "invites",
    "endpoints",
    "sqlite_schema",
    "refinery_schema_history",
];

/// The only queries that may read a large table whole, by a part of their text. None is a request's cost.
const SCANS: &[&str] = &[
    // Hourly housekeeping.
    "DELETE FROM reports WHERE created_at",
    "FROM departed WHERE expires_at",
    "DELETE FROM keys WHERE expires_at",
    "DELETE FROM proposals WHERE created_at",
    "DELETE FROM usage WHERE day",
    "DELETE FROM safety_events WHERE created_at",
    "DELETE FROM telegram_seen",
    "DELETE FROM reply_targets WHERE created_at",
    "DELETE FROM collectives WHERE is_closed",
    "DELETE FROM sends",
    // A round.
    "WHERE in_rounds AND NOT is_paused",
    // Erasing or banning someone, which looks through what is short-lived.
    "FROM jobs WHERE instr(payload",
    "FROM collectives WHERE instr(question",
    "FROM collectives WHERE requester_id",
    "UPDATE departed SET is_banned",
    // Metrics, which count the queue by an index.
    "FROM jobs AS line GROUP BY kind",
    // `verify`.
    "(SELECT count(*) FROM posts)",
];

/// Each source file's path under `src`, and its text.
fn sources() -> impl Iterator<Item = (String, String)> {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
    let files = walkdir::WalkDir::new(root).into_iter().flatten().filter(|file| file.file_type().is_file());
    files.map(move |file| {
        (
            file.path().strip_prefix(root).unwrap().display().to_string(),
            std::fs::read_to_string(file.path()).unwrap(),
        )
    })
}

#[test]
fn imports_point_one_way() {
    let (path, group) =
        (Regex::new(r"crate::([a-z_]+)").unwrap(), Regex::new(r"crate::\{([^;]*)\};").unwrap());
    let level = |module: &str| {
        MODULES
            .iter()
            .position(|known| *known == module)
            .unwrap_or_else(|| panic!("{module} is not in the map"))
    };
    let mut upward = BTreeSet::new();
    for (file, source) in sources().filter(|(file, _)| !matches!(file.as_str(), "lib.rs" | "main.rs")) {
        let code =
            Vec::from_iter(source.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
        let grouped = group
            .captures_iter(&code)
            .flat_map(|found| found.get(1).unwrap().as_str().split(','))
            .map(str::trim);
        let used = path
            .captures_iter(&code)
            .map(|found| found.get(1).unwrap().as_str())
            .chain(grouped.filter(|name| !name.is_empty()));
        let own = level(file.split(['/', '.']).next().unwrap());
        upward
            .extend(used.filter(|module| level(module) < own).map(|module| format!("{file} uses {module}")));
    }
    assert_eq!(upward, BTreeSet::new());
}

/// Every statement that stands whole in the source, or behind one of its `SELECT` macros.
fn statements() -> Vec<(String, String)> {
    let literal = Regex::new(r#"([a-z_]+!\([ \n]*)?"((?:[^"\\]|\\(?s:.))*)""#).unwrap();
    let mut found = Vec::new();
    for (file, source) in sources() {
        let (source, mut head) = (source.replace("'\"'", "").replace("b'\\\"'", ""), String::new());
        for capture in literal.captures_iter(&source) {
            let (called, text) = (
                capture.get(1).map_or("", |name| name.as_str().trim_end()),
                capture[2].replace("\\\"", "\""),
            );
            let is_statement = ["SELECT ", "INSERT ", "UPDATE ", "DELETE ", "WITH "]
                .iter()
                .any(|verb| text.trim_start().starts_with(verb));
            match called {
                "concat!(" if is_statement => head = text,
                _ if text.starts_with("WHERE ") && !head.is_empty() => {
                    found.push((file.clone(), format!("{head}{text}")))
                }
                _ if is_statement && !text.contains('{') => found.push((file.clone(), text)),
                _ => {}
            }
        }
    }
    found
}

#[tokio::test]
async fn no_request_reads_a_whole_table_that_grows() {
    let folder = tempfile::tempdir().unwrap();
    drop(Store::open(folder.path()).unwrap());
    let database = rusqlite::Connection::open(folder.path().join("appliance.db")).unwrap();
    let names = |query: &str, column: usize| {
        let mut statement = database.prepare(query).unwrap_or_else(|error| panic!("{error}"));
        statement
            .raw_query()
            .mapped(|row| row.get::<_, String>(column))
            .map(Result::unwrap)
            .collect::<Vec<_>>()
    };
    let tables =
        names("SELECT name FROM sqlite_schema WHERE type = 'table' AND sql NOT LIKE 'CREATE VIRTUAL%'", 0);
    let partial = names("SELECT name FROM sqlite_schema WHERE type = 'index' AND sql LIKE '% WHERE %'", 0);

    let (mut scans, mut excused, mut checked) = (Vec::new(), BTreeSet::new(), 0);
    // The importer's are for PostgreSQL.
    for (file, sql) in statements().into_iter().filter(|(file, _)| file != "import/source.rs") {
        checked += 1;
        let sql = Vec::from_iter(sql.split_whitespace()).join(" ") + " ";
        let plan = names(&format!("EXPLAIN QUERY PLAN {sql}"), 3);
        // Reading in the order asked for stops at the limit, and a partial index holds only what is wanted.
        let stops_early = sql.contains(" LIMIT ")
            && !sql.contains(" WHERE ")
            && !plan.iter().any(|step| step.contains("TEMP B-TREE"));
        for step in
            plan.iter().filter(|step| !stops_early && !partial.iter().any(|index| step.ends_with(index)))
        {
            let table = step
                .strip_prefix("SCAN ")
                .or(step.strip_prefix("SEARCH ").filter(|_| step.contains("AUTOMATIC")))
                .and_then(|rest| rest.split(' ').next());
            // A plan names a table by its alias.
            let is_called = |known: &String, name: &str| {
                known == name
                    || [" ", " AS "].iter().any(|link| sql.contains(&format!(" {known}{link}{name} ")))
            };
            let mut large = tables.iter().filter(|known| !SMALL.contains(&known.as_str()));
            if table.is_some_and(|name| large.any(|known| is_called(known, name))) {
                match SCANS.iter().find(|part| sql.contains(**part)) {
                    Some(part) => _ = excused.insert(part),
                    None => scans.push(format!("{file}: {step}: {}", appliance::text::one_line(&sql, 150))),
                }
            }
        }
    }
    assert!(scans.is_empty() && checked > 250, "of {checked}:\n{}", scans.join("\n"));
    assert_eq!(excused.len(), SCANS.len(), "an exception is no longer needed");
}
