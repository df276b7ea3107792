//! `appliance export`.

use appliance::operations::export::{self, Format, What};
use appliance::store::Store;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::support::*;

async fn exported(app: &App, arguments: &[&str]) -> String {
    let output = app.run(&[&["export"], arguments].concat()).await;
    assert!(output.ok, "{}", output.err);
    assert_eq!(output.err, "", "progress is for a terminal");
    output.out
}

fn cells(text: &str) -> Vec<csv::StringRecord> {
    csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap).collect()
}

#[tokio::test]
async fn it_holds_the_community_and_nothing_private() {
    let world = World::start(&[]).await;
    let (ana, ben) = (world.join(ANA, "I build boats").await, world.join(BEN, "I sail").await);
    world.ask(CAL, "PRIVATE chat").await;
    world.ask(ANA, &format!("/send {ben} PRIVATE relay")).await;
    world.ask(ANA, &format!("/intro {ben}")).await;
    assert_eq!(exported(&world.app, &["introductions"]).await, "");
    world.telegram.tap(BEN, &world.telegram.take(BEN, "like to meet you").await, "Yes").await;
    world.telegram.take(ANA, "both said yes").await;
    world.ask(CAL, &format!("/report {ben} was rude")).await;
    world.app.json(&["agent", "add", "scout"]).await;
    world.app.database().execute("UPDATE sides SET has_met = 1 WHERE NOT is_first", []).unwrap();

    let text = exported(&world.app, &[]).await;
    assert_lacks!(text, "PRIVATE", ANA.id);
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let fields =
        |line: usize, names: &[&str]| json!(Vec::from_iter(names.iter().map(|name| &lines[line][name])));
    assert_eq!(lines.len(), 6, "{text}");
    assert_eq!(
        fields(0, &["type", "handle", "name", "standing", "organiser", "summary", "interests"]),
        json!(["member", ana, "Ana", "member", false, "I build boats", []])
    );
    assert!(lines[0]["joined_at"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert_eq!(fields(2, &["name", "summary", "published_at"]), json!(["Cal", null, null]));
    assert_eq!(
        fields(3, &["type", "member", "other", "origin", "stage", "met"]),
        json!(["introduction", ana, ben, "request", "made", true])
    );
    assert_eq!(fields(4, &["type", "about", "reason"]), json!(["report", ben, "was rude"]));
    assert_eq!(fields(5, &["type", "address"]), json!(["agent", "agent:scout"]));
    assert_eq!(exported(&world.app, &["agents"]).await.lines().count(), 1);
}

#[tokio::test]
async fn in_csv_a_members_text_stays_text() {
    let world = World::start(&[]).await;
    world.join(User { name: "=Zoë", ..ANA }, "anything").await;
    let cases = [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("  =1", "'  =1"),
        ("\u{a0}\u{200b}＝1", "'\u{a0}\u{200b}＝1"),
        ("\t=1", "'\t'=1"),
        ("boats;=1", "boats;'=1"),
        ("boats\n=1", "boats\n'=1"),
        ("a, \"b\" - c=d", "a, \"b\" - c=d"),
        ("Строю лодки ⛵", "Строю лодки ⛵"),
    ];
    for (typed, written) in cases {
        let change = "UPDATE cards SET summary = ?1, interests = json_array(?1)";
        world.app.database().execute(change, [typed]).unwrap();
        let text = exported(&world.app, &["--format", "csv"]).await;
        assert!(text.starts_with("\u{feff}id,handle,name,"), "{text}");
        let row = &cells(&text)[0];
        assert_eq!([&row[2], &row[6], &row[7]], ["'=Zoë", written, written]);
    }
    let empty = exported(&world.app, &["--format", "csv", "reports"]).await;
    assert_eq!(empty, "\u{feff}id,by,about,reason,outcome,created_at\r\n");
}

#[tokio::test]
async fn pages_join_up_in_a_file_and_in_the_stream() {
    let mut world = World::start(&[]).await;
    world.app.kill();
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
                INSERT INTO identities (kind, uid, handle, created_at) SELECT 'member', i, 'm-' || i, 0 FROM n;
                INSERT INTO members (id, uid, name, joined_at) SELECT id, uid, handle, 0 FROM identities";
    world.app.database().execute_batch(fill).unwrap();

    let arguments = ["export", "--format", "csv", "--output", "members.csv"];
    exported(&world.app, &arguments[1..]).await;
    let path = world.app.folder.path().join("members.csv");
    assert_eq!(super::mode(&path), 0o600);
    let text = std::fs::read_to_string(path).unwrap();
    assert!(cells(&text).iter().map(|row| row[0].parse::<i64>().unwrap()).eq(1..=3000));
    assert_has!(world.app.error(&arguments).await, "already exists", "--force");
    assert_has!(world.app.error(&["export", "-o", "data/appliance.db", "--force"]).await, "own file");

    let store = Store::open(&world.app.data_dir()).unwrap();
    let pages: Vec<_> = export::stream(store, What::Members, Format::Csv).try_collect().await.unwrap();
    assert!(pages.len() >= 3);
    assert_eq!(pages.concat(), text.as_bytes());
}
