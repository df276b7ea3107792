//! Manifests, recipes and stacks: what loads, and what a mistake says.

use appliance::services::catalog::{Catalog, Publish};

use crate::support::*;

fn catalog_of(files: &[(&str, &str)]) -> (App, Catalog) {
    let app = App::new();
    files.iter().for_each(|(path, content)| app.write(&format!("catalog/{path}"), content));
    let catalog = Catalog::new(&app.folder.path().join("catalog"));
    (app, catalog)
}

const FULL: &str = "# A made-up database.
name: db
image: example-db:1
scope: project
port: 3307   # inside the container
publish: stable
data:
  persist: .db
client_env:
  DB_URL: \"mysql://root:{password}@{host}:{port}\"
  DB_RETRIES: 3
  DB_AUTO_START: false
  DB_OPTIONS: '{\"home\": \"${HOME}\"}'
healthcheck: \"check \\\"${HARNESSED_SVC_PASSWORD}\\\" || exit 1\"
exclusive_lock: dolt
sync: push
";

#[test]
fn a_manifest_with_every_field_loads_however_it_was_saved() {
    for saved in [
        FULL.into(),
        format!("\u{feff}{}", FULL.replace('\n', "\r\n")),
        format!("---\n\n{FULL}\n\nvolume:\n"),
    ] {
        let service = catalog_of(&[("services/db/service.yaml", &saved)]).1.service("db").unwrap();
        assert_eq!(
            (service.published_port(), service.publish, service.has_password()),
            (Some(3307), Some(Publish::Stable), true)
        );
        assert_eq!([&service.client_env["DB_RETRIES"], &service.client_env["DB_AUTO_START"]], ["3", "false"]);
    }
}

#[test]
fn a_wrong_manifest_names_its_file_line_field_and_fix() {
    let project = "scope: project\ndata: {persist: x}\n";
    let cases = [
        ("port: 80\nhealtcheck: x", "line 4: healtcheck: there is no such field; the nearest is healthcheck"),
        ("Port: 80", "line 3: Port: there is no such field; the nearest is port"),
        ("port: 0", "line 3: port: invalid value: integer `0`, expected a number from 1 to 65535"),
        ("port: 70000", "line 3: port:"),
        (
            "port: 80\npublish: fixed",
            "line 4: publish: unknown variant `fixed`, expected `ephemeral` or `stable`",
        ),
        ("port: 80\nport: 81", "duplicate field `port`"),
        ("port: 80\n\thealthcheck: x", "line 4: found a tab character"),
        ("", "port: give the port"),
        ("socket: a.sock", "line 3: socket: a socket lives in a project's data; add `scope: project`"),
        (&format!("{project}socket: ../a.sock"), "line 5: socket: give a path inside"),
        (&format!("{project}socket: /run/a.sock"), "line 5: socket: give a path inside"),
        (&format!("{project}socket: a.sock\npublish: stable"), "line 6: publish: a service with a socket"),
        (
            &format!("{project}socket: a.sock\nclient_env:\n  A: '{{port}}'"),
            "line 7: client_env.A: a service with a socket has no",
        ),
        (&format!("{project}port: 80\nvolume: mine"), "line 6: volume: a project's service"),
        ("port: 80\nscope: project", "line 4: scope: a project's service needs `data"),
        ("port: 80\ndata: {persist: x}", "line 4: data: a global service"),
        ("port: 80\nvolume: /etc", "line 4: volume: give a volume's name, not a path"),
        ("port: 80\nexclusive_lock: dolt", "line 4: exclusive_lock: only a project's data"),
        ("port: 80\nclient_env:\n  A: x\n  B: '{hots}'", "line 6: client_env.B: there is no {hots}"),
        ("port: 80\nclient_env:\n  A: '{socket}'", "line 5: client_env.A: {socket} needs"),
        ("port: 80\nclient_env:\n  A;B: x", "line 5: client_env.A;B: a variable's name"),
    ];
    let error = |manifest: &str| {
        format!("{:#}", catalog_of(&[("services/db/service.yaml", manifest)]).1.service("db").unwrap_err())
    };
    for (rest, expected) in cases {
        assert_has!(
            error(&format!("name: db\nimage: db\n{rest}")),
            "catalog/services/db/service.yaml line ",
            expected
        );
    }
    assert_has!(error("name: other\nimage: db\nport: 1"), "line 1: name: write `name: db`");
    assert_has!(error("name: db\nimage: --privileged\nport: 1"), "line 2: image: name its image");
    for name in ["nothing", "../db", ""] {
        assert_has!(catalog_of(&[]).1.service(name).unwrap_err(), "there is no service", "there are: ping");
    }
}

#[test]
fn a_stack_unites_its_parents_and_recipes_and_gives_notice_of_harness_fields() {
    let (_app, catalog) = catalog_of(&[
        (
            "stacks/base/stack.yaml",
            "name: base\nharness: claude\nconfig: isolated\nrecipes: [time, ping]\nservices: [late]",
        ),
        (
            "stacks/mine/stack.yaml",
            "name: mine\nextends: base\nrecipes: [ping, team/notes]\nservices: [ping, last]",
        ),
        (
            "recipes/time/recipe.yaml",
            "name: time\nskills: [{path: x}]\npersist:\n  project: [.old]\nmcp:\n  servers:\n    - {name: time, command: uvx, transport: stdio}",
        ),
        (
            "recipes/team/notes/recipe.yaml",
            "services: [db]\npersist:\n  - {name: .db, scope: project, location: host}\n  - {scope: global, path: /x}",
        ),
    ]);
    let stack = catalog.stack("mine").unwrap();
    assert_eq!(stack.services, ["ping", "db", "late", "last"]);
    assert_eq!(stack.servers.iter().map(|server| &server.name).collect::<Vec<_>>(), ["time", "ping"]);
    assert_eq!(stack.persist.len(), 1);
    assert_has!(
        stack.notices.concat(),
        "only concerns coding harnesses: config, harness",
        "harnesses: skills",
        "team/notes/recipe.yaml line 1: services.db: there is no service db",
        "base/stack.yaml line 5: services.late: there is no service late"
    );
}

#[test]
fn an_empty_stack_or_recipe_gets_a_notice() {
    for (stack, file) in [("", "stack"), ("recipes: [r]", "recipe")] {
        let (_app, catalog) = catalog_of(&[("stacks/s/stack.yaml", stack), ("recipes/r/recipe.yaml", "")]);
        assert_has!(catalog.stack("s").unwrap().notices.concat(), format!("{file}.yaml: it does nothing"));
    }
}

#[test]
fn a_wrong_stack_or_recipe_names_its_line_and_fix() {
    let server = |rest: &str| {
        format!("mcp:\n  servers:\n    - name: ok\n      url: http://a\n    - name: bad\n      {rest}")
    };
    let cases = [
        (
            "recipe: [r]",
            String::new(),
            "stack.yaml line 1: recipe: there is no such field; the nearest is recipes",
        ),
        ("extends: s", String::new(), "line 1: extends: this goes in a circle"),
        ("recipes:\n  - ping\n  - gone", String::new(), "line 3: recipes.gone: there is no recipe gone"),
        (
            "recipes: [r]",
            server("tool: [a]"),
            "recipe.yaml line 6: servers.bad.tool: there is no such field; the nearest is tools",
        ),
        (
            "recipes: [r]",
            server("url: http://b\n      tools: [a-b, a_b]"),
            "line 7: servers.bad.tools: a-b and a_b would both be mcp_bad_a_b",
        ),
        ("recipes: [r]", server("args: []"), "line 5: servers.bad: give one of service, url and command"),
        ("recipes: [r]", server("service: a\n      command: b"), "line 7: servers.bad.command"),
        (
            "recipes: [r]",
            server("url: http://b\n      transport: sse"),
            "line 7: servers.bad.transport: use http",
        ),
        (
            "recipes: [ping, r]",
            "mcp:\n  servers:\n    - {name: ping, url: 'http://a'}".into(),
            "line 3: servers.ping: the stack has a server of this name",
        ),
        (
            "recipes: [r]",
            "persist:\n  - {name: ../up, scope: project, location: host}".into(),
            "line 2: persist.../up: give a name",
        ),
        (
            "recipes: [r]",
            "persist:\n  - {name: a, scope: project, location: in_repo}".into(),
            "add `vcs: tracked`",
        ),
    ];
    for (stack, recipe, expected) in cases {
        let (_app, catalog) =
            catalog_of(&[("stacks/s/stack.yaml", stack), ("recipes/r/recipe.yaml", &recipe)]);
        assert_has!(format!("{:#}", catalog.stack("s").err().unwrap()), expected);
    }
}

#[tokio::test]
async fn a_scaffold_loads_never_overwrites_and_comes_with_the_shipped_schema() {
    let (app, catalog) = catalog_of(&[]);
    assert_has!(
        app.run(&["svc", "new", "my-notes"]).await.out,
        "services/my-notes/tools.py",
        "appliance serve --stack my-notes"
    );
    assert!(catalog.service("my-notes").unwrap().client_env.contains_key("MY_NOTES_URL"));
    assert_eq!(catalog.stack("my-notes").unwrap().services, ["my-notes"]);
    assert_has!(app.error(&["svc", "new", "my-notes"]).await, "exists already");
    assert_has!(app.error(&["svc", "new", "../Up"]).await, "lower-case");

    let shipped = include_str!("../../packaging/service.schema.json");
    assert_eq!(
        app.run(&["svc", "schema"]).await.out,
        shipped,
        "run `appliance svc schema > packaging/service.schema.json`"
    );
    assert_eq!(
        std::fs::read_to_string(app.folder.path().join("catalog/service.schema.json")).unwrap(),
        shipped
    );
}

#[tokio::test]
async fn without_a_runtime_it_says_what_to_install() {
    let mut app = App::new();
    app.set(&[("PATH", "/nowhere")]);
    assert_has!(app.error(&["svc", "up", "ping"]).await, "Podman or Docker", "apt install podman");
    assert_has!(app.error(&["svc", "list", "--set", "svc.network=host"]).await, "every interface");
}
