//! The actions that a guided model chooses among, from `assets/prompts/actions.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::assets;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Action {
    pub name: String,
    pub about: String,
    tool: Option<String>,
    pub command: Option<String>,
    /// The argument that takes a member.
    pub person: Option<String>,
    /// The argument that takes the member's whole message.
    pub message: Option<String>,
    pub text: Option<Text>,
}

/// An argument that the model writes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Text {
    pub argument: String,
    /// What the model knows it as.
    pub field: String,
    pub about: String,
    /// Someone else will read it as the member's words.
    #[serde(default)]
    pub is_quote: bool,
    /// Requests, each with the answer that is wanted.
    #[serde(default)]
    pub examples: Vec<String>,
}

pub static ACTIONS: LazyLock<Vec<Action>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        action: Vec<Action>,
    }
    toml::from_str::<File>(&assets::file("prompts/actions.toml"))
        .expect("the embedded actions are valid")
        .action
});

impl Action {
    pub fn named(name: &str) -> Option<&'static Self> {
        ACTIONS.iter().find(|action| action.name == name)
    }

    /// The tool that does it. Small talk has none.
    pub fn tool(&self) -> Option<&str> {
        self.tool.as_deref().or(self.command.as_ref().map(|_| "run_command"))
    }
}
