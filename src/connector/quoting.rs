//! What the message that a member replied to means: whom the reply is for, or what the model should read with it.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::inbound::{Inbound, RepliedTo, Words};
use crate::delivery::transcript::{self, Content};
use crate::delivery::{Message, reply_targets};
use crate::engine::history::QUOTING;
use crate::ids::MemberId;
use crate::lifecycle::mentions::About;
use crate::messaging::replies::Target;
use crate::store::Db;
use crate::{assets, auth, text};

const MAX_QUOTED_CHARS: usize = 300;

/// Whom a member's words are for.
pub enum Addressee {
    Connector,
    Other(Target),
    /// Someone else, by a message that is no longer there.
    Gone,
}

pub fn addressee(db: &Db, member: MemberId, inbound: &Inbound) -> Result<Addressee> {
    let target = match inbound.reply_to() {
        Some(RepliedTo::Receipt(receipt, _)) => {
            reply_targets::get(db, &inbound.channel, &inbound.chat, receipt)?
        }
        Some(RepliedTo::Line(id, at)) => {
            match transcript::get(db, member, *id)?.filter(|line| line.at == *at).map(|line| line.content) {
                Some(Content::Connector(Message { reply_target: Some(target), .. })) => Some(target),
                _ => return Ok(Addressee::Gone),
            }
        }
        _ => None,
    };
    Ok(target.map(Target::deserialize).transpose()?.map_or(Addressee::Connector, Addressee::Other))
}

/// A member's message as the model reads it, and whom the message that it quotes is about.
pub fn for_model(db: &Db, member: MemberId, inbound: &Inbound, words: &Words) -> Result<(String, About)> {
    let (quote, about) = match &words.reply_to {
        // A platform would quote a secret too, or a card whose owner has been erased.
        Some(RepliedTo::Receipt(receipt, part)) => {
            match transcript::by_receipt(db, member, &inbound.channel, receipt)? {
                Some(transcript::Line { content: Content::Connector(message), language, .. }) => {
                    let shown = part.clone().map_or_else(
                        || message.render(language.as_deref()).map(|markdown| plain(&markdown)),
                        Ok,
                    )?;
                    (shown, message.about)
                }
                _ => Default::default(),
            }
        }
        Some(RepliedTo::Own(text)) => (text.clone(), About::default()),
        _ => Default::default(),
    };
    if quote.is_empty() && !words.is_forwarded && !words.is_caption && words.transcript.is_none() {
        return Ok((auth::scrub(db, &words.text)?, about));
    }
    let mut values = json!(words);
    let quote = text::clip(&auth::scrub(db, &quote)?, MAX_QUOTED_CHARS);
    (values["quoting"], values["quote"]) =
        (QUOTING.into(), json!((!quote.is_empty()).then(|| json!(quote).to_string())));
    Ok((auth::scrub(db, &assets::prompt("message", values)?)?, about))
}

fn plain(markdown: &str) -> String {
    crate::delivery::format::pieces(markdown, 2 * MAX_QUOTED_CHARS)
        .into_iter()
        .next()
        .unwrap_or_default()
        .text
}
