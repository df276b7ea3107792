//! Commands that a member asks for in words. A model may have misread them, so whatever changes what
//! others see or hear waits for a tap.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Call, card, data, people};
use crate::clock::{self, DAY};
use crate::community::directory::{self, Lookup};
use crate::community::proposals::Proposal;
use crate::community::{Author, Profile, cards, handles, memory, offers, reports};
use crate::connector::sharing;
use crate::connector::turn::batch;
use crate::matching::{introductions, rounds};
use crate::messaging::inbox;
use crate::text;
use crate::wording::Key;

#[derive(Deserialize, Serialize)]
pub struct Request {
    pub command: Command,
    #[serde(default)]
    person: Option<String>,
    #[serde(default)]
    text: Option<String>,
    /// A guided turn sets it for a question, which may only be asking about the rounds or a pause.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_question: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Only a guided turn asks for this. Other models explain the rounds themselves.
    ShowRounds,
    JoinRounds,
    LeaveRounds,
    Pause,
    Resume,
    Status,
    Inbox,
    ShowCard,
    AddToCard,
    RewriteCard,
    HideCard,
    ChangeHandle,
    Block,
    Unblock,
    Report,
    ShowMemory,
    ClearMemory,
    Export,
    Forget,
    Privacy,
    Link,
    NewConversation,
    Help,
}

/// What became of it. The member has been told in each case.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Done,
    NotDoneUntilTheMemberTaps,
    NotDone,
}

impl Request {
    /// The words that would go on the member's card, which the screener must pass first.
    pub fn card_text(&self) -> Option<&str> {
        let is_card = matches!(self.command, Command::AddToCard | Command::RewriteCard);
        Some(self.text())
            .filter(|text| is_card && !text.is_empty() && text.len() <= 4 * Profile::SUMMARY_CHARS)
    }

    fn text(&self) -> &str {
        self.text.as_deref().unwrap_or_default().trim()
    }
}

/// Does what `request` asks, and returns the tool's result.
pub fn run(call: &Call<'_>, request: &Request) -> Result<Value> {
    let (tx, member, route) = (call.tx, call.member, call.route);
    let done = |result: Result<()>| result.map(|()| Status::Done);
    let offered = |result: Result<()>| result.map(|()| Status::NotDoneUntilTheMemberTaps);
    let status = match request.command {
        Command::ShowRounds => done(people::rounds(call)),
        Command::JoinRounds | Command::LeaveRounds if request.is_question => offered(people::rounds(call)),
        Command::JoinRounds => done(rounds::set(tx, call.settings, member, route, true)),
        Command::LeaveRounds => done(rounds::set(tx, call.settings, member, route, false)),
        Command::Pause if request.is_question => offered(call.propose(&Proposal::Pause(true))),
        Command::Resume if request.is_question => offered(call.propose(&Proposal::Pause(false))),
        Command::Pause => done(people::pause(call, true)),
        Command::Resume => done(people::pause(call, false)),
        Command::Status => done(status(call)),
        Command::Inbox => done(people::inbox(call)),
        Command::ShowCard => done(card::profile(call)),
        Command::AddToCard | Command::RewriteCard => offer_card(call, request),
        Command::HideCard => offered(call.propose(&Proposal::HideCard)),
        Command::ChangeHandle => offer_handle(call, request.text()),
        Command::Block | Command::Unblock | Command::Report => offer_about_someone(call, request),
        Command::ShowMemory => done(data::memory(call)),
        Command::ClearMemory => offered(data::memory(&Call { arguments: "clear", ..*call })),
        Command::Export => done(data::export(call)),
        Command::Forget => offered(data::forget(call)),
        Command::Privacy => done(data::privacy(call)),
        Command::Link => done(data::link(call)),
        Command::NewConversation => {
            done(batch::enqueue_restart(tx, member).and_then(|()| call.send_text(Key::NewConversation, ())))
        }
        Command::Help => done(super::help(call)),
    }?;
    Ok(
        json!({ "command": request.command, "status": status, "note": "the member has been shown the outcome" }),
    )
}

/// Where the member stands: rounds, introductions and the last week's messages.
fn status(call: &Call<'_>) -> Result<()> {
    let (tx, member) = (call.tx, call.member);
    let values = json!({
        "rounds": rounds::standing(tx, call.settings, member)?,
        "introductions": introductions::current(tx, member)?,
        "relays": inbox::traffic(tx, member, clock::now() - 7 * DAY)?,
    });
    call.send_text(Key::Status, values)
}

fn offer_card(call: &Call<'_>, request: &Request) -> Result<Status> {
    let (tx, member, text) = (call.tx, call.member, request.text());
    if text.is_empty() {
        return card::profile(call).map(|()| Status::NotDone);
    }
    let profile = if request.command == Command::AddToCard {
        let known = cards::get(tx, member)?
            .or(memory::get(tx, member)?.hidden_card)
            .map(|card| card.profile)
            .unwrap_or_default();
        Profile { summary: format!("{}\n{text}", known.summary).trim().into(), ..known }
    } else {
        sharing::typed_card(call.route, text)?
    };
    if profile.summary.chars().count().max(text.chars().count()) > Profile::SUMMARY_CHARS {
        return call
            .send_text(Key::CardTooLong, json!({ "most": Profile::SUMMARY_CHARS }))
            .map(|()| Status::NotDone);
    }
    // They asked for these words, so a later summary must not replace them unasked.
    offers::offer(tx, member, call.route, &profile, Author::Member)
        .map(|()| Status::NotDoneUntilTheMemberTaps)
}

fn offer_handle(call: &Call<'_>, wanted: &str) -> Result<Status> {
    let handle = wanted.trim_start_matches('@').to_lowercase();
    if !handles::is_well_formed(&handle) {
        return call
            .send_text(Key::HandleResult, json!({ "status": handles::Chosen::Malformed }))
            .map(|()| Status::NotDone);
    }
    call.propose(&Proposal::Handle(handle)).map(|()| Status::NotDoneUntilTheMemberTaps)
}

/// Offers to block, unblock or report. The offer names the person in full, so a first name will do.
fn offer_about_someone(call: &Call<'_>, request: &Request) -> Result<Status> {
    let person = match directory::look_up(call.tx, request.person.as_deref().unwrap_or(request.text()))? {
        Lookup::Found(person) if person.id != call.member => person,
        Lookup::Ambiguous(choices) => {
            return call
                .send_text(Key::ProfileMissing, json!({ "choices": choices }))
                .map(|()| Status::NotDone);
        }
        _ => return call.send_text(Key::ProfileMissing, json!({})).map(|()| Status::NotDone),
    };
    let reason = if request.person.is_some() {
        text::clip(request.text(), reports::REASON_CHARS)
    } else {
        String::new()
    };
    let proposal = match request.command {
        Command::Report => Proposal::Report { about: person.id, reason },
        command => Proposal::Block { other: person.id, is_blocked: command == Command::Block },
    };
    call.propose(&proposal).map(|()| Status::NotDoneUntilTheMemberTaps)
}
