//! Getting messages to people, on whichever channel they are.
//!
//! A [`Message`] is a record, which is rendered only as it is shown. [`Route::send`] adds it to its member's
//! [`transcript`] and queues a job, which hands it to a [`Channel`]. What no channel can take waits in the transcript.

pub mod accounts;
mod acknowledger;
pub mod buttons;
mod channel;
mod chat;
pub mod format;
mod message;
pub mod outbox;
mod pace;
mod parts;
pub mod platforms;
mod registry;
pub mod reply_targets;
mod sender;
pub mod transcript;

pub use acknowledger::{Acknowledgement, Acknowledger};
pub use channel::{Audio, Capabilities, Channel, File, Outgoing, Rate, SendError};
pub use chat::{ChannelId, Chat, Platform};
pub use message::{Action, Button, Choice, Export, Message, Text};
pub use outbox::{Redelivery, Route};
pub use parts::PARTS;
pub use registry::{Channels, Connection};
pub use sender::{Exporter, Sender};
