//! `GET /metrics`, in Prometheus's text format. It reads counts that are kept anyway, and names no member.

use std::collections::HashMap;
use std::fmt::Display;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use subtle::ConstantTimeEq;

use super::status;
use crate::clock::{self, Millis};
use crate::community::directory;
use crate::config::{Config, Limits};
use crate::connector::limits;
use crate::health::{self, Health};
use crate::store::{Db, Store, backups, tallies};
use crate::text;

/// Linux reports CPU time in these, whatever the kernel's own rate.
const TICKS_A_SECOND: f64 = 100.0;

pub fn routes(store: Store, config: Config, health: Health) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state((store, config, health))
}

async fn scrape(
    State((store, config, health)): State<(Store, Config, Health)>,
    headers: HeaderMap,
) -> Response {
    let settings = config.get();
    let given = text::hash(crate::http::bearer(&headers));
    // Hashes have one length, so the time does not tell the token's.
    let is_allowed =
        settings.metrics.token.as_ref().is_some_and(|token| text::hash(token.expose()).ct_eq(&given).into());
    if !is_allowed {
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        return (StatusCode::UNAUTHORIZED, challenge, "send metrics.token as a bearer token\n")
            .into_response();
    }

    let (report, data_dir) = (status::report(&store, &health).await, store.folder().path().to_owned());
    let gather = move |db: &Db| {
        let mut page = Page::default();
        community(&mut page, db)?;
        spending(&mut page, db, &settings.limits)?;
        queue(&mut page, db)?;
        page.gauge("appliance_database_bytes", "The size of the database.").sample("", db.bytes()?);
        page.gauge("appliance_last_backup_timestamp_seconds", "When the last backup was taken, or 0.")
            .sample("", seconds(backups::last_at(db, &data_dir)?.unwrap_or(0)));
        page.gauge("appliance_part_up", "0 if a part failed its last use. One that is off is left out.");
        for (part, state) in report.parts.iter().filter(|(_, state)| **state != health::State::Off) {
            page.sample(&label("part", part), u8::from(*state != health::State::Down));
        }
        process(&mut page);
        Ok(page.text)
    };
    match store.read(gather).await {
        Ok(text) => {
            ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
        }
        Err(error) => {
            tracing::error!("cannot gather metrics: {error:#}");
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        }
    }
}

fn community(page: &mut Page, db: &Db) -> Result<()> {
    let totals = directory::totals(db)?.context("the database has lost its totals")?;
    page.gauge("appliance_members", "Members.").sample("", totals.members);
    page.gauge("appliance_cards", "Published cards.").sample("", totals.published_cards);
    page.counter("appliance_posts_total", "Messages between members and agents.")
        .sample("", totals.messages_carried);

    let mut sums: HashMap<String, (i64, i64)> = HashMap::new();
    for tally in tallies::since(db, 0)? {
        let sum = sums.entry(tally.name).or_default();
        *sum = (sum.0 + tally.count, sum.1 + tally.total);
    }
    let sum = |name: &str| sums.get(name).copied().unwrap_or_default();
    page.counter("appliance_introductions_total", "Introductions that have reached each step.");
    for step in tallies::FUNNEL {
        page.sample(&label("step", step.trim_start_matches("intro_")), sum(step).0);
    }

    page.family("appliance_turn_seconds", "histogram", "From a member's message to its answer.");
    let (mut turns, mut time) = (0, 0);
    for bound in tallies::TURN_BOUNDS.map(Some).into_iter().chain([None]) {
        let (count, total) = sum(&tallies::turn_name(bound));
        (turns, time) = (turns + count, time + total);
        let bound = bound.map_or("+Inf".into(), |bound| seconds(bound).to_string());
        page.sample(&format!("_bucket{}", label("le", &bound)), turns);
    }
    page.sample("_sum", seconds(time)).sample("_count", turns);
    page.counter("appliance_turns_total", "Turns answered.").sample("", turns);
    Ok(())
}

fn spending(page: &mut Page, db: &Db, prices: &Limits) -> Result<()> {
    let (prompt, completion) = limits::used_today(db, limits::Spender::Community)?;
    page.gauge("appliance_tokens_today", "Tokens spent since midnight UTC.")
        .sample(&label("kind", "prompt"), prompt)
        .sample(&label("kind", "completion"), completion);
    page.gauge("appliance_cost_today_dollars", "What those cost, at the prices in the settings.")
        .sample("", prices.cost(prompt, completion));
    Ok(())
}

/// Both counts read only an index.
fn queue(page: &mut Page, db: &Db) -> Result<()> {
    let kinds: Vec<(String, i64, i64, i64)> = db.all(
        "SELECT kind, sum(state != 'failed'), sum(state = 'failed'),
                (SELECT count(*) FROM jobs WHERE kind = line.kind AND state = 'ready' AND run_at <= ?)
         FROM jobs AS line GROUP BY kind",
        [clock::now()],
        |row| row.try_into(),
    )?;
    page.gauge("appliance_jobs_queued", "Jobs that have yet to finish, those for later included.");
    kinds.iter().for_each(|(kind, queued, ..)| _ = page.sample(&label("kind", kind), queued));
    page.gauge("appliance_jobs_due", "Jobs that are running, or wait only for a free slot.");
    kinds.iter().for_each(|(kind, .., due)| _ = page.sample(&label("kind", kind), due));
    page.gauge("appliance_jobs_failed", "Jobs that failed for good.");
    kinds.iter().for_each(|(kind, _, failed, _)| _ = page.sample(&label("kind", kind), failed));
    Ok(())
}

/// Left out where there is no `/proc`.
fn process(page: &mut Page) {
    let read = |name: &str| std::fs::read_to_string(format!("/proc/self/{name}")).unwrap_or_default();
    let resident = read("status")
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.trim_end_matches("kB").trim().parse::<u64>().ok());
    if let Some(kilobytes) = resident {
        page.gauge("process_resident_memory_bytes", "Resident memory.").sample("", kilobytes * 1024);
    }
    // User and system time are the 12th and 13th fields after the program's name, which may hold spaces.
    if let Some((_, fields)) = read("stat").rsplit_once(") ") {
        let ticks: f64 =
            fields.split(' ').skip(11).take(2).filter_map(|field| field.parse::<f64>().ok()).sum();
        page.counter("process_cpu_seconds_total", "User and system CPU time.")
            .sample("", ticks / TICKS_A_SECOND);
    }
}

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn gauge(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.family(name, "gauge", help)
    }

    fn counter(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.family(name, "counter", help)
    }

    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.family = name;
        self.text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        self
    }

    /// Adds to the latest family. `suffix` follows its name.
    fn sample(&mut self, suffix: &str, value: impl Display) -> &mut Self {
        self.text += &format!("{}{suffix} {value}\n", self.family);
        self
    }
}

fn label(name: &str, value: &str) -> String {
    format!("{{{name}=\"{}\"}}", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn seconds(time: Millis) -> f64 {
    time as f64 / 1000.0
}
