//! What a command has to work with.

use anyhow::Result;
use serde::Serialize;

use crate::community::directory::{self, Lookup};
use crate::community::proposals::Proposal;
use crate::community::{MemberId, consent};
use crate::config::{Settings, WebUrl};
use crate::connector::sharing::{self, Shared};
use crate::delivery::Route;
use crate::delivery::transcript;
use crate::lifecycle::mentions::About;
use crate::store::Tx;
use crate::wording::Key;

/// A command, inside the commit that ends its job.
pub struct Call<'a> {
    pub tx: &'a Tx<'a>,
    pub settings: &'a Settings,
    pub mcp_url: &'a WebUrl,
    pub member: MemberId,
    pub route: &'a Route,
    pub arguments: &'a str,
}

impl Call<'_> {
    pub(super) fn send_text(&self, key: Key, values: impl Serialize) -> Result<()> {
        self.route.send_text(self.tx, key, values)
    }

    pub(super) fn propose(&self, proposal: &Proposal) -> Result<()> {
        consent::propose(self.tx, self.member, self.route, proposal)
    }

    pub(super) fn share(&self, shared: Shared) -> Result<()> {
        sharing::share(self.tx, self.settings, self.member, self.route, &shared)
    }

    /// Marks the typed command as about whomever it names, even if its answer will not speak of them.
    pub(super) fn note_person(&self) -> Result<()> {
        let (Some(line), Lookup::Found(person)) =
            (self.route.command, directory::look_up(self.tx, self.split().0)?)
        else {
            return Ok(());
        };
        let about = About(person.about.into_iter().filter(|other| *other != self.member).collect());
        transcript::tag(self.tx, self.member, line, &about)
    }

    /// The first word of the arguments, and the rest.
    pub(super) fn split(&self) -> (&str, &str) {
        self.arguments
            .split_once(char::is_whitespace)
            .map_or((self.arguments, ""), |(first, rest)| (first, rest.trim()))
    }
}
