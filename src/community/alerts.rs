//! Telling the organisers that something needs the operator, once each time.

use anyhow::Result;
use serde_json::json;

use super::{members, organisers};
use crate::clock::{self, DAY, HOUR, Millis};
use crate::store::{self, Tx};

/// A part that comes and goes is one piece of news, not many.
const QUIET_FOR: Millis = 6 * HOUR;

/// Once a day for each setting.
pub fn limit_reached(tx: &Tx<'_>, setting: &str) -> Result<()> {
    let (name, today) = (format!("alert.{setting}"), (clock::now() / DAY).to_string());
    if store::value(tx, &name)?.as_ref() == Some(&today) {
        return Ok(());
    }
    store::set_value(tx, &name, &today)?;
    tell(tx, "alert_limit", json!({ "setting": setting }))
}

/// Once for each outage, however many restarts it lasts.
pub fn part_changed(tx: &Tx<'_>, part: &str, is_down: bool) -> Result<()> {
    let name = format!("alert.{part}");
    let (is_told, told_at): (bool, Millis) =
        store::value(tx, &name)?.and_then(|known| serde_json::from_str(&known).ok()).unwrap_or_default();
    if is_down && !is_told && clock::now() - told_at > QUIET_FOR {
        store::set_value(tx, &name, &json!((true, clock::now())).to_string())?;
        tell(tx, "alert_down", json!({ "part": part, "since": clock::date_time(clock::now()) }))?;
    } else if !is_down && is_told {
        store::set_value(tx, &name, &json!((false, told_at)).to_string())?;
    }
    Ok(())
}

fn tell(tx: &Tx<'_>, wording: &str, values: serde_json::Value) -> Result<()> {
    organisers::all(tx)?.into_iter().try_for_each(|organiser| members::tell(tx, organiser, wording, &values))
}
