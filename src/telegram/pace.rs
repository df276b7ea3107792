//! Telegram's rate limits: one budget for each chat, shared by messages and previews, and one for all.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;

/// Chats that have gone quiet are forgotten after this many calls.
const SWEEP_EVERY: u32 = 1024;

pub struct Pacer {
    budgets: Option<Budgets>,
    /// Chats that Telegram has told us to leave alone, and until when.
    holds: Mutex<HashMap<String, Instant>>,
}

struct Budgets {
    private: DefaultKeyedRateLimiter<String>,
    groups: DefaultKeyedRateLimiter<String>,
    overall: DefaultDirectRateLimiter,
    /// A third of the overall budget at most, so that previews never crowd out replies.
    previews: DefaultDirectRateLimiter,
    calls: AtomicU32,
}

impl Pacer {
    /// Without `keep_to_limits`, only holds apply.
    pub fn new(keep_to_limits: bool) -> Self {
        let quota = |per_minute: u32, burst: u32| {
            let [per_minute, burst] =
                [per_minute, burst].map(|count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN));
            Quota::per_minute(per_minute).allow_burst(burst)
        };
        let budgets = keep_to_limits.then(|| Budgets {
            private: RateLimiter::keyed(quota(60, 3)),
            groups: RateLimiter::keyed(quota(18, 2)),
            overall: RateLimiter::direct(quota(25 * 60, 5)),
            previews: RateLimiter::direct(quota(8 * 60, 5)),
            calls: AtomicU32::new(0),
        });
        Self { budgets, holds: Mutex::default() }
    }

    /// Waits for the chat's turn. A hold can last hours, so it is returned rather than slept.
    pub async fn wait_to_send(&self, chat: &str) -> Result<(), Duration> {
        self.check_hold(chat)?;
        let Some(budgets) = &self.budgets else { return Ok(()) };
        budgets.of(chat).until_key_ready(&chat.to_owned()).await;
        budgets.overall.until_ready().await;
        self.check_hold(chat)
    }

    pub fn admit_preview(&self, chat: &str) -> Result<(), Duration> {
        self.check_hold(chat)?;
        let has_room = |budgets: &Budgets| {
            budgets.previews.check().is_ok()
                && budgets.of(chat).check_key(&chat.to_owned()).is_ok()
                && budgets.overall.check().is_ok()
        };
        if self.budgets.as_ref().is_none_or(has_room) { Ok(()) } else { Err(Duration::ZERO) }
    }

    pub fn hold(&self, chat: &str, wait: Duration) {
        let now = Instant::now();
        let mut holds = self.holds.lock();
        holds.retain(|_, until| *until > now);
        let until = holds.entry(chat.into()).or_insert(now);
        *until = (now + wait).max(*until);
    }

    fn check_hold(&self, chat: &str) -> Result<(), Duration> {
        self.holds
            .lock()
            .get(chat)
            .and_then(|until| until.checked_duration_since(Instant::now()))
            .map_or(Ok(()), Err)
    }
}

impl Budgets {
    fn of(&self, chat: &str) -> &DefaultKeyedRateLimiter<String> {
        if self.calls.fetch_add(1, Ordering::Relaxed).is_multiple_of(SWEEP_EVERY) {
            self.private.retain_recent();
            self.groups.retain_recent();
        }
        if chat.starts_with('-') { &self.groups } else { &self.private }
    }
}
