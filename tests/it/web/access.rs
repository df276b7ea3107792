use reqwest::Method;

use super::{Visitor, link_in, path_of};
use crate::support::*;

/// What a stranger is meant to get an answer from. Each of the rest must refuse them.
const PUBLIC: &[&str] =
    &["GET /", "GET /health", "GET /static/{name}", "GET /admin/", "GET /admin/login", "GET /chat/login"];

/// Every route in the source, as its method and its path.
fn routes() -> Vec<(Method, String)> {
    let (route, method) = (
        regex::Regex::new(r#"(?s)\.route\([ \n]*"([^"]+)",(.*?)(\n *\.[a-z_]+\(|\n\}|\.with_state|;)"#),
        regex::Regex::new(r"(?-u)\b(get|post|put|patch|delete|any)\("),
    );
    let (route, method, mut found, mut calls) = (route.unwrap(), method.unwrap(), Vec::new(), 0);
    for file in walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src"))
        .into_iter()
        .flatten()
        .filter(|file| file.file_type().is_file())
    {
        let source = std::fs::read_to_string(file.path()).unwrap();
        assert_lacks!(source, ".nest(", ".route_service(");
        // That one answers plain HTTP with a redirect, and nothing else.
        assert_eq!(
            source.matches(".fallback(").count(),
            usize::from(file.path().ends_with("server/https.rs"))
        );
        for start in source.match_indices(".route(").map(|(at, _)| at) {
            let call =
                route.captures(&source[start..]).filter(|call| call.get(0).unwrap().start() == 0).unwrap();
            let names = method.captures_iter(&call[2]).flat_map(|name| {
                if &name[1] == "any" {
                    vec!["GET".into(), "POST".into()]
                } else {
                    vec![name[1].to_uppercase()]
                }
            });
            found.extend(names.map(|name: String| (name.parse().unwrap(), call[1].to_owned())));
            calls += 1;
        }
    }
    assert!(calls > 40 && found.len() >= calls);
    found
}

#[tokio::test]
async fn every_route_is_public_on_purpose_or_refuses_a_stranger() {
    let world = World::start(&[("APPLIANCE_METRICS__TOKEN", "CANARY-metrics")]).await;
    world.join(ANA, "Potter").await;
    world.app.agent("scout").await;
    let (stranger, member, operator) = (
        Visitor::stranger(&world.app),
        Visitor::member(&world.app, "Wen").await,
        Visitor::operator(&world.app).await,
    );
    // A member's key under the operator's cookie name, and the other way round.
    let swapped = |name: &Visitor, key: &Visitor| Visitor {
        cookie: format!(
            "{}={}",
            name.cookie.split('=').next().unwrap(),
            key.cookie.split('=').nth(1).unwrap()
        ),
        ..stranger.clone()
    };
    let (usurper, eavesdropper) = (swapped(&operator, &member), swapped(&member, &operator));
    let tools = Visitor {
        url: std::sync::Mutex::new(world.app.mcp_url.replace("/mcp", "")).into(),
        cookie: String::new(),
    };
    world.settle().await;

    for (number, (method, route)) in routes().into_iter().enumerate() {
        let filled = [
            ("/static/{name}", "/static/base.css"),
            ("{name}", "scout"),
            ("{id}", "1"),
            ("{member}", "1"),
            ("{action}", "ban"),
            ("{step}", "model"),
            ("{what}/{format}", "members/csv"),
        ];
        let path = filled.iter().fold(route.clone(), |path, (hole, value)| path.replace(hole, value));
        let outsiders = match route.split('/').nth(1).unwrap() {
            "admin" => vec![&stranger, &member, &usurper],
            "chat" => vec![&stranger, &eavesdropper],
            "mcp" => vec![&tools],
            _ => vec![&stranger, &member],
        };
        for outsider in outsiders {
            let request =
                outsider.request(method.clone(), &path).header("x-forwarded-for", format!("10.0.0.{number}"));
            let response = request
                .header("content-type", "application/x-www-form-urlencoded")
                .body("name=Eve")
                .send()
                .await
                .unwrap();
            let (status, has_cookie) =
                (response.status().as_u16(), response.headers().contains_key("set-cookie"));
            // A choice's link is its own key.
            let refusal = if route.starts_with("/choose/") { 404 } else { 401 };
            let is_public = PUBLIC.contains(&format!("{method} {route}").as_str());
            assert!(
                if is_public { status < 400 } else { status == refusal } && !has_cookie,
                "{method} {route} gave {status}"
            );
            assert_lacks!(response.text().await.unwrap(), "Potter", "ana-");
        }
    }
    assert_eq!(world.app.count("SELECT count(*) FROM members WHERE standing = 'member'"), 2);
}

#[tokio::test]
async fn a_link_works_once_for_an_hour_and_only_hashes_are_kept() {
    let mut world = World::start(&[]).await;
    let (link, stranger) =
        (link_in(&world.app.printed("/admin/login/").await, "/admin/login/"), Visitor::stranger(&world.app));
    let open = async |link: &str| stranger.request(Method::GET, path_of(link)).send().await.unwrap();
    assert_eq!(stranger.post(&path_of(&link).replace("admin", "chat"), &[]).await.status(), 401);
    let signed_in = open(&link).await;
    assert_has!(signed_in.headers()["set-cookie"].to_str().unwrap(), "HttpOnly", "SameSite=Lax");
    assert_lacks!(signed_in.headers()["set-cookie"].to_str().unwrap(), "Secure");
    assert_eq!(open(&link).await.status(), 401);
    let operator = stranger.given(&signed_in);
    for secret in [&link[link.len() - 32..], operator.cookie.split('=').nth(1).unwrap()] {
        assert!(!world.app.holds(secret) && !world.app.log().contains(secret));
    }

    let unused = world.app.json(&["login"]).await["link"].as_str().unwrap().to_owned();
    world.pass(2).await;
    assert_eq!(open(&unused).await.status(), 401);
    assert_has!(operator.page("/admin").await, "Overview");
    assert_eq!(world.app.printed("").await.matches("/admin/login/").count(), 1);

    let other = Visitor::operator(&world.app).await;
    other.submit("/admin/logout", &[]).await;
    assert_eq!(other.request(Method::GET, "/admin").send().await.unwrap().status(), 401);
    world.app.json(&["login", "--sign-out-others"]).await;
    assert_eq!(operator.request(Method::GET, "/admin").send().await.unwrap().status(), 401);
}

#[tokio::test]
async fn over_ssh_the_tunnel_is_given_and_over_https_cookies_are_secure() {
    let mut world =
        World::start(&[("SSH_CONNECTION", "192.0.2.1 50000 198.51.100.7 2222"), ("USER", "olga")]).await;
    let port = world.app.url.rsplit(':').next().unwrap();
    assert_has!(
        world.app.printed("/admin/login/").await,
        format!("ssh -L {port}:127.0.0.1:{port} -p 2222 olga@198.51.100.7")
    );

    world.app.set(&[("APPLIANCE_PUBLIC_URL", "https://bot.example.org")]);
    world.restart().await;
    assert_has!(world.app.log(), "the console is at https://bot.example.org/admin");
    assert_lacks!(world.app.printed("").await, "bot.example.org");
    for (host, is_secure) in [("bot.example.org", true), ("127.0.0.1:8081", false)] {
        let printed = world.app.run(&["login"]).await.out;
        assert_lacks!(printed, "ssh");
        let link = link_in(&printed, "https://bot.example.org/admin/login/");
        let response = Visitor::stranger(&world.app)
            .request(Method::GET, path_of(&link))
            .header("host", host)
            .send()
            .await
            .unwrap();
        assert_eq!(response.headers()["set-cookie"].to_str().unwrap().contains("; Secure"), is_secure);
    }
}

#[tokio::test]
async fn posts_from_other_sites_are_refused_and_pages_load_nothing_foreign() {
    let world = World::start(&[]).await;
    world.join(ANA, "Potter").await;
    let operator = Visitor::operator(&world.app).await;
    for (name, value, status) in [
        ("sec-fetch-site", "cross-site", 403),
        ("sec-fetch-site", "same-site", 403),
        ("origin", "https://example.org", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("origin", &world.app.url, 303),
    ] {
        assert_eq!(world.app.count("SELECT count(*) FROM cards"), 1);
        assert_eq!(
            operator
                .request(Method::POST, "/admin/members/1/ban")
                .header(name, value)
                .send()
                .await
                .unwrap()
                .status(),
            status,
            "{value}"
        );
    }
    let page = operator.request(Method::GET, "/admin").send().await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert_has!(policy, "default-src 'none'", "frame-ancestors 'none'");
    assert_lacks!(policy, "unsafe");
    assert_eq!(page.headers()["cache-control"], "no-store");
}

#[tokio::test]
async fn guessing_links_is_slowed_for_the_guesser_alone() {
    let world = World::start(&[]).await;
    let (stranger, link) = (
        Visitor::stranger(&world.app),
        world.app.json(&["login"]).await["link"].as_str().unwrap().to_owned(),
    );
    let open = async |path: &str, from: &str| {
        stranger
            .request(Method::GET, path)
            .header("x-forwarded-for", from)
            .send()
            .await
            .unwrap()
            .status()
            .as_u16()
    };
    let mut statuses = Vec::new();
    for guess in 0..40 {
        statuses.push(
            open(
                &format!("/{}/{guess}", ["admin/login", "chat/login", "chat/join"][guess % 3]),
                &format!("10.9.9.{guess}, 2001:db8::{guess}"),
            )
            .await,
        );
    }
    assert!(statuses[..20] == [401; 20] && statuses[20..].contains(&429), "{statuses:?}");
    assert_eq!(open(path_of(&link), "192.0.2.2").await, 303);
}
