//! The open pages, as a channel.

use std::num::NonZeroU32;

use async_trait::async_trait;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use serde_json::Value;
use tokio::sync::broadcast;

use crate::delivery::{Capabilities, Channel, ChannelId, Chat, Outgoing, Platform, SendError};
use crate::ids::MemberId;

pub const PLATFORM: Platform = Platform::new("web");
const POSTS_A_MINUTE: NonZeroU32 = NonZeroU32::new(90).unwrap();
/// A page that falls further behind than this misses a notice, which is soon out of date anyway.
const NOTICES_KEPT: usize = 64;

pub struct Browsers {
    /// The short answers to taps, each with the address that it is for. They are not stored.
    pub(super) notices: broadcast::Sender<(String, String)>,
    /// Other platforms hold their users to a pace. Here nothing else would.
    pub(super) posts: DefaultKeyedRateLimiter<MemberId>,
}

impl Default for Browsers {
    fn default() -> Self {
        Self {
            notices: broadcast::Sender::new(NOTICES_KEPT),
            posts: RateLimiter::keyed(Quota::per_minute(POSTS_A_MINUTE)),
        }
    }
}

pub(super) fn channel_id() -> ChannelId {
    ChannelId(PLATFORM.name().into())
}

#[async_trait]
impl Channel for Browsers {
    fn id(&self) -> ChannelId {
        channel_id()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { buttons: true, files: true, ..Capabilities::default() }
    }

    async fn send(&self, _: &Chat, _: Outgoing<'_>) -> Result<Option<String>, SendError> {
        Err(SendError::Refused("the web chat notifies no one".into()))
    }

    async fn answer_tap(&self, chat: &Chat, _: &Value, notice: Option<&str>) -> Result<(), SendError> {
        // It fails only if no page is open.
        let _ = notice.map(|notice| self.notices.send((chat.address.clone(), notice.into())));
        Ok(())
    }
}
