//! What a turn's tools returned, and so what has really been looked up and done.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::clock::{self, DAY};
use crate::community::{MemberId, blocks, cards, participation};
use crate::connector::community_facts;
use crate::lifecycle::mentions::About;
use crate::matching::{introductions, wishes};
use crate::messaging::inbox;
use crate::store::Db;

/// Something that a reply can say was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    Sent,
    WillSend,
    Introduced,
    OfferedIntroduction,
    JoinedRounds,
    LeftRounds,
    Paused,
    Resumed,
    ChangedCard,
    ChangedProfile,
    HidCard,
    Blocked,
    SavedWish,
    OutsideAct,
    Erased,
    SpokeForMember,
    FoundNoOne,
}

/// One call's result.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Entry {
    pub tool: String,
    pub result: Value,
    /// The members whom the result describes.
    #[serde(default)]
    pub about: About,
}

#[derive(Clone, Default)]
pub struct Ledger(pub Vec<Entry>);

impl Entry {
    /// It takes the ids of members out of `result`, which can then be shown.
    pub fn new(tool: &str, mut result: Value) -> Self {
        Self { tool: tool.into(), about: About::take_from(&mut result), result }
    }

    pub fn status(&self) -> &str {
        self.result["status"].as_str().unwrap_or_default()
    }

    /// Whether it only read cards, counts or the member's own data.
    pub fn is_about_members(&self) -> bool {
        self.tool.starts_with("get_") || self.tool == "search_users"
    }

    fn deeds(&self) -> &'static [Deed] {
        use Deed::*;
        match (self.tool.as_str(), self.status()) {
            _ if self.result.get("error").is_some() => &[],
            ("send_message_to_user", "on_its_way" | "waiting_in_their_inbox") => &[Sent, WillSend],
            ("send_message_to_user", "not_sent_until_the_member_taps_send")
            | ("send_message_to_user", "not_sent_yet_waiting_for_the_safety_check") => &[WillSend],
            ("request_introduction", "not_asked_until_the_member_taps_yes" | "already_asked") => {
                &[OfferedIntroduction, WillSend]
            }
            ("request_introduction", "already_introduced") => &[Introduced],
            ("save_wish", "saved") => &[SavedWish],
            ("save_insight", "saved") => &[ChangedProfile],
            ("search_users" | "get_user_profile" | "get_updates", _) => &[FoundNoOne],
            ("get_my_messages", _) => &[SpokeForMember],
            ("run_command", "done") => match self.result["command"].as_str().unwrap_or_default() {
                "join_rounds" => &[JoinedRounds],
                "leave_rounds" => &[LeftRounds],
                "pause" => &[Paused],
                "resume" => &[Resumed],
                "export" | "link" => &[Sent],
                "inbox" => &[SpokeForMember],
                "new_conversation" => &[Erased],
                _ => &[],
            },
            // There is no telling what the operator's own tools do.
            (tool, _) if tool.starts_with("mcp_") => {
                &[OutsideAct, Sent, WillSend, JoinedRounds, LeftRounds, Erased]
            }
            _ => &[],
        }
    }
}

impl Ledger {
    pub fn about(&self) -> About {
        About(self.0.iter().flat_map(|entry| &entry.about.0).copied().collect())
    }

    pub fn has_done(&self, deed: Deed) -> bool {
        self.0.iter().any(|entry| entry.deeds().contains(&deed))
    }

    /// Whether any result names a member.
    pub fn has_people(&self) -> bool {
        self.0.iter().any(|entry| entry.result.to_string().contains(r#""handle":"#))
    }

    /// Whether any call may have changed something.
    pub fn has_effects(&self) -> bool {
        self.0.iter().any(|entry| !entry.is_about_members() && entry.tool != community_facts::TOOL)
    }

    pub fn has_called(&self, tool: &str) -> bool {
        self.0.iter().any(|entry| entry.tool == tool)
    }
}

/// The deeds that the store bears out, whenever they were done. Those that can be done again and
/// again count only for a member who `asks_about_past`: yesterday's message is not today's.
pub fn on_record(db: &Db, member: MemberId, asks_about_past: bool) -> Result<Vec<Deed>> {
    let (taking_part, has_card) = (participation::get(db, member)?, cards::get(db, member)?.is_some());
    let is_in_rounds = taking_part.in_rounds == Some(true);
    let traffic = inbox::traffic(db, member, clock::now() - 30 * DAY)?;
    let introductions = introductions::current(db, member)?;
    let is_introduced = introductions.iter().any(|one| one.stage == introductions::Standing::Introduced);
    let states = [
        (Deed::JoinedRounds, is_in_rounds),
        (Deed::LeftRounds, !is_in_rounds),
        (Deed::Paused, taking_part.is_paused),
        (Deed::Resumed, !taking_part.is_paused),
        (Deed::HidCard, !has_card),
        (Deed::SavedWish, asks_about_past && !wishes::of(db, member)?.is_empty()),
        (Deed::Sent, asks_about_past && traffic.iter().any(|relay| relay.is_own)),
        (
            Deed::SpokeForMember,
            asks_about_past && (is_introduced || traffic.iter().any(|relay| !relay.is_own)),
        ),
        (Deed::Introduced, asks_about_past && is_introduced),
        (Deed::OfferedIntroduction, asks_about_past && !introductions.is_empty()),
        (Deed::ChangedCard, asks_about_past && has_card),
        (Deed::ChangedProfile, asks_about_past),
        (Deed::Blocked, asks_about_past && !blocks::of(db, member)?.is_empty()),
    ];
    Ok(states.into_iter().filter_map(|(deed, holds)| holds.then_some(deed)).collect())
}
