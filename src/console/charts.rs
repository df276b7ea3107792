//! A bar for each day, scaled for the template that draws it.

use serde::Serialize;

use crate::clock::{self, DAY};

#[derive(Serialize)]
pub struct Chart {
    title: &'static str,
    today: String,
    most: String,
    is_empty: bool,
    bars: Vec<Bar>,
    limit: Option<Limit>,
}

#[derive(Serialize)]
struct Bar {
    date: String,
    shown: String,
    /// Out of 100.
    height: f64,
}

#[derive(Serialize)]
struct Limit {
    shown: String,
    /// Today's share of it, in per cent.
    used: i64,
    /// `None` if it is too far above the bars to draw.
    height: Option<f64>,
}

impl Chart {
    /// `values` are by day, ending today. A `limit` of 0 is none.
    pub fn new(
        title: &'static str,
        values: Vec<(i64, f64)>,
        limit: Option<f64>,
        show: impl Fn(f64) -> String,
    ) -> Self {
        let (most, today) = (
            values.iter().map(|(_, value)| *value).fold(0.0, f64::max),
            values.last().map_or(0.0, |(_, value)| *value),
        );
        let limit = limit.filter(|limit| *limit > 0.0);
        let drawn = limit.filter(|limit| *limit <= 4.0 * most);
        let height = |value: f64| {
            (value / most.max(drawn.unwrap_or(0.0)).max(f64::MIN_POSITIVE) * 980.0).round() / 10.0
        };
        Self {
            title,
            today: show(today),
            most: show(most),
            is_empty: most == 0.0,
            bars: values
                .into_iter()
                .map(|(day, value)| Bar {
                    date: clock::date(day * DAY),
                    shown: show(value),
                    height: height(value),
                })
                .collect(),
            limit: limit.map(|limit| Limit {
                shown: show(limit),
                used: (today / limit * 100.0) as i64,
                height: drawn.map(height),
            }),
        }
    }
}
