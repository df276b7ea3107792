//! Every table says what becomes of a member's data in it. The server itself refuses to start with an undeclared job.

use std::collections::BTreeSet;

use appliance::lifecycle::{Erasure, Storage};
use appliance::store::Store;
use rusqlite::Connection;

fn column(database: &Connection, query: &str) -> BTreeSet<String> {
    database.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn each_table_is_declared_once_and_as_its_schema_bears_out() {
    let folder = tempfile::tempdir().unwrap();
    drop(Store::open(folder.path()).unwrap());
    let database = Connection::open(folder.path().join("appliance.db")).unwrap();
    let mut tables = column(
        &database,
        "SELECT name FROM pragma_table_list WHERE type IN ('table', 'virtual') AND name NOT GLOB 'sqlite_*'",
    );
    for part in appliance::server::registry().parts() {
        let Storage::Table(name) = part.storage else { continue };
        assert!(tables.remove(name), "{name} is declared twice, or is no table");
        let keys = format!(
            "SELECT \"table\" || ' ' || on_delete FROM pragma_foreign_key_list('{name}') WHERE \"table\" IN ('members', 'identities')"
        );
        let (keys, columns) = (
            column(&database, &keys),
            column(&database, &format!("SELECT name FROM pragma_table_info('{name}')")),
        );
        match part.erasure {
            Erasure::Impersonal => {
                assert!(keys.is_empty() && !columns.contains("member_id"), "{name} is about members")
            }
            Erasure::Cascades => {
                assert!(keys.contains("members CASCADE"), "nothing deletes a member's rows in {name}")
            }
            Erasure::CancelsLine => panic!("{name} is no job"),
            Erasure::By(_) | Erasure::Stays(_) => {}
        }
        assert_eq!(
            part.export.is_none(),
            matches!(part.erasure, Erasure::Impersonal),
            "{name} must say whether it is exported"
        );
        assert!(
            !columns.contains("about") || part.mentions_others() || name.starts_with("search_"),
            "{name} must say how it forgets others"
        );
    }
    assert_eq!(tables, BTreeSet::new(), "declare these as a lifecycle::Part");
}

#[test]
fn an_undeclared_job_is_not_known() {
    let registry = appliance::server::registry();
    assert!(
        registry.knows_job("turn")
            && registry.knows_job("slack.send")
            && !registry.knows_job("something.new")
    );
}
