//! A channel's rate limits: one budget for each chat, shared by messages and previews, and one for all.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;

use super::channel::{Rate, SendError};
use super::chat::Chat;
use crate::jobs::Priority;

/// Chats that have gone quiet are forgotten after this many calls.
const SWEEP_EVERY: u32 = 1024;

pub struct Pacer {
    budgets: Option<Budgets>,
    /// Chats that the platform has told us to leave alone, and until when.
    holds: Mutex<HashMap<String, Instant>>,
}

struct Budgets {
    private: DefaultKeyedRateLimiter<String>,
    groups: DefaultKeyedRateLimiter<String>,
    overall: DefaultDirectRateLimiter,
    /// Those that wait for the overall budget do so in this queue, which is first come, first served.
    queue: tokio::sync::Mutex<()>,
    /// Only one that is not a reply is in that queue at a time, so a reply waits for one at most.
    background: tokio::sync::Mutex<()>,
    /// A third of the overall budget at most, so that previews never crowd out replies.
    previews: DefaultDirectRateLimiter,
    calls: AtomicU32,
}

impl Pacer {
    /// Without a `rate`, only holds apply.
    pub(super) fn new(rate: Option<Rate>) -> Self {
        let quota = |(per_minute, burst): (u32, u32)| {
            let [per_minute, burst] =
                [per_minute, burst].map(|count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN));
            Quota::per_minute(per_minute).allow_burst(burst)
        };
        let budgets = rate.map(|Rate { private_chat, group, overall }| Budgets {
            private: RateLimiter::keyed(quota(private_chat)),
            groups: RateLimiter::keyed(quota(group)),
            overall: RateLimiter::direct(quota(overall)),
            queue: Default::default(),
            background: Default::default(),
            previews: RateLimiter::direct(quota((overall.0 / 3, overall.1))),
            calls: AtomicU32::new(0),
        });
        Self { budgets, holds: Mutex::default() }
    }

    /// Makes `call` in the chat's turn. A wait that could be long, or that would keep others from a place
    /// in the queue, is returned rather than slept.
    pub(super) async fn send<T>(
        &self,
        chat: &Chat,
        priority: Priority,
        call: impl Future<Output = Result<T, SendError>>,
    ) -> Result<T, SendError> {
        self.check_hold(chat)?;
        if let Some(budgets) = &self.budgets {
            let own = budgets.of(chat);
            let _background = if priority == Priority::High {
                own.until_key_ready(&chat.address).await;
                None
            } else {
                own.check_key(&chat.address)
                    .map_err(|early| SendError::Wait(early.wait_time_from(own.clock().now())))?;
                Some(budgets.background.lock().await)
            };
            let _turn = budgets.queue.lock().await;
            budgets.overall.until_ready().await;
        }
        self.check_hold(chat)?;
        self.noting_holds(chat, call.await)
    }

    /// Makes `call`, which shows typing or a draft, only if the chat has room for it now.
    pub async fn preview(
        &self,
        chat: &Chat,
        call: impl Future<Output = Result<(), SendError>>,
    ) -> Result<(), SendError> {
        self.check_hold(chat)?;
        let has_room = |budgets: &Budgets| {
            budgets.previews.check().is_ok()
                && budgets.of(chat).check_key(&chat.address).is_ok()
                && budgets.overall.check().is_ok()
        };
        if !self.budgets.as_ref().is_none_or(has_room) {
            return Err(SendError::Wait(Duration::ZERO));
        }
        self.noting_holds(chat, call.await)
    }

    fn noting_holds<T>(&self, chat: &Chat, result: Result<T, SendError>) -> Result<T, SendError> {
        if let Err(SendError::Wait(wait)) = &result {
            let (now, mut holds) = (Instant::now(), self.holds.lock());
            holds.retain(|_, until| *until > now);
            let until = holds.entry(chat.address.clone()).or_insert(now);
            *until = (now + *wait).max(*until);
        }
        result
    }

    fn check_hold(&self, chat: &Chat) -> Result<(), SendError> {
        let until = self.holds.lock().get(&chat.address).copied();
        until
            .and_then(|until| until.checked_duration_since(Instant::now()))
            .map_or(Ok(()), |wait| Err(SendError::Wait(wait)))
    }
}

impl Budgets {
    fn of(&self, chat: &Chat) -> &DefaultKeyedRateLimiter<String> {
        if self.calls.fetch_add(1, Ordering::Relaxed).is_multiple_of(SWEEP_EVERY) {
            self.private.retain_recent();
            self.groups.retain_recent();
        }
        if chat.is_group { &self.groups } else { &self.private }
    }
}
