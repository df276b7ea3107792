//! Settings that name a time zone or a time of the week.

use std::fmt;

use jiff::civil::{Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use crate::clock::Millis;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Zone(TimeZone);

impl Zone {
    /// `2027-01-04 10:00 CET`.
    pub fn show(&self, at: Millis) -> String {
        self.format(at, "%F %R %Z")
    }

    /// `Monday 2027-01-04 10:00 CET`.
    pub fn show_with_weekday(&self, at: Millis) -> String {
        self.format(at, "%A %F %R %Z")
    }

    /// `Monday 2027-01-04 (Europe/Lisbon)`.
    pub fn day(&self, at: Millis) -> String {
        format!("{} ({})", self.format(at, "%A %F"), String::from(self.clone()))
    }

    fn format(&self, at: Millis, pattern: &str) -> String {
        let at = Timestamp::from_millisecond(at).unwrap_or_default();
        at.to_zoned_datetime(self.0.clone()).strftime(pattern).to_string()
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        TimeZone::get(&name)
            .map(Self)
            .map_err(|_| format!("expected a name such as Europe/Lisbon; found `{name}`"))
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.0.iana_name().unwrap_or("UTC").into()
    }
}

/// A day and a time, as in `monday 10:00`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Weekly {
    day: Weekday,
    time: Time,
}

impl Weekly {
    /// Its first occurrence after `after`. A time that the clocks skip comes an hour later.
    pub fn next(self, zone: &Zone, after: Millis) -> anyhow::Result<Millis> {
        let today = Timestamp::from_millisecond(after)?.to_zoned_datetime(zone.0.clone()).date();
        let mut day = today.yesterday()?.nth_weekday(1, self.day)?;
        loop {
            let at =
                day.to_datetime(self.time).to_zoned_datetime(zone.0.clone())?.timestamp().as_millisecond();
            if at > after {
                return Ok(at);
            }
            day = day.checked_add(1.week())?;
        }
    }
}

impl TryFrom<String> for Weekly {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let read = || {
            let (day, time) = text.split_once(char::is_whitespace)?;
            let day = day.to_lowercase();
            let is_named =
                |known: &Weekday| day.len() >= 3 && format!("{known:?}s").to_lowercase().starts_with(&day);
            let time = time.trim();
            Some(Self {
                day: Weekday::Monday.cycle_forward().take(7).find(is_named)?,
                time: Time::strptime("%H:%M", time).or_else(|_| Time::strptime("%T", time)).ok()?,
            })
        };
        read().ok_or_else(|| format!("expected a day and a 24-hour time, as in monday 10:00; found `{text}`"))
    }
}

impl fmt::Display for Weekly {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{:?} {}",
            self.day,
            self.time.strftime(if self.time.second() == 0 { "%R" } else { "%T" })
        )
    }
}

impl From<Weekly> for String {
    fn from(weekly: Weekly) -> Self {
        weekly.to_string()
    }
}
