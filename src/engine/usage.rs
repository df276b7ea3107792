//! Counting tokens spent.

use parking_lot::Mutex;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub prompt_tokens: u32,
    pub completion_tokens: u32,
}

impl Usage {
    /// For a provider that reports none, so that spend limits still hold.
    pub(super) fn estimate(prompt_bytes: usize, completion_bytes: usize) -> Self {
        let tokens = |bytes: usize| u32::try_from(bytes / 4).unwrap_or(u32::MAX);
        Self { prompt_tokens: tokens(prompt_bytes), completion_tokens: tokens(completion_bytes) }
    }
}

/// Adds up the tokens that a piece of work spends, whether or not it succeeds.
#[derive(Default)]
pub struct Meter(Mutex<Usage>);

impl Meter {
    pub fn total(&self) -> Usage {
        *self.0.lock()
    }

    pub(super) fn add(&self, usage: Usage) {
        let mut total = self.0.lock();
        total.prompt_tokens = total.prompt_tokens.saturating_add(usage.prompt_tokens);
        total.completion_tokens = total.completion_tokens.saturating_add(usage.completion_tokens);
    }
}
