//! `recipe.yaml`: MCP servers, the tools that members may use, and where projects keep data.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::document::{Document, Others, or_default};
use super::is_segment;

const FIELDS: &[&str] = &["name", "description", "mcp", "services", "persist"];
const SERVER_FIELDS: &[&str] =
    &["name", "service", "url", "command", "args", "env", "headers", "transport", "tools"];
const HARNESS_FIELDS: &[&str] = &[
    "skills",
    "commands",
    "rules",
    "expect",
    "plugins",
    "hooks",
    "deps",
    "scripts",
    "conflicts",
    "init",
    "setup",
    "install",
    "egress",
    "tools",
    "env",
    "harnesses",
];
const HARNESS_SERVER_FIELDS: &[&str] = &["url_env", "direct", "oauth"];

#[derive(Deserialize)]
pub struct Recipe {
    #[serde(default, deserialize_with = "or_default")]
    pub mcp: Mcp,
    #[serde(default, deserialize_with = "or_default")]
    pub services: Vec<String>,
    #[serde(default, deserialize_with = "entries")]
    pub persist: Vec<Persist>,
    #[serde(rename = "name")]
    _name: Option<String>,
    #[serde(rename = "description")]
    _description: Option<String>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mcp {
    #[serde(default, deserialize_with = "or_default")]
    pub servers: Vec<Server>,
}

#[derive(Clone, Deserialize)]
pub struct Server {
    pub name: String,
    pub service: Option<String>,
    /// Beside `service`, it is where to find that service when there is no container runtime.
    pub url: Option<String>,
    pub command: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub args: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub env: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "or_default")]
    pub headers: BTreeMap<String, String>,
    /// The tools that members may use. No other is offered.
    #[serde(default, deserialize_with = "or_default")]
    pub tools: Vec<String>,
    transport: Option<String>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Persist {
    #[serde(default)]
    pub name: String,
    pub scope: PersistScope,
    pub location: Option<Location>,
    pub vcs: Option<Vcs>,
    #[serde(rename = "path")]
    _path: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PersistScope {
    Workspace,
    Project,
    /// A folder that a coding harness mounts. No service can use one.
    Global,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Location {
    Host,
    InRepo,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vcs {
    Tracked,
    Ignored,
}

impl Recipe {
    /// The recipe, and notices of what in it is ignored.
    pub fn read(document: &Document) -> Result<(Self, Vec<String>)> {
        let mut recipe: Self = document.parse()?;
        let mut notices =
            Vec::from_iter(document.check_fields(&[], &recipe.others, FIELDS, HARNESS_FIELDS)?);
        for server in &recipe.mcp.servers {
            let parent = ["servers", server.name.as_str()];
            notices.extend(document.check_fields(
                &parent,
                &server.others,
                SERVER_FIELDS,
                HARNESS_SERVER_FIELDS,
            )?);
            if let Some((field, fix)) = server.fault() {
                return Err(document.fault(&[&parent[..], field.as_slice()].concat(), fix));
            }
        }
        let is_empty =
            recipe.mcp.servers.is_empty() && recipe.services.is_empty() && recipe.persist.is_empty();
        if is_empty && notices.is_empty() {
            notices.push(format!(
                "{}: it does nothing; give it mcp.servers, services or persist",
                document.origin
            ));
        }
        recipe.persist.retain(|entry| entry.scope != PersistScope::Global);
        for entry in &recipe.persist {
            if let Some(fix) = entry.fault() {
                return Err(document.fault(&["persist", &entry.name], fix));
            }
        }
        Ok((recipe, notices))
    }
}

impl Server {
    /// What the model calls one of its tools.
    pub fn tool_name(&self, tool: &str) -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
        format!("mcp_{}_{tool}", self.name).chars().map(plain).collect()
    }

    fn fault(&self) -> Option<(Option<&'static str>, &'static str)> {
        let is_remote = self.service.is_some() || self.url.is_some();
        let checks = [
            (!is_segment(&self.name), None, "a server's name is letters, digits, ., _ and -"),
            (!is_remote && self.command.is_none(), None, "give one of service, url and command"),
            (
                is_remote && self.command.is_some(),
                Some("command"),
                "a server has a command, or else a service or url; remove one",
            ),
            (
                self.url.as_ref().is_some_and(|url| !url.starts_with("http") && !url.starts_with("${")),
                Some("url"),
                "give an address that starts with http:// or https://",
            ),
            (
                self.transport.as_deref().is_some_and(|kind| !matches!(kind, "http" | "stdio")),
                Some("transport"),
                "use http (Streamable HTTP) or stdio",
            ),
        ];
        checks.into_iter().find_map(|(is_wrong, field, fix)| is_wrong.then_some((field, fix)))
    }
}

impl Persist {
    fn fault(&self) -> Option<&'static str> {
        let is_in_repo = self.location == Some(Location::InRepo);
        let checks = [
            (
                !self.name.split('/').all(|part| is_segment(part) && part != ".git"),
                "give a name of letters, digits, ., _ and -, without .. or .git",
            ),
            (self.location.is_none(), "add `location: host` or `location: in_repo`"),
            (!is_in_repo && self.name.contains('/'), "on the host, a name has no /"),
            (is_in_repo && self.vcs.is_none(), "add `vcs: tracked` or `vcs: ignored`"),
            (!is_in_repo && self.vcs.is_some(), "vcs is only for `location: in_repo`; remove it"),
        ];
        checks.into_iter().find_map(|(is_wrong, fix)| is_wrong.then_some(fix))
    }
}

/// A list of entries. Older recipes have a mapping here, of folders that only a coding harness mounts.
fn entries<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<Persist>, D::Error> {
    struct Entries;

    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<Persist>;

        fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            out.write_str("a list of entries")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(list))
        }

        fn visit_map<A: MapAccess<'de>>(self, mapping: A) -> Result<Self::Value, A::Error> {
            IgnoredAny.visit_map(mapping).map(|_| Vec::new())
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }
    }

    input.deserialize_any(Entries)
}
