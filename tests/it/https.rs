//! HTTPS from files and by ACME, and what slow clients cannot do to a listener.

use std::net::SocketAddr;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::tls::TlsInfo;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::process::{Child, Command};

use crate::support::*;

/// The one name that pebble can resolve with no name server.
const DOMAIN: &str = "localhost";
const FILES: [(&str, &str); 3] = [
    ("APPLIANCE_DOMAIN", DOMAIN),
    ("APPLIANCE_TLS__CERTIFICATE", "site.crt"),
    ("APPLIANCE_TLS__KEY", "site.key"),
];

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// Writes `stem`.crt and `stem`.key, and returns the certificate.
    fn issue(&self, app: &App, stem: &str, host: &str, last_year: i32) -> Vec<u8> {
        let (mut params, key) =
            (CertificateParams::new([host.into()]).unwrap(), KeyPair::generate().unwrap());
        params.not_after = rcgen::date_time_ymd(last_year, 12, 31);
        let certificate = params.signed_by(&key, &self.0).unwrap();
        app.write(&format!("{stem}.crt"), certificate.pem());
        app.write(&format!("{stem}.key"), key.serialize_pem());
        certificate.der().to_vec()
    }
}

fn address(app: &App) -> SocketAddr {
    app.url.trim_start_matches("http://").parse().unwrap()
}

fn trusting(root: &str) -> reqwest::ClientBuilder {
    let root = reqwest::Certificate::from_pem(root.as_bytes()).unwrap();
    reqwest::Client::builder().tls_certs_only([root]).no_proxy().resolve(DOMAIN, ([127, 0, 0, 1], 0).into())
}

/// Posts an update on a new connection, awaits the reply, and returns the certificate that was shown.
async fn webhook(world: &World, root: &str) -> Vec<u8> {
    let url = format!("https://{DOMAIN}:{}/webhook/telegram", address(&world.app).port());
    let request = trusting(root).tls_info(true).build().unwrap().post(url);
    let update = world.telegram.message(ANA, json!({ "text": "hi" }));
    let response =
        request.header("x-telegram-bot-api-secret-token", SECRET).json(&update).send().await.unwrap();
    assert_eq!(response.status(), 200);
    world.telegram.take(ANA, "Heard: hi").await;
    response.extensions().get::<TlsInfo>().unwrap().peer_certificate().unwrap().into()
}

async fn logged_times(app: &App, part: &str, times: usize) {
    until(&format!("{part:?} {times} times"), || (app.log().matches(part).count() >= times).then_some(()))
        .await;
}

#[tokio::test]
async fn a_domain_sets_the_defaults_and_bad_settings_are_named() {
    let mut app = App::new();
    app.set(&[("LISTEN_ADDR", "")]);
    let settings = app.json(&["config", "--domain", "Bot.Example.org"]).await;
    let value =
        |key| &settings.as_array().unwrap().iter().find(|setting| setting["key"] == key).unwrap()["value"];
    assert_eq!(
        ["listen", "public_url", "telegram.mode"].map(value),
        ["0.0.0.0:443", "https://bot.example.org", "webhook"]
    );
    for (flags, advice) in [
        ("--domain https://bot.example.org", "no https://"),
        ("--domain *.example.org", "expected a name"),
        ("--domain 192.0.2.1", "expected a name"),
        ("--domain a.example.org --public-url https://b.example.org", "unset domain"),
        ("--set tls.key=k", "needs tls.certificate"),
        ("--set tls.key=k --set tls.certificate=c", "set domain"),
        ("--set acme.email=nobody", "one address"),
    ] {
        assert_has!(app.error(&Vec::from_iter(["config"].into_iter().chain(flags.split(' ')))).await, advice);
    }
    app.write("etc/appliance.toml", "acme.ca_file = 'root.pem'");
    assert_has!(app.run(&["config", "--config", "etc/appliance.toml"]).await.out, "etc/root.pem");
}

#[tokio::test]
async fn certificate_files_are_served_and_read_again_on_sighup() {
    let (mut world, authority) = (World::prepare(&FILES).await, Authority::new());
    let (first, root) = (authority.issue(&world.app, "site", DOMAIN, 2200), authority.0.pem());
    world.restart().await;
    assert_eq!(
        world.telegram.called("setWebhook", 1).await.params["url"],
        "https://localhost/webhook/telegram"
    );
    assert_eq!(webhook(&world, &root).await, first);

    // Plain HTTP on that port gets the health, and otherwise only directions.
    assert_eq!(world.app.json(&["health"]).await["parts"]["certificate"], "ok");
    let plain = trusting(&root).redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let response = plain.get(format!("{}/chat?a=b", world.app.url)).send().await.unwrap();
    assert_eq!(response.headers()["location"], "https://localhost/chat?a=b");

    world.app.write("site.key", KeyPair::generate().unwrap().serialize_pem());
    world.app.signal(Signal::HUP);
    world.app.logged("kept the running certificate").await;
    assert_eq!(webhook(&world, &root).await, first);

    authority.issue(&world.app, "site", "other.example.org", 2001);
    world.app.signal(Signal::HUP);
    world.app.logged("does not name localhost").await;
    world.until_part_is("certificate", "down").await;

    let second = authority.issue(&world.app, "site", DOMAIN, 2200);
    world.app.signal(Signal::HUP);
    world.until_part_is("certificate", "ok").await;
    assert_eq!(webhook(&world, &root).await, second);

    let _silent = TcpStream::connect(address(&world.app)).await.unwrap();
    world.app.signal(Signal::TERM);
    assert!(world.app.exit().await.success());
    assert_lacks!(world.app.log(), "unfinished work");
}

#[tokio::test]
async fn unusable_certificate_files_stop_start_up() {
    let (mut app, authority) = (App::new(), Authority::new());
    app.set(&FILES);
    authority.issue(&app, "site", DOMAIN, 2200);
    authority.issue(&app, "other", DOMAIN, 2200);
    for (setting, advice) in [
        ("tls.key=missing.key", "cannot read tls.key, missing.key"),
        ("tls.key=other.key", "does not match the certificate"),
        ("tls.key=site.crt", "the key is not PEM"),
        ("tls.certificate=site.key", "the certificate is not PEM"),
    ] {
        assert_has!(app.error(&["serve", "--set", setting]).await, advice);
    }
}

#[tokio::test]
async fn failures_are_limited_across_restarts_and_hold_the_webhook_back() {
    let (_closed, url) = closed_port();
    let mut world = World::start(&[("APPLIANCE_DOMAIN", DOMAIN), ("APPLIANCE_ACME__URL", &url)]).await;
    for failures in 1..=5 {
        logged_times(&world.app, "check acme.url", failures).await;
        world.app.signal(Signal::HUP);
    }
    world.app.logged("after 5 failures in an hour").await;
    world.restart().await;
    world.until_part_is("certificate", "down").await;
    world.telegram.called("setMyCommands", 3).await;
    assert_eq!(world.app.log().matches("for a certificate for").count(), 5);
    assert!(world.telegram.calls("setWebhook").is_empty());
    let doctor = world.app.run(&["doctor"]).await;
    assert_has!(doctor.out, "no valid certificate", "waits for a certificate");
}

/// Let's Encrypt's test authority, on loopback.
struct Pebble {
    _process: Child,
    root: String,
}

impl Pebble {
    /// Points `app` at it. It checks the domain at `port`, and its certificates last `seconds`.
    async fn start(app: &mut App, port: u16, seconds: u32) -> Self {
        let (authority, [api, management]) =
            (Authority::new(), [free_port(), free_port()].map(|port| format!("127.0.0.1:{port}")));
        authority.issue(app, "pebble", "127.0.0.1", 2200);
        app.write("pebble-root.crt", authority.0.pem());
        let settings = json!({ "pebble": {
            "listenAddress": api, "managementListenAddress": management, "certificate": "pebble.crt",
            "privateKey": "pebble.key", "tlsPort": port, "certificateValidityPeriod": seconds,
        }});
        app.write("pebble.json", settings.to_string());
        app.set(&[
            ("APPLIANCE_DOMAIN", DOMAIN),
            ("APPLIANCE_ACME__URL", &format!("https://{api}/dir")),
            ("APPLIANCE_ACME__CA_FILE", "pebble-root.crt"),
            ("APPLIANCE_ACME__EMAIL", "operator@example.org"),
        ]);
        let process = Command::new("pebble")
            .args(["-config", "pebble.json"])
            .envs([("PEBBLE_VA_NOSLEEP", "1"), ("PEBBLE_WFE_NONCEREJECT", "0"), ("PEBBLE_AUTHZREUSE", "0")])
            .current_dir(app.folder.path())
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .expect("Debian's package pebble");
        for listener in [&api, &management] {
            until("pebble to listen", || std::net::TcpStream::connect(listener).ok()).await;
        }
        let root = trusting(&authority.0.pem()).build().unwrap().get(format!("https://{management}/roots/0"));
        Self { _process: process, root: root.send().await.unwrap().text().await.unwrap() }
    }
}

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

async fn with_pebble(seconds: u32) -> (World, Pebble) {
    let port = free_port();
    let mut world = World::prepare(&[("LISTEN_ADDR", &format!("127.0.0.1:{port}"))]).await;
    let pebble = Pebble::start(&mut world.app, port, seconds).await;
    world.restart().await;
    world.telegram.called("setWebhook", 1).await;
    (world, pebble)
}

#[tokio::test]
#[ignore = "needs pebble"]
async fn acme_gives_a_certificate_that_outlasts_a_restart() {
    let (mut world, pebble) = with_pebble(90 * 24 * 3600).await;
    let first = webhook(&world, &pebble.root).await;
    world.settle().await;
    world.restart().await;
    world.telegram.called("setWebhook", 2).await;
    assert_eq!(webhook(&world, &pebble.root).await, first);
    assert_eq!(world.app.log().matches("for a certificate for").count(), 1);
    assert_lacks!(world.app.log(), "PRIVATE KEY");
}

#[tokio::test]
#[ignore = "needs pebble"]
async fn acme_renews_and_tells_when_it_cannot() {
    let (world, pebble) = with_pebble(18).await;
    let first = webhook(&world, &pebble.root).await;
    logged_times(&world.app, "serving HTTPS", 2).await;
    assert_ne!(webhook(&world, &pebble.root).await, first);
    drop(pebble);
    world.until_part_is("certificate_renewal", "down").await;
    world.until_part_is("certificate", "down").await;
}

#[tokio::test]
#[ignore = "needs pebble"]
async fn acme_says_what_to_check_when_the_authority_cannot_reach_it() {
    let (mut world, (closed, _)) = (World::prepare(&[]).await, closed_port());
    let _pebble = Pebble::start(&mut world.app, closed.local_addr().unwrap().port(), 3600).await;
    world.restart().await;
    world.app.logged("check that the A record of localhost").await;
    assert_has!(world.app.log(), "Failed to connect");
    world.until_part_is("certificate", "down").await;
}

async fn connect(from: [u8; 4], to: SocketAddr, sent: &[u8]) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((from, 0).into()).unwrap();
    let mut stream = socket.connect(to).await.unwrap();
    stream.write_all(sent).await.unwrap();
    stream
}

/// What the server sent before it closed the connection.
async fn until_closed(mut stream: TcpStream) -> String {
    let mut received = Vec::new();
    let _ = tokio::time::timeout(Duration::from_secs(60), stream.read_to_end(&mut received))
        .await
        .expect("a close");
    String::from_utf8_lossy(&received).into()
}

const HALF_A_BODY: &[u8] = b"POST /chat/join/x HTTP/1.1\r\nhost: a\r\ncontent-type: application/x-www-form-urlencoded\r\ncontent-length: 99\r\n\r\na=";

#[tokio::test]
async fn slow_and_idle_clients_displace_neither_a_webhook_nor_a_stream() {
    let most_files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files }).unwrap();
    let world = World::start(&[]).await;
    let server = address(&world.app);
    let (ada, bob) = (world.app.agent("ada").await, world.app.agent("bob").await);
    let mut events = bob.listen().await;
    events.next().await;
    let answered = b"GET /health HTTP/1.1\r\nhost: a\r\n\r\n";
    let mut bystander = connect([127, 0, 0, 2], server, answered).await;
    // Being idle it has two minutes, so only eviction closes it within this test.
    let mut oldest = connect([127, 0, 0, 1], server, answered).await;
    oldest.read_exact(&mut [0; 12]).await.unwrap();
    let half_an_update = format!(
        "POST /webhook/telegram HTTP/1.1\r\nhost: a\r\nx-telegram-bot-api-secret-token: {SECRET}\r\ncontent-length: 99\r\n\r\n{{"
    );
    let mut crowd = Vec::new();
    for sent in [&b""[..], b"POST /webhook/telegram HTTP/1.1\r\nhost:", half_an_update.as_bytes(), answered]
        .into_iter()
        .cycle()
        .take(2400)
    {
        crowd.push(connect([127, 0, 0, 1], server, sent).await);
        // This keeps the kernel's queue short, so that none of the crowd times out before the last arrives.
        if crowd.len() % 100 == 0 {
            world.health().await;
        }
    }
    until_closed(oldest).await;
    assert_eq!(world.ask(ANA, "hi").await.text, "Heard: hi");
    bystander.write_all(b"GET /health HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n").await.unwrap();
    assert_eq!(until_closed(bystander).await.matches("200 OK").count(), 2);
    ada.say("agent:bob", "hi").await;
    while events.next().await["params"]["data"]["pendingCount"] != 1 {}
}

#[tokio::test]
async fn handshakes_headers_and_bodies_are_bounded_but_streams_are_not() {
    let (mut secure, world) = (App::new(), World::start(&[]).await);
    let (plain, ada, bob) = (&world.app, world.app.agent("ada").await, world.app.agent("bob").await);
    let mut events = bob.listen().await;
    secure.set(&FILES);
    Authority::new().issue(&secure, "site", DOMAIN, 2200);
    secure.start().await;
    let mcp = plain.mcp_url.trim_start_matches("http://").trim_end_matches("/mcp").parse().unwrap();
    let huge = format!("GET /health HTTP/1.1\r\nhost: a\r\ncookie: {}", "a".repeat(32 << 10));
    assert_has!(until_closed(connect([127, 0, 0, 1], mcp, &huge.as_bytes()[..32 << 10]).await).await, "431");
    let closes_after = async |seconds: u64, server: SocketAddr, sent: &[u8]| {
        let start = Instant::now();
        assert_eq!(until_closed(connect([127, 0, 0, 1], server, sent).await).await, "");
        assert!(start.elapsed().as_secs() >= seconds - 1);
    };
    tokio::join!(
        closes_after(10, address(&secure), b"\x16\x03\x01"),
        closes_after(10, mcp, b"GET /mcp HTTP/1.1\r\n"),
        closes_after(30, address(plain), HALF_A_BODY),
    );
    ada.say("agent:bob", "hi").await;
    while events.next().await["params"]["data"]["pendingCount"] != 1 {}
}
