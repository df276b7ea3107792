//! Replying in a chat to a message from a member or an agent answers them, not the Connector.

use serde::{Deserialize, Serialize};

use crate::ids::MemberId;
use crate::ids::{CollectiveId, ConversationId};

/// What a reply to a message answers.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Conversation(ConversationId),
    /// Someone with whom there may be no conversation yet.
    Member(MemberId),
    Field {
        collective: CollectiveId,
        field: usize,
    },
}
