//! What an import read and added.

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub members: Count,
    pub cards: Count,
    pub shortened_cards: u64,
    pub insights: Count,
    pub activity: Count,
    pub messages: Count,
    /// Of the messages added.
    pub pending_messages: u64,
    /// `None` if transcripts were not read.
    pub exchanges: Option<Count>,
    pub members_without_transcript: u64,
}

/// What was read but not added was here already, or was empty.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Count {
    pub read: u64,
    pub added: u64,
}
