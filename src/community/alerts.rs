//! Telling the organisers that something needs the operator, once each time.

use anyhow::Result;
use serde_json::json;

use super::{members, organisers};
use crate::clock::{self, DAY, HOUR, Millis};
use crate::store::{self, Tx};
use crate::wording::Key;

/// A part that comes and goes is one piece of news, not many.
const QUIET_FOR: Millis = 6 * HOUR;

/// Once a day for each setting.
pub fn limit_reached(tx: &Tx<'_>, setting: &str) -> Result<()> {
    if is_first_today(tx, setting)? {
        tell(tx, Key::AlertLimit, json!({ "setting": setting }))
    } else {
        Ok(())
    }
}

/// Once for each outage, however many restarts it lasts.
pub fn part_changed(tx: &Tx<'_>, part: &str, is_down: bool) -> Result<()> {
    let name = format!("alert.{part}");
    let (is_told, told_at): (bool, Millis) =
        store::value(tx, &name)?.and_then(|known| serde_json::from_str(&known).ok()).unwrap_or_default();
    if is_down && !is_told && clock::now() - told_at > QUIET_FOR {
        store::set_value(tx, &name, &json!((true, clock::now())).to_string())?;
        tell(tx, Key::AlertDown, json!({ "part": part, "since": clock::date_time(clock::now()) }))?;
    } else if !is_down && is_told {
        store::set_value(tx, &name, &json!((false, told_at)).to_string())?;
    }
    Ok(())
}

/// Once a day, while an erased conversation cannot be deleted at harnessd.
pub fn remote_copy_remains(tx: &Tx<'_>) -> Result<()> {
    if is_first_today(tx, "remote_copy")? { tell(tx, Key::AlertRemoteCopy, json!({})) } else { Ok(()) }
}

fn is_first_today(tx: &Tx<'_>, topic: &str) -> Result<bool> {
    let (name, today) = (format!("alert.{topic}"), (clock::now() / DAY).to_string());
    let is_first = store::value(tx, &name)?.as_ref() != Some(&today);
    store::set_value(tx, &name, &today).map(|()| is_first)
}

fn tell(tx: &Tx<'_>, wording: Key, values: serde_json::Value) -> Result<()> {
    organisers::all(tx)?
        .into_iter()
        .try_for_each(|organiser| members::send_text(tx, organiser, wording, &values))
}
