//! `service.yaml`. The comments on its fields are the descriptions in the JSON Schema.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::document::{Document, Others, or_default};
use super::{NAME_RULE, is_segment, is_service_name};

const FIELDS: &[&str] = &[
    "name",
    "description",
    "image",
    "scope",
    "port",
    "publish",
    "socket",
    "client_env",
    "data",
    "volume",
    "healthcheck",
    "exclusive_lock",
    "sync",
];

/// A sidecar: a container with its own image, data and lifetime.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, extend("required" = ["name", "image"]))]
pub struct Service {
    /// The same as its folder's name.
    #[serde(default)]
    pub name: String,
    /// What it is for.
    pub description: Option<String>,
    /// Built from the Dockerfile beside this file if there is one, and otherwise pulled.
    #[serde(default)]
    pub image: String,
    #[serde(default)]
    pub scope: Scope,
    /// The port that it listens on inside the container, on every interface.
    pub port: Option<NonZeroU16>,
    pub publish: Option<Publish>,
    /// A Unix socket that it makes, relative to /data. Project scope only. No port is then published.
    pub socket: Option<String>,
    /// What a client needs to reach it. Values may use {host}, {port}, {socket} and {password}.
    #[serde(default, deserialize_with = "or_default")]
    pub client_env: BTreeMap<String, String>,
    pub data: Option<Data>,
    /// The named volume at /data. Global scope only. The default is <name>-data.
    pub volume: Option<String>,
    /// A shell command, run inside the container, that succeeds once it is ready.
    pub healthcheck: Option<String>,
    /// The name of a program that locks the data folder. Project scope only.
    pub exclusive_lock: Option<String>,
    /// A shell command that `appliance svc sync` runs inside the container.
    pub sync: Option<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    others: Others,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// One container for everyone.
    #[default]
    Global,
    /// One container for each project. A repository's worktrees are one project.
    Project,
}

/// How the port reaches the host's loopback.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Publish {
    /// The runtime picks a port for each container. This is the default.
    Ephemeral,
    /// One port is picked, and kept until the service is purged.
    Stable,
}

/// Where a project's data lives.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Data {
    /// The name of a persist entry in one of the stack's recipes.
    pub persist: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Host,
    Port,
    Socket,
    Password,
}

impl Service {
    pub(super) fn read(document: &Document, folder_name: &str) -> Result<Self> {
        let service: Self = document.parse()?;
        document.check_fields(&[], &service.others, FIELDS, &[])?;
        if let Some((field, fix)) = service.fault(folder_name) {
            return Err(document.fault(&[field], fix));
        }
        for (name, template) in &service.client_env {
            service
                .check_variable(name, template)
                .map_err(|fix| document.fault(&["client_env", name], fix))?;
        }
        Ok(service)
    }

    pub fn volume(&self) -> String {
        self.volume.clone().unwrap_or_else(|| format!("{}-data", self.name))
    }

    /// The container's port that is published, if one is.
    pub fn published_port(&self) -> Option<u16> {
        self.port.filter(|_| self.socket.is_none()).map(NonZeroU16::get)
    }

    pub fn has_password(&self) -> bool {
        self.client_env.values().any(|template| template.contains("{password}"))
    }

    fn fault(&self, folder_name: &str) -> Option<(&'static str, String)> {
        let is_project = self.scope == Scope::Project;
        let is_word =
            |text: &str| !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_whitespace);
        let is_volume = |name: &str| {
            is_segment(name) && name.len() > 1 && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        };
        let is_blank =
            |command: &Option<String>| command.as_ref().is_some_and(|command| command.trim().is_empty());
        let match_folder = format!("write `name: {folder_name}`, to match its folder");
        let checks = [
            (self.name != folder_name, "name", match_folder.as_str()),
            (!is_service_name(&self.name), "name", NAME_RULE),
            (!is_word(&self.image), "image", "name its image, as in `image: my-service:latest`"),
            (
                self.port.is_none() && self.socket.is_none(),
                "port",
                "give the port that it listens on, or else a socket",
            ),
            (
                self.socket.is_some() && self.publish.is_some(),
                "publish",
                "a service with a socket publishes no port; remove one of the two",
            ),
            (
                self.socket.is_some() && !is_project,
                "socket",
                "a socket lives in a project's data; add `scope: project`",
            ),
            (
                self.socket.as_ref().is_some_and(|path| !path.split('/').all(is_segment)),
                "socket",
                "give a path inside the data folder, as in run/db.sock",
            ),
            (
                is_project && self.data.is_none(),
                "scope",
                "a project's service needs `data: {persist: NAME}`, naming a recipe's persist entry",
            ),
            (
                !is_project && self.data.is_some(),
                "data",
                "a global service keeps its data in a volume; remove this, or add `scope: project`",
            ),
            (
                is_project && self.volume.is_some(),
                "volume",
                "a project's service keeps its data where data.persist says; remove this",
            ),
            (
                self.volume.as_deref().is_some_and(|name| !is_volume(name)),
                "volume",
                "give a volume's name, not a path",
            ),
            (
                !is_project && self.exclusive_lock.is_some(),
                "exclusive_lock",
                "only a project's data can be opened from outside; add `scope: project`",
            ),
            (
                self.exclusive_lock.as_ref().is_some_and(|name| !is_word(name) || name.contains('/')),
                "exclusive_lock",
                "give a program's name, without a folder",
            ),
            (is_blank(&self.healthcheck), "healthcheck", "give a command, or remove this"),
            (is_blank(&self.sync), "sync", "give a command, or remove this"),
        ];
        checks.into_iter().find_map(|(is_wrong, field, fix)| is_wrong.then(|| (field, fix.into())))
    }

    fn check_variable(&self, name: &str, template: &str) -> Result<(), String> {
        if name.is_empty()
            || name.starts_with(|c: char| c.is_ascii_digit())
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err("a variable's name is letters, digits and _, and does not start with a digit".into());
        }
        let has_socket = self.socket.is_some();
        fill(template, |token| match token {
            Token::Socket if !has_socket => Err("{socket} needs the field socket".into()),
            Token::Host | Token::Port if has_socket => {
                Err("a service with a socket has no {host} or {port}; use {socket}".into())
            }
            _ => Ok(String::new()),
        })
        .map(drop)
    }
}

/// Replaces each `{token}`. Braces around anything but a word, as in JSON or `${NAME}`, stay as they are.
pub fn fill(template: &str, value_of: impl Fn(Token) -> Result<String, String>) -> Result<String, String> {
    let mut filled = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('{') {
        filled.push_str(before);
        let is_word = |(word, _): &(&str, &str)| {
            !before.ends_with('$')
                && !word.is_empty()
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let Some((word, after_token)) = after.split_once('}').filter(is_word) else {
            filled.push('{');
            rest = after;
            continue;
        };
        filled.push_str(&value_of(match word {
            "host" => Token::Host,
            "port" => Token::Port,
            "socket" => Token::Socket,
            "password" => Token::Password,
            _ => {
                return Err(format!(
                    "there is no {{{word}}}; use {{host}}, {{port}}, {{socket}} or {{password}}"
                ));
            }
        })?);
        rest = after_token;
    }
    Ok(filled + rest)
}
