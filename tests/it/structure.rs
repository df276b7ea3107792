//! What holds for the source as a whole.

use std::collections::{BTreeMap, BTreeSet};

use appliance::store::Store;
use regex::Regex;

/// From the top down, as in `docs/architecture.md`. A module may use only those after it.
const MODULES: &[&str] = &[
    "cli",
    "server",
    "console",
    "operations",
    "import",
    "channels",
    "web",
    "mcp",
    "connector",
    "matching",
    "messaging",
    "community",
    "auth",
    "delivery",
    "search",
    "engine",
    "safety",
    "services",
    "lifecycle",
    "jobs",
    "store",
    "diagnosis",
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
    "channels",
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
    "FROM jobs WHERE kind GLOB",
    "UPDATE tool_results SET result = json_object",
    "DELETE FROM reply_targets WHERE EXISTS",
    "DELETE FROM mentions WHERE member_id",
    "FROM collectives WHERE requester_id",
    "UPDATE departed SET is_banned",
    // Metrics, which count the queue by an index.
    "FROM jobs AS line GROUP BY kind",
    // Once, for the bot that an upgraded database had.
    "UPDATE OR IGNORE closed_chats SET channel_id",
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

#[test]
fn only_its_own_folder_and_the_wiring_name_a_channel() {
    const WIRING: [&str; 5] =
        ["channels/mod.rs", "server/mod.rs", "server/demo.rs", "config/settings.rs", "config/faults.rs"];
    // The importer reads socialagent's column of that name.
    let named = Regex::new(r#"[Tt]elegram|TELEGRAM|\bt\.me\b|"web"|'web'|web::PLATFORM"#).unwrap();
    let outside =
        sources().filter(|(file, _)| !WIRING.contains(&file.as_str()) && file != "import/source.rs");
    let found = outside
        .filter(|(file, _)| !file.starts_with("channels/telegram/") && !file.starts_with("channels/web/"));
    let lines = found.flat_map(|(file, source)| {
        Vec::from_iter(
            source.lines().filter(|line| named.is_match(line)).map(|line| format!("{file}: {}", line.trim())),
        )
    });
    assert_eq!(Vec::from_iter(lines), [""; 0]);
}

/// Each path that a `use` tree or an expression has, such as `a::b` and `a::c` for `a::{b, c}`.
fn paths(tree: &str) -> Vec<String> {
    let (mut found, mut prefixes, mut word) = (Vec::new(), vec![String::new()], String::new());
    for c in tree.chars().chain([',']) {
        match c {
            '{' => prefixes.push(prefixes.last().unwrap().clone() + std::mem::take(&mut word).trim()),
            ',' | '}' => {
                let name = std::mem::take(&mut word);
                found.extend(
                    name.split_whitespace().next().map(|name| prefixes.last().unwrap().clone() + name),
                );
                prefixes.truncate(prefixes.len() - usize::from(c == '}'));
            }
            c => word.push(c),
        }
    }
    found
}

/// The modules that each module's own code takes items from. A `pub use` only passes an item on.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let module = |file: &str| {
        format!("crate::{}", file.trim_end_matches(".rs").trim_end_matches("/mod").replace('/', "::"))
    };
    let sources = BTreeMap::from_iter(sources().map(|(file, source)| (module(&file), source)));
    let absolute = |from: &str, path: &str| {
        let mut parts = Vec::from_iter(from.split("::"));
        for part in path.split("::") {
            match part {
                "crate" => parts.truncate(1),
                "super" => _ = parts.pop(),
                "self" => {}
                _ => parts.push(part),
            }
        }
        parts.join("::")
    };
    let uses = Regex::new(r"(?m)^\s*(pub(?:\([a-z]+\))? )?use ([^;]+);").unwrap();
    let mut passed_on = BTreeMap::new();
    for (name, source) in &sources {
        for path in uses
            .captures_iter(source)
            .filter(|found| found.get(1).is_some())
            .flat_map(|found| paths(&found[2]))
        {
            passed_on.insert(format!("{name}::{}", path.rsplit("::").next().unwrap()), absolute(name, &path));
        }
    }
    let owner = |mut path: String| {
        while !sources.contains_key(&path) {
            path = passed_on.get(&path).cloned().or_else(|| Some(path.rsplit_once("::")?.0.into()))?;
        }
        Some(path)
    };
    let inline = Regex::new(r"([a-z_]+)((?:::[A-Za-z_]+)+)").unwrap();
    let of = |name: &String, source: &str| {
        let code =
            Vec::from_iter(source.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
        let own = uses
            .captures_iter(&code)
            .filter(|found| found.get(1).is_none())
            .flat_map(|found| paths(&found[2]));
        let is_ours = |path: &str| {
            let first = path.split("::").next().unwrap();
            ["crate", "super"].contains(&first) || sources.contains_key(&format!("{name}::{first}"))
        };
        let body = uses.replace_all(&code, "");
        let all = own
            .chain(inline.find_iter(&body).map(|found| found.as_str().into()))
            .filter(|path| is_ours(path));
        all.filter_map(|path| owner(absolute(name, &path))).filter(|other| other != name).collect()
    };
    sources.iter().map(|(name, source)| (name.clone(), of(name, source))).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut left = imports();
    assert!(
        left["crate::delivery::sender"].contains("crate::jobs::table")
            || left["crate::delivery::sender"].contains("crate::jobs")
    );
    // Whatever imports nothing that is left, or is imported by nothing that is left, is in no circle.
    while let Some(name) = (left.iter())
        .find(|(name, used)| {
            !used.iter().any(|other| left.contains_key(other))
                || !left.values().any(|used| used.contains(*name))
        })
        .map(|(name, _)| name.clone())
    {
        left.remove(&name);
    }
    let reaches = |from: &String, to: &String| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(name) = next.pop() {
            next.extend(left.get(name).into_iter().flatten().filter(|other| seen.insert(*other)));
        }
        seen.contains(to)
    };
    let edges = left.iter().flat_map(|(name, used)| used.iter().map(move |other| (name, other)));
    let circles = Vec::from_iter(
        edges.filter(|(name, other)| reaches(other, name)).map(|(name, other)| format!("{name} -> {other}")),
    );
    assert!(circles.is_empty(), "{}", circles.join("\n").replace("crate::", ""));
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
