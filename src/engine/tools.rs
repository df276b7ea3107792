//! A tool's definition, and the checking of a call's arguments.

use serde::Deserialize;
use serde::de::{DeserializeOwned, Error};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

#[derive(Debug)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Map<String, Value>,
    pub effect: Effect,
    /// The definition as the chat API takes it, written once so that every prompt starts alike.
    pub(super) wire: Box<RawValue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    None,
    /// It changes something, and the same call again changes nothing more.
    Repeatable,
    Once,
}

/// The definitions in an embedded file.
pub fn load(path: &str) -> Vec<Tool> {
    #[derive(Deserialize)]
    struct Definition {
        name: String,
        description: String,
        parameters: Map<String, Value>,
        effect: Effect,
    }
    let definitions: Vec<Definition> =
        serde_json::from_str(&crate::assets::file(path)).expect("embedded tools are valid");
    definitions
        .into_iter()
        .map(|tool| Tool::new(tool.name, tool.description, tool.parameters, tool.effect))
        .collect()
}

impl Tool {
    pub fn new(name: String, description: String, parameters: Map<String, Value>, effect: Effect) -> Self {
        let function = json!({ "name": name, "description": description, "parameters": parameters });
        let wire = serde_json::value::to_raw_value(&json!({ "type": "function", "function": function }))
            .unwrap_or_default();
        Self { name, description, parameters, effect, wire }
    }

    /// Whether someone else's server defined it, and so a provider may refuse its schema.
    pub fn is_outside(&self) -> bool {
        self.name.starts_with("mcp_")
    }

    /// Reads a call's arguments, or says what is wrong so that the model can correct it.
    /// Arguments that the tool does not have are ignored.
    pub fn arguments<T: DeserializeOwned>(&self, text: &str) -> Result<T, String> {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| {
            let fault = crate::text::clip(&error.to_string(), 200);
            format!("wrong arguments ({fault}); {} takes {}", self.name, json!(self.parameters))
        })
    }
}

pub(super) fn log_withheld(fault: &super::ModelError) {
    tracing::warn!("trying this turn again without outside tools, in case one is the cause: {fault}");
}

/// A tool's result when the call was wrong.
pub fn error(message: impl Into<String>) -> String {
    json!({ "error": message.into() }).to_string()
}

/// Reads a count. Small models often write one as `"5"` or `5.0`.
pub fn count<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    let number = match Value::deserialize(input)? {
        Value::Null => return Ok(None),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    };
    number.map(|number: f64| Some(number as u32)).ok_or_else(|| D::Error::custom("expected a number"))
}
