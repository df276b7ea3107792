//! The first page: how the community and the server are doing.

use std::collections::HashMap;

use anyhow::Result;
use axum::response::{IntoResponse, Redirect};
use serde_json::{Value, json};

use super::charts::Chart;
use super::setup;
use crate::clock::{self, DAY};
use crate::community::{directory, organisers};
use crate::config::Settings;
use crate::connector::limits::{self, Spender};
use crate::engine::Engine;
use crate::matching::rounds;
use crate::store::tallies::{self, FUNNEL, JOINED, TURN_BOUNDS};
use crate::store::{self, Db};
use crate::web::State;
use crate::web::error::Answer;
use crate::web::pages::figure;

const DAYS: i64 = 30;

pub async fn page(web: State) -> Answer {
    let settings = web.config.get();
    let (has_model, has_bot) = (Engine::is_configured(&settings), crate::channels::has_bot(&settings));
    if !has_model
        && !has_bot
        && !web.is_demo
        && web.store.read(|db| store::value(db, setup::FINISHED)).await?.is_none()
    {
        return Ok(Redirect::to("/admin/setup/model").into_response());
    }
    let mut values = web.store.read(move |db| figures(db, &settings)).await?;
    (values["parts"], values["has_model"], values["has_bot"]) =
        (json!(web.health.parts()), has_model.into(), has_bot.into());
    web.console("overview", values)
}

fn figures(db: &Db, settings: &Settings) -> Result<Value> {
    let (first, allowed, totals) = (clock::now() / DAY - DAYS + 1, &settings.limits, directory::totals(db)?);
    let days = || first..first + DAYS;
    let counts: HashMap<(i64, String), i64> =
        tallies::since(db, first)?.into_iter().map(|tally| ((tally.day, tally.name), tally.count)).collect();
    let count = |day: i64, name: &str| counts.get(&(day, name.into())).copied().unwrap_or(0);
    let used: HashMap<i64, (i64, i64)> = limits::used_since(db, Spender::Community, first)?
        .into_iter()
        .map(|(day, prompt, completion)| (day, (prompt, completion)))
        .collect();
    let used = |day: i64| used.get(&day).copied().unwrap_or_default();
    let buckets = |day: i64| {
        Vec::from_iter(
            TURN_BOUNDS
                .map(Some)
                .into_iter()
                .chain([None])
                .map(|bound| count(day, &tallies::turn_name(bound))),
        )
    };

    let whole = |number: f64| figure(number as i64);
    let brief = |tokens: f64| if tokens < 1e6 { whole(tokens) } else { format!("{:.1}M", tokens / 1e6) };
    let series = |value: &dyn Fn(i64) -> f64| Vec::from_iter(days().map(|day| (day, value(day))));
    let mut charts = vec![
        Chart::new("New members", series(&|day| count(day, JOINED) as f64), None, whole),
        Chart::new("Turns", series(&|day| buckets(day).iter().sum::<i64>() as f64), None, whole),
        Chart::new(
            "Time to answer, 95th percentile",
            series(&|day| percentile(&buckets(day), 0.95)),
            None,
            |ms| format!("{:.1} s", ms / 1000.0),
        ),
        Chart::new(
            "Tokens",
            series(&|day| (used(day).0 + used(day).1) as f64),
            Some(allowed.tokens_per_day as f64),
            brief,
        ),
    ];
    let has_prices = allowed.cost(1, 1) > 0.0;
    if has_prices {
        let cost = series(&|day| allowed.cost(used(day).0, used(day).1));
        charts.push(Chart::new("Cost", cost, Some(allowed.dollars_per_day.get()), |dollars| {
            format!("${dollars:.2}")
        }));
    }
    Ok(json!({
        "totals": totals,
        "charts": charts,
        "has_prices": has_prices,
        "funnel": FUNNEL.map(|step| days().map(|day| count(day, step)).sum::<i64>()),
        "next_round_at": rounds::next_at(db)?,
        "has_organiser": organisers::any_notifiable(db)?,
        "has_reports": db.exists("SELECT 1 FROM reports WHERE outcome IS NULL", [])?,
        "has_failures": !crate::jobs::failed(db, 1)?.is_empty(),
    }))
}

/// In milliseconds, taking the turns in a bucket to be spread evenly over it.
fn percentile(buckets: &[i64], share: f64) -> f64 {
    let (mut left, mut from) = (buckets.iter().sum::<i64>() as f64 * share, 0.0);
    for (count, bound) in buckets.iter().map(|count| *count as f64).zip(TURN_BOUNDS.map(|bound| bound as f64))
    {
        if left <= count {
            return from + (bound - from) * left / count.max(1.0);
        }
        (left, from) = (left - count, bound);
    }
    from
}
