//! Putting a message on its way, and taking up again those that had to wait.

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::chat::{Chat, Platform};
use super::message::Message;
use super::transcript::{self, Entry, State};
use super::{accounts, platforms};
use crate::clock::{self, DAY};
use crate::ids::{LineId, MemberId};
use crate::jobs::{self, Handler, Job, Next, Outcome, Policy, Priority};
use crate::store::{Db, Tx};
use crate::wording::{self, Key};

/// The job that sends one message. Each platform has its own kind, and its key is the chat.
pub const SEND: &str = "*.send";
/// The job that goes through all that is waiting, after a change of channel.
pub const REDELIVER: &str = "redeliver";
const MEMBERS_A_STEP: u32 = 200;

/// Whom a message is for, and where.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Route {
    /// `None` for a group or a stranger, who have no transcript.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<MemberId>,
    /// The chat in which they have just written, which makes a message a reply. Without one it goes where they can be reached.
    #[serde(flatten)]
    pub chat: Option<Chat>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    /// The command that is being answered. It is about whomever its answer is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<LineId>,
    /// The receipt of the message in a group that is being answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<String>,
}

/// The payload of a job that sends.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Sending {
    pub to: Route,
    #[serde(flatten)]
    pub what: What,
    #[serde(flatten)]
    pub progress: Progress,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum What {
    Line(LineId),
    /// For someone who has no transcript.
    Message(Box<Message>),
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Progress {
    pub pieces_sent: usize,
    /// Set while the current piece goes as plain text, which may take several messages.
    pub plain_parts_sent: Option<usize>,
    /// Grows with each send of the current part that may or may not have arrived.
    pub doubt: u32,
    /// The last post in the files of an export that have gone.
    pub after_post: Option<i64>,
}

impl Route {
    /// To a group, or to someone who is no member.
    pub fn to_chat(chat: Chat, language: Option<String>) -> Self {
        Self { member: None, chat: Some(chat), language, command: None, answers: None }
    }

    /// To a member who has not just written.
    pub fn to_member(member: MemberId, language: Option<String>) -> Self {
        Self { member: Some(member), chat: None, language, command: None, answers: None }
    }

    /// An entry of the wording in this reader's language. It sends nothing.
    pub fn render(&self, key: Key, values: impl Serialize) -> Result<String> {
        wording::render(self.language.as_deref(), key, values)
    }

    /// Sends an entry of the wording.
    pub fn send_text(&self, tx: &Tx<'_>, key: Key, values: impl Serialize) -> Result<()> {
        self.send(tx, Message::new(key, values))
    }

    pub fn send(&self, tx: &Tx<'_>, mut message: Message) -> Result<()> {
        message.about.0.retain(|other| Some(*other) != self.member);
        // It was made from a read that an erasure has since overtaken.
        if !message.about.erased(tx)?.is_empty() {
            message = Message::new(Key::AboutSomeoneGone, ());
        }
        let Some(member) = self.member else { return self.send_unrecorded(tx, message) };
        let (priority, chat) = match &self.chat {
            Some(chat) => (Priority::High, platforms::notifies(tx, &chat.platform)?.then(|| chat.clone())),
            None if message.handling.mailing.is_some() => {
                (Priority::Low, accounts::notifiable(tx, member, None)?)
            }
            None => (Priority::Normal, accounts::notifiable(tx, member, None)?),
        };
        if priority == Priority::High && !message.handling.is_question {
            message.handling.matters_for = Some(DAY);
        }
        if let Some(command) = self.command.filter(|_| !message.about.is_empty()) {
            transcript::tag(tx, member, command, &message.about)?;
        }
        let entry = Entry {
            message: &message,
            language: self.language.as_deref(),
            state: if chat.is_some() { State::Sending } else { State::Waiting },
            priority,
            platform: self.chat.as_ref().map(|chat| &chat.platform),
        };
        let line = transcript::add(tx, member, &entry)?;
        chat.map_or(Ok(()), |chat| {
            enqueue(
                tx,
                Self { chat: Some(chat), ..Self::to_member(member, None) },
                What::Line(line),
                priority,
            )
        })
    }

    fn send_unrecorded(&self, tx: &Tx<'_>, message: Message) -> Result<()> {
        match &self.chat {
            Some(chat) if platforms::notifies(tx, &chat.platform)? => {
                enqueue(tx, self.clone(), What::Message(message.into()), Priority::High)
            }
            _ => Ok(()),
        }
    }
}

fn enqueue(tx: &Tx<'_>, to: Route, what: What, priority: Priority) -> Result<()> {
    let Some(Chat { platform, address, .. }) = to.chat.clone() else { return Ok(()) };
    jobs::enqueue_at(
        tx,
        &platform.job(SEND),
        &line_key(&address, priority),
        &Sending { to, what, progress: Progress::default() },
        priority,
    )
}

/// Mailings have a line of their own in each chat, so that nothing else ever stands behind one.
fn line_key(address: &str, priority: Priority) -> String {
    if priority == Priority::Low { format!("{address} mailings") } else { address.into() }
}

/// How many replies are on their way to a chat.
pub fn backlog(db: &Db, chat: &Chat) -> Result<u32> {
    jobs::waiting_in(db, &chat.platform.job(SEND), &chat.address)
}

/// Sends what has been waiting for a member and still matters, as far as they can now be notified.
pub fn resume(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    let waiting: Vec<(LineId, Priority, Option<Platform>)> = tx.all(
        "SELECT id, priority, platform FROM transcript INDEXED BY transcript_waiting
         WHERE member_id = ? AND state = 'waiting' AND coalesce(expires_at > ?, 1) ORDER BY id",
        (member, clock::now()),
        |row| row.try_into(),
    )?;
    for (line, priority, platform) in waiting {
        if let Some(chat) = accounts::notifiable(tx, member, platform.as_ref())? {
            transcript::set_state(tx, line, State::Sending)?;
            enqueue(
                tx,
                Route { chat: Some(chat), ..Route::to_member(member, None) },
                What::Line(line),
                priority,
            )?;
        }
    }
    Ok(())
}

/// Takes the messages to groups that are about an erased member, and all that were for them, out of the queue.
pub(super) fn erase(tx: &Tx<'_>, member: MemberId) -> Result<()> {
    for account in accounts::of(tx, member)? {
        for priority in [Priority::High, Priority::Low] {
            jobs::cancel_line(tx, &account.platform.job(SEND), &line_key(&account.address, priority))?;
        }
    }
    for job in jobs::having(tx, SEND, "$.message.about", member)? {
        let what = What::Message(Message::new(Key::AboutSomeoneGone, ()).into());
        jobs::save(tx, job.id, &Sending { what, ..job.payload()? })?;
    }
    Ok(())
}

/// Runs [`resume`] for every member who has something waiting.
pub struct Redelivery;

#[async_trait]
impl Handler for Redelivery {
    fn policy(&self) -> Policy {
        Policy { kind: REDELIVER, concurrency: 1, attempts: 10, drains: false }
    }

    async fn run(&self, job: &Job) -> Result<Outcome> {
        let after: Option<MemberId> = job.payload()?;
        Ok(Next::Done.with(move |tx| {
            let members: Vec<MemberId> = tx.all(
                "SELECT DISTINCT member_id FROM transcript INDEXED BY transcript_waiting
                 WHERE state = 'waiting' AND member_id > coalesce(?, 0) ORDER BY member_id LIMIT ?",
                (after, MEMBERS_A_STEP),
                |row| row.get(0),
            )?;
            members.iter().try_for_each(|member| resume(tx, *member))?;
            members.last().map_or(Ok(()), |last| jobs::enqueue(tx, REDELIVER, "", last))
        }))
    }
}
