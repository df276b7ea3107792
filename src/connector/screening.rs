//! What follows from the screener's verdicts.

use anyhow::Result;
use serde_json::json;

use super::Connector;
use crate::auth;
use crate::clock::{Millis, SECOND};
use crate::community::{MemberId, members};
use crate::config::Settings;
use crate::delivery::{Message, Route};
use crate::safety::events::{self, Screened};
use crate::safety::{Categories, Verdict};
use crate::store::Tx;
use crate::wording::Key;

impl Connector {
    /// Judges a member's text, and first their name if that is still waiting: the name goes
    /// wherever their text does. An error may be a [`crate::safety::Outage`].
    pub(super) async fn screen(&self, settings: &Settings, member: MemberId, text: &str) -> Result<Verdict> {
        if settings.safety.url.is_none() {
            return Ok(Verdict::Allowed);
        }
        self.screen_name(settings, member).await?;
        let text = text.to_owned();
        let text = self.store.read(move |db| auth::scrub(db, &text)).await?;
        Ok(self.screener.judge(settings, &text, None).await?)
    }

    pub(super) async fn screen_name(&self, settings: &Settings, member: MemberId) -> Result<()> {
        let Some(name) = self.store.read(move |db| members::get(db, member)).await?.unchecked_name else {
            return Ok(());
        };
        let verdict = self.screener.judge(settings, &name, None).await?;
        self.store
            .write(move |tx| {
                match (members::settle_name(tx, member, &name, verdict == Verdict::Allowed)?, verdict) {
                    (true, Verdict::Blocked(categories)) => {
                        events::record(tx, member, Screened::Name, &categories)?;
                        members::send_text(tx, member, Key::BlockedName, members::get(tx, member)?)
                    }
                    _ => Ok(()),
                }
            })
            .await
    }
}

/// Records a block for the operator, and returns the message for the member.
pub fn refusal(tx: &Tx<'_>, member: MemberId, subject: Screened, categories: &Categories) -> Result<Message> {
    events::record(tx, member, subject, categories)?;
    Ok(Message::new(
        Key::Blocked,
        json!({ "subject": subject.name(), "self_harm": categories.mean_self_harm() }),
    ))
}

pub fn refuse(
    tx: &Tx<'_>,
    member: MemberId,
    route: &Route,
    subject: Screened,
    categories: &Categories,
) -> Result<()> {
    route.send(tx, refusal(tx, member, subject, categories)?)
}

/// How long text waits for a verdict before its sender is told.
pub fn patience(settings: &Settings) -> Millis {
    Millis::from(settings.safety.wait_seconds) * SECOND
}
