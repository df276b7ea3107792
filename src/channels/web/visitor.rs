//! Who is at the page, and handing what they do to the Connector.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};

use super::browser::{self, PLATFORM};
use crate::community::{MemberId, members};
use crate::config::Settings;
use crate::connector::inbound::{Inbound, Input};
use crate::delivery::accounts::{self, Account};
use crate::store::Tx;
use crate::web::error::PageError;
use crate::web::sessions::Area;
use crate::web::{Web, guard};
use crate::{clock, connector, text};

/// A signed-in member. Asking for one refuses everyone else.
pub struct Chatter {
    pub member: MemberId,
    pub key: String,
    pub language: Option<String>,
}

impl FromRequestParts<Arc<Web>> for Chatter {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, web: &Arc<Web>) -> Result<Self, PageError> {
        let session = web
            .session(&parts.headers, Area::Chat)
            .await?
            .and_then(|(holder, key)| Some((holder.member()?, key)));
        let (member, key) =
            session.ok_or_else(|| PageError(StatusCode::UNAUTHORIZED, "You are not signed in.".into()))?;
        Ok(Self { member, key, language: language(&parts.headers) })
    }
}

/// The browser's first choice.
pub fn language(headers: &HeaderMap) -> Option<String> {
    let first = guard::text(headers, "accept-language")?.split([',', ';']).next()?.trim();
    first.starts_with(|c: char| c.is_ascii_alphabetic()).then(|| text::clip(first, 16))
}

/// The member's web account, which one who came from another platform gets now.
pub fn account_of(tx: &Tx<'_>, member: MemberId) -> Result<Account> {
    if let Some(known) = accounts::on(tx, member, &PLATFORM)? {
        return Ok(known);
    }
    let account = new_account(members::get(tx, member)?.name, None);
    members::link(tx, &account, member).map(|()| account)
}

pub fn new_account(name: String, language: Option<String>) -> Account {
    Account { language, ..Account::new(PLATFORM.chat(text::random_token()), name) }
}

pub fn take_in(tx: &Tx<'_>, settings: &Settings, account: Account, input: Input) -> Result<()> {
    let inbound = Inbound {
        chat: account.chat(),
        account,
        channel: browser::channel_id(),
        sent_at: clock::now(),
        input,
    };
    connector::accept(tx, settings, &inbound)
}
