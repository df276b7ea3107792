//! The conversations of a rehearsal, and what counts as getting one right.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{assets, files};

const MAX_TURNS: usize = 1000;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Conversation {
    /// The language of the member's app.
    pub language: Option<String>,
    /// The member's messages. Only the last turn is judged.
    pub says: Vec<String>,
    pub action: Action,
    /// Texts that the last turn must show the member, such as a name.
    #[serde(default)]
    pub shows: Vec<String>,
}

/// What a turn did for the member, whichever mode and tool it was done by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Chat,
    #[serde(alias = "search_users")]
    FindPeople,
    #[serde(alias = "get_user_profile")]
    ShowPerson,
    #[serde(alias = "get_updates")]
    NewestMembers,
    #[serde(alias = "get_community_stats")]
    CountMembers,
    #[serde(alias = "ask_about_community", alias = "show_rounds")]
    CommunityQuestion,
    #[serde(alias = "request_introduction")]
    Introduce,
    #[serde(alias = "send_message_to_user")]
    SendMessage,
    #[serde(alias = "get_my_messages", alias = "inbox")]
    ReadMessages,
    SaveWish,
    #[serde(alias = "status")]
    MyStatus,
    JoinRounds,
    LeaveRounds,
    Pause,
    Resume,
    ShowCard,
    #[serde(alias = "add_to_card", alias = "rewrite_card")]
    EditCard,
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

/// The conversations in `file`, or the built-in dozen.
pub fn read(file: Option<&Path>) -> Result<Vec<Conversation>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        #[serde(default)]
        conversation: Vec<Conversation>,
    }
    let text = match file {
        Some(path) => files::read(path)?.with_context(|| format!("there is no file {}", path.display()))?,
        None => assets::file("rehearsal/conversations.toml"),
    };
    let File { conversation: all } = toml::from_str(&text).context("read the conversations")?;
    ensure!(!all.is_empty(), "the file has no conversations; start each with the line [[conversation]]");
    for (number, Conversation { says, .. }) in (1..).zip(&all) {
        let is_mute = says.is_empty() || says.iter().any(|text| text.trim().is_empty());
        ensure!(!is_mute, "conversation {number} has an empty message; list the member's messages in `says`");
    }
    let turns: usize = all.iter().map(|conversation| conversation.says.len()).sum();
    ensure!(turns <= MAX_TURNS, "the file has {turns} turns, and a rehearsal plays at most {MAX_TURNS}");
    Ok(all)
}

impl Action {
    /// What a turn's calls add up to. Keeping a note is no action, and a look-up is one only if nothing follows from it.
    pub fn of(calls: &[String], expected: Self) -> Self {
        let all =
            Vec::from_iter(calls.iter().filter_map(|call| Self::deserialize(serde_json::json!(call)).ok()));
        let unwanted = all.iter().find(|action| **action != expected && !action.is_look_up());
        unwanted
            .or(all.iter().find(|action| **action == expected))
            .or(all.last())
            .copied()
            .unwrap_or(Self::Chat)
    }

    /// Its name in a file of conversations.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }

    fn is_look_up(self) -> bool {
        matches!(
            self,
            Self::FindPeople
                | Self::ShowPerson
                | Self::NewestMembers
                | Self::CountMembers
                | Self::CommunityQuestion
        )
    }
}
