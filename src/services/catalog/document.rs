//! A YAML file, and errors that name its line, the field and the fix.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::{Error, Result, anyhow};
use serde::de::{DeserializeOwned, IgnoredAny};

/// The fields of a mapping that its type does not have.
pub type Others = BTreeMap<String, IgnoredAny>;

pub struct Document {
    pub origin: String,
    content: String,
}

impl Document {
    pub fn new(origin: String, content: String) -> Self {
        Self { origin, content }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        // A syntax error comes first, or it would be reported as whatever field it happened to spoil.
        let syntax = yaml_serde::from_str::<IgnoredAny>(&self.content)
            .map_err(|error| (error, "; check the indentation, and quote a value that has {, : or #"));
        syntax.and_then(|_| yaml_serde::from_str(&self.content).map_err(|error| (error, ""))).map_err(
            |(error, advice)| {
                let message = error.to_string();
                let fault = message
                    .split(" at line ")
                    .next()
                    .unwrap_or_default()
                    .replace("a nonzero u16", "a number from 1 to 65535");
                anyhow!(
                    "{} line {}: {fault}{advice}",
                    self.origin,
                    error.location().map_or(1, |place| place.line())
                )
            },
        )
    }

    /// `path` leads to the field by its parents' keys, with an entry's name for its place in a list.
    pub fn fault(&self, path: &[&str], fix: impl Display) -> Error {
        let lines: Vec<&str> = self.content.lines().collect();
        let mut at = 0;
        for part in path {
            let has_key = |line: &&str| {
                line.trim_start_matches([' ', '-'])
                    .strip_prefix(part)
                    .is_some_and(|rest| rest.trim_start().starts_with(':'))
            };
            let has_word = |line: &&str| !line.trim_start().starts_with('#') && line.contains(part);
            at += lines[at..]
                .iter()
                .position(has_key)
                .or_else(|| lines[at..].iter().position(has_word))
                .unwrap_or(0);
        }
        anyhow!("{} line {}: {}: {fix}", self.origin, at + 1, path.join("."))
    }

    /// Refuses fields that are neither `known` nor `tolerated`, and returns a notice of the tolerated.
    pub fn check_fields(
        &self,
        parent: &[&str],
        others: &Others,
        known: &[&str],
        tolerated: &[&str],
    ) -> Result<Option<String>> {
        if let Some(field) = others.keys().find(|field| !tolerated.contains(&field.as_str())) {
            let nearest = known
                .iter()
                .chain(tolerated)
                .min_by_key(|known| strsim::damerau_levenshtein(&field.to_lowercase(), known));
            return Err(self.fault(
                &[parent, &[field.as_str()]].concat(),
                format!("there is no such field; the nearest is {}", nearest.unwrap_or(&"")),
            ));
        }
        let fields: Vec<&str> = others.keys().map(String::as_str).collect();
        Ok((!fields.is_empty()).then(|| {
            format!("{}: ignoring what only concerns coding harnesses: {}", self.origin, fields.join(", "))
        }))
    }
}

/// Reads a field whose value was left blank as its default.
pub fn or_default<'de, D: serde::Deserializer<'de>, T: Default + serde::Deserialize<'de>>(
    input: D,
) -> Result<T, D::Error> {
    <Option<T> as serde::Deserialize>::deserialize(input).map(Option::unwrap_or_default)
}
