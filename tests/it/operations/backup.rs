//! `appliance backup` and `appliance restore`.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::fs;
use std::io::Read;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{mode, names, outgrow_the_disk, stop};
use crate::support::*;

/// A stopped server that has Ana, and its backup in `good.tar`.
async fn backed_up() -> World {
    let mut world = World::start(&[]).await;
    world.join(ANA, "I build boats").await;
    stop(&mut world.app).await;
    world.app.json(&["backup", "good.tar"]).await;
    world
}

fn read(app: &App, name: &str) -> Vec<u8> {
    fs::read(app.folder.path().join(name)).unwrap()
}

/// The backup with its manifest and database changed, and a checksum that fits.
fn repacked(backup: &[u8], change: impl Fn(&mut Value, &mut Vec<u8>)) -> Vec<u8> {
    let mut files: Vec<Vec<u8>> = Vec::new();
    for entry in tar::Archive::new(backup).entries().unwrap() {
        files.push(Vec::new());
        entry.unwrap().read_to_end(files.last_mut().unwrap()).unwrap();
    }
    let (mut manifest, mut database) = (serde_json::from_slice(&files[0]).unwrap(), files.pop().unwrap());
    change(&mut manifest, &mut database);
    manifest["files"]["appliance.db"]["sha256"] =
        appliance::text::hex(&appliance::text::hash(&database)).into();
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in
        [("appliance-backup.json", manifest.to_string().into()), ("appliance.db", database)]
    {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, &content[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

#[tokio::test]
async fn a_backup_taken_under_load_restores_whole() {
    let mut world = World::start(&[]).await;
    world.app.write("data/appliance.toml", "# mine\n[community]\nname = \"Makers\"\n");
    let users: Vec<User> = (1..=24).map(|id| User { id, name: "Kim" }).collect();
    let handles = join_all(users.iter().map(|user| world.join(*user, "I sail"))).await;
    world.ask(ANA, "my boat is called Petrel").await;
    let key = world.app.json(&["verify"]).await["appliance_key"].clone();

    let (acknowledged, is_done) = (RefCell::new(Vec::new()), Cell::new(false));
    let talk = async |(index, user): (usize, &User)| {
        for round in (0..).take_while(|_| !is_done.get()) {
            let mark = format!("mark{index}x{round}z");
            let relay = format!("/send {} {mark}", handles[(index + 1) % handles.len()]);
            world.telegram.say(*user, if round % 2 == 0 { &mark } else { &relay }).await;
            acknowledged.borrow_mut().push(mark);
            tokio::time::sleep(std::time::Duration::from_millis(60)).await;
        }
    };
    let back_up = async {
        until("traffic", || (acknowledged.borrow().len() >= 200).then_some(())).await;
        let before = acknowledged.borrow().clone();
        let taken = world.app.json(&["backup", "busy.tar"]).await;
        is_done.set(true);
        assert!(acknowledged.borrow().len() > before.len(), "nothing was written meanwhile");
        (before, taken)
    };
    let (_, (before, taken)) = tokio::join!(join_all(users.iter().enumerate().map(talk)), back_up);
    assert_eq!(taken["settings"], "data/appliance.toml");
    assert_eq!(mode(&world.app.folder.path().join("busy.tar")), 0o600);
    assert_eq!(names(world.app.folder.path()), ["busy.tar", "data"]);

    world.app.kill();
    world.app.set(&[("APPLIANCE_DATA_DIR", "new/data")]);
    assert_eq!(world.app.json(&["restore", "busy.tar"]).await["replaced"], json!(null));
    let data_dir = world.app.data_dir();
    assert_eq!(names(&data_dir), ["appliance.db", "appliance.lock", "appliance.toml"]);
    assert!(names(&data_dir).iter().all(|name| mode(&data_dir.join(name)) == 0o600));
    assert_eq!(read(&world.app, "new/data/appliance.toml"), read(&world.app, "data/appliance.toml"));
    assert_eq!(world.app.count("SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);

    // What was only queued at the time is finished now.
    world.restart().await;
    world.settle().await;
    let said = "SELECT (SELECT group_concat(asked, ' ') FROM exchanges) || (SELECT group_concat(content) FROM posts)";
    let said: String = world.app.database().query_row(said, [], |row| row.get(0)).unwrap();
    let words: HashSet<&str> = said.split(|c: char| !c.is_alphanumeric()).collect();
    assert_eq!(Vec::from_iter(before.iter().filter(|mark| !words.contains(mark.as_str()))), [""; 0]);
    let verified = world.app.json(&["verify"]).await;
    assert!(verified["appliance_key"] == key && key.is_string() && verified["records"].as_u64() >= Some(50));
    world.ask(ANA, "what is it called?").await;
    assert_has!(world.model.last_chat().body, "Petrel", "Makers");
}

#[tokio::test]
async fn a_backup_has_no_deleted_bytes_and_replaces_nothing_unasked() {
    let world = backed_up().await;
    let remains = "PRAGMA secure_delete = OFF; CREATE TABLE gone (text);
                   INSERT INTO gone VALUES ('REMAINS' || hex(zeroblob(9000)) || 'REMAINS'); DROP TABLE gone";
    world.app.database().execute_batch(remains).unwrap();
    assert!(world.app.holds("REMAINS"));

    let first = read(&world.app, "good.tar");
    assert_has!(world.app.error(&["backup", "good.tar"]).await, "already exists", "--force");
    assert_eq!(read(&world.app, "good.tar"), first);
    let output = world.app.run(&["backup", "good.tar", "--force"]).await;
    assert_eq!((output.ok, &*output.err), (true, ""));
    let second = read(&world.app, "good.tar");
    assert!(second != first && !String::from_utf8_lossy(&second).contains("REMAINS"));

    for (arguments, error) in [
        (&["backup", "data/appliance.db", "--force"][..], "the server's own file"),
        (&["backup", "data", "--force"], "not a plain file"),
        (&["backup", "nowhere/x.tar"], "nowhere does not exist"),
        (&["backup", "x.tar", "--data-dir", "none"], "there is no data in none"),
    ] {
        assert_has!(world.app.error(arguments).await, error);
    }
    assert_eq!(names(world.app.folder.path()), ["data", "good.tar"]);
}

#[tokio::test]
async fn a_backup_is_refused_if_it_would_be_damaged_or_fill_the_disk() {
    let world = backed_up().await;
    let broken = "PRAGMA writable_schema = ON;
                  UPDATE sqlite_schema SET sql = replace(sql, 'language       TEXT', 'language TEXT NOT NULL') WHERE name = 'members'";
    world.app.database().execute_batch(broken).unwrap();
    assert_has!(world.app.error(&["backup", "x.tar"]).await, "no backup was written", "members.language");
    outgrow_the_disk(&world.app);
    assert_has!(world.app.error(&["backup", "x.tar"]).await, "free, and this needs", "make room");
    assert_eq!(names(world.app.folder.path()), ["data", "good.tar"]);
}

#[tokio::test]
async fn a_damaged_or_wrong_file_changes_nothing() {
    let world = backed_up().await;
    let (good, database) = (read(&world.app, "good.tar"), read(&world.app, "data/appliance.db"));
    let mut flipped = good.clone();
    flipped[good.windows(5).position(|bytes| bytes == b"boats").unwrap()] = b'g';
    for (content, error) in [
        (Vec::new(), "not a file that `appliance backup` wrote"),
        ("a letter ".repeat(500).into(), "not a file that `appliance backup` wrote"),
        (database.clone(), "a bare database"),
        (good[..600].into(), "cut short"),
        (good[..1024].into(), "cut short"),
        (good[..good.len() / 2].into(), "it is cut short"),
        (flipped, "appliance.db is not as it was written"),
        (repacked(&good, |manifest, _| manifest["format"] = 999.into()), "upgrade the binary"),
        (repacked(&good, |_, database| database[4096 * 2..4096 * 12].fill(7)), "damaged"),
    ] {
        world.app.write("bad.tar", content);
        assert_has!(world.app.error(&["restore", "bad.tar", "--force"]).await, "was not restored", error);
        assert_eq!(read(&world.app, "data/appliance.db"), database);
        assert_lacks!(names(&world.app.data_dir()).join(" "), "unfinished", "replaced");
    }
    assert_has!(world.app.error(&["restore", "none.tar", "--data-dir", "new"]).await, "cannot be opened");
    assert!(!world.app.folder.path().join("new").exists());
}

#[tokio::test]
async fn a_restore_waits_for_the_server_and_keeps_what_was_there() {
    let mut world = backed_up().await;
    world.restart().await;
    world.join(BEN, "I sail").await;
    assert_has!(world.app.error(&["restore", "good.tar", "--force"]).await, "stop it first");
    // Ben is only in the log.
    world.app.kill();
    assert_has!(world.app.error(&["restore", "good.tar"]).await, "already has data", "--force");

    let output = world.app.run(&["restore", "good.tar", "--force"]).await;
    let found = names(&world.app.data_dir());
    assert_eq!(found[1..], ["appliance.db", "appliance.lock", "appliance.sock"]);
    assert_has!(output.out, found[0], "after 7 days");
    assert_eq!(world.app.count("SELECT count(*) FROM members"), 1);
    world.app.set(&[("APPLIANCE_DATA_DIR", &format!("data/{}", found[0]))]);
    assert_eq!(mode(&world.app.data_dir()), 0o700);
    assert_eq!(world.app.count("SELECT count(*) FROM members"), 2);
}

#[tokio::test]
async fn the_settings_in_use_come_along_and_replace_no_others() {
    let world = backed_up().await;
    let app = &world.app;
    app.write("etc/bot.toml", "data_dir = \"/old\"\n[community]\nname = \"Makers\"\n");
    assert_eq!(
        app.json(&["backup", "all.tar", "--config", "etc/bot.toml"]).await["settings"],
        "etc/bot.toml"
    );

    app.json(&["restore", "all.tar", "--data-dir", "one"]).await;
    assert_eq!(read(app, "one/appliance.toml"), b"[community]\nname = \"Makers\"\n");
    app.write("two/appliance.toml", "# newer keys\n");
    let restored = app.json(&["restore", "all.tar", "--data-dir", "two"]).await;
    assert_eq!(restored["settings"], "two/appliance.restored.toml");
    assert_eq!(read(app, "two/appliance.toml"), b"# newer keys\n");

    let printed = async |flags: &[&str]| app.run(&[&["restore", "all.tar"], flags].concat()).await.out;
    assert_has!(printed(&["--data-dir", "three"]).await, "settings are in three/appliance.toml.");
    assert_has!(
        printed(&["--data-dir", "four", "--config", "etc/bot.toml"]).await,
        "four/appliance.toml, which is not read. Copy what you need to etc/bot.toml"
    );
}

#[tokio::test]
async fn one_is_taken_before_a_migration_and_only_then() {
    let mut world = World::prepare(&[]).await;
    fs::create_dir(world.app.data_dir()).unwrap();
    let first =
        refinery::Migration::unapplied("V1__initial", include_str!("../../../migrations/V1__initial.sql"));
    refinery::Runner::new(&[first.unwrap()]).run(&mut world.app.database()).unwrap();
    world.app.database().execute("INSERT INTO instance VALUES ('from', 'before')", []).unwrap();
    let format = "SELECT max(version) FROM refinery_schema_history";
    world.app.json(&["backup", "by-hand.tar"]).await;
    assert_eq!(world.app.count(format), 1);

    world.app.write("data/backups", "in the way");
    assert_has!(world.app.error(&["serve"]).await, "not updated without a backup");
    assert_eq!(world.app.count(format), 1);
    let backups = world.app.data_dir().join("backups");
    fs::remove_file(&backups).unwrap();
    world.restart().await;
    assert!(world.app.count(format) > 1);
    let [name] = &names(&backups)[..] else { panic!("{:?}", names(&backups)) };
    fs::rename(backups.join(name), world.app.folder.path().join("old.tar")).unwrap();
    world.restart().await;
    assert_eq!(names(&backups), [""; 0]);

    world.app.set(&[("APPLIANCE_DATA_DIR", "back")]);
    world.app.json(&["restore", "old.tar"]).await;
    assert_eq!(world.app.count(format), 1);
    assert_eq!(world.app.count("SELECT count(*) FROM instance WHERE value = 'before'"), 1);
}
