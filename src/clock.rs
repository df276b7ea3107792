//! Wall-clock time as the store keeps it: milliseconds since the Unix epoch.

use jiff::Timestamp;

pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

pub fn now() -> Millis {
    Timestamp::now().as_millisecond()
}

/// The moment `wait` from now.
pub fn after(wait: std::time::Duration) -> Millis {
    now().saturating_add(wait.as_millis().try_into().unwrap_or(Millis::MAX))
}

/// `2027-01-02`, in UTC.
pub fn date(at: Millis) -> String {
    format(at, "%F")
}

/// `2027-01-02 08:20 UTC`.
pub fn date_time(at: Millis) -> String {
    format(at, "%F %R UTC")
}

/// `2027-01-02T08:20:00.000Z`.
pub fn iso(at: Millis) -> String {
    format(at, "%FT%T%.3fZ")
}

fn format(at: Millis, pattern: &str) -> String {
    Timestamp::from_millisecond(at).unwrap_or(Timestamp::UNIX_EPOCH).strftime(pattern).to_string()
}
