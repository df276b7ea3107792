//! A collective's `requestedSchema`: a flat form, as in MCP's elicitation, and checking answers against it.

use serde::Serialize;
use serde_json::{Map, Value, json};

const MAX_FIELDS: usize = 20;
const KEYWORDS: &[&str] = &[
    "type",
    "title",
    "description",
    "default",
    "minLength",
    "maxLength",
    "format",
    "minimum",
    "maximum",
    "enum",
    "oneOf",
    "items",
    "minItems",
    "maxItems",
];
const FORMATS: &[&str] = &["email", "uri", "date", "date-time"];

pub struct Form {
    /// The required ones first, in the order of `required`, and then the rest by name.
    pub fields: Vec<Field>,
    /// The schema without the keywords that are not checked.
    pub schema: Value,
}

pub struct Field {
    pub name: String,
    pub title: String,
    pub description: Option<String>,
    pub is_required: bool,
    pub kind: Kind,
}

pub enum Kind {
    Text { length: Bounds, format: Option<String> },
    Number { range: Bounds, is_whole: bool },
    Boolean,
    One(Vec<Choice>),
    Several { choices: Vec<Choice>, count: Bounds },
}

pub struct Choice {
    pub value: String,
    pub title: String,
}

#[derive(Clone, Copy)]
pub struct Bounds(Option<f64>, Option<f64>);

#[derive(Debug, Serialize)]
pub struct FieldError {
    pub field: String,
    /// `missing`, `unexpected` or `invalid`.
    pub reason: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl Form {
    pub fn parse(schema: &Value) -> Result<Self, String> {
        let properties = schema["properties"]
            .as_object()
            .filter(|properties| schema["type"] == "object" && properties.len() <= MAX_FIELDS);
        let properties = properties.ok_or_else(|| {
            format!(r#"expected {{"type":"object","properties":{{…}}}} with at most {MAX_FIELDS} properties"#)
        })?;
        let required = schema
            .get("required")
            .map_or(Some(Vec::new()), |names| names.as_array()?.iter().map(Value::as_str).collect());
        let required: Vec<&str> = required
            .filter(|names| names.iter().all(|name| properties.contains_key(*name)))
            .ok_or("required must list names of properties")?;

        let (mut fields, mut kept) = (Vec::new(), Map::new());
        for (name, property) in properties {
            let kind =
                Kind::parse(property).map_err(|fault| format!("{}: {fault}", crate::text::clip(name, 60)))?;
            if ["title", "description"]
                .iter()
                .any(|keyword| property.get(keyword).is_some_and(|text| !text.is_string()))
            {
                return Err(format!("{}: a title or description is a string", crate::text::clip(name, 60)));
            }
            let text = |keyword: &str| {
                property[keyword].as_str().filter(|text| !text.trim().is_empty()).map(String::from)
            };
            let title = text("title").unwrap_or_else(|| name.clone());
            fields.push(Field {
                name: name.clone(),
                title,
                description: text("description"),
                is_required: required.contains(&name.as_str()),
                kind,
            });
            let known = property
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(keyword, _)| KEYWORDS.contains(&keyword.as_str()));
            kept.insert(
                name.clone(),
                known.map(|(keyword, value)| (keyword.clone(), value.clone())).collect(),
            );
        }
        fields
            .sort_by_key(|field| required.iter().position(|name| *name == field.name).unwrap_or(usize::MAX));
        let mut checked = json!({ "type": "object", "properties": kept });
        if schema.get("required").is_some() {
            checked["required"] = required.into();
        }
        Ok(Self { fields, schema: checked })
    }

    pub fn faults(&self, answer: &Map<String, Value>) -> Vec<FieldError> {
        let fault =
            |field: &str, reason, detail| FieldError { field: crate::text::clip(field, 60), reason, detail };
        let wrong = self.fields.iter().filter_map(|field| match answer.get(&field.name) {
            None => field.is_required.then(|| fault(&field.name, "missing", None)),
            Some(value) => (!field.kind.accepts(value)).then(|| {
                fault(&field.name, "invalid", Some(format!("expected {}", field.kind.expectation())))
            }),
        });
        let extra = answer
            .keys()
            .filter(|name| !self.fields.iter().any(|field| field.name == **name))
            .map(|name| fault(name, "unexpected", None));
        wrong.chain(extra.take(MAX_FIELDS)).collect()
    }
}

impl Kind {
    fn parse(property: &Value) -> Result<Self, &'static str> {
        Ok(match property["type"].as_str() {
            Some("string") if property.get("enum").or(property.get("oneOf")).is_some() => {
                Self::One(choices(property, "oneOf")?)
            }
            Some("string") => {
                let format = property.get("format").map(|format| {
                    format
                        .as_str()
                        .filter(|format| FORMATS.contains(format))
                        .ok_or("format is one of email, uri, date and date-time")
                });
                Self::Text {
                    length: Bounds::parse(property, "minLength", "maxLength")?,
                    format: format.transpose()?.map(Into::into),
                }
            }
            Some(kind @ ("number" | "integer")) => Self::Number {
                range: Bounds::parse(property, "minimum", "maximum")?,
                is_whole: kind == "integer",
            },
            Some("boolean") => Self::Boolean,
            Some("array") => {
                let (choices, count) =
                    (choices(&property["items"], "anyOf")?, Bounds::parse(property, "minItems", "maxItems")?);
                if !(0..=choices.len()).any(|picked| count.hold(picked as f64)) {
                    return Err("no number of its choices is within its limits");
                }
                Self::Several { choices, count }
            }
            _ => return Err("type is one of string, number, integer, boolean and array"),
        })
    }

    pub fn accepts(&self, value: &Value) -> bool {
        let is_among =
            |choices: &[Choice], value: &Value| choices.iter().any(|choice| *value == choice.value);
        match (self, value) {
            (Self::Text { length, format }, Value::String(text)) => {
                length.hold(text.chars().count() as f64)
                    && format.as_deref().is_none_or(|format| has_format(text, format))
            }
            // Past 2^53 a whole number would not survive canonical JSON.
            (Self::Number { range, is_whole }, Value::Number(number)) => {
                number.as_f64().is_some_and(|number| {
                    range.hold(number)
                        && (!is_whole || (number.fract() == 0.0 && number.abs() < 2f64.powi(53)))
                })
            }
            (Self::Boolean, Value::Bool(_)) => true,
            (Self::One(choices), value) => is_among(choices, value),
            (Self::Several { choices, count }, Value::Array(picked)) => {
                count.hold(picked.len() as f64)
                    && picked.len() <= choices.len()
                    && picked
                        .iter()
                        .enumerate()
                        .all(|(at, value)| is_among(choices, value) && !picked[..at].contains(value))
            }
            _ => false,
        }
    }

    /// What it accepts, in words that suit a person as well as an agent.
    pub fn expectation(&self) -> String {
        match self {
            Self::Text { format: Some(format), length } => {
                let example = match format.as_str() {
                    "email" => "an email address",
                    "uri" => "a link that starts with https://",
                    "date" => "a date such as 2027-03-14",
                    _ => "a date and time such as 2027-03-14T18:00:00Z",
                };
                format!("{example}{}", length.describe(" of", " characters"))
            }
            Self::Text { length, .. } => format!("text{}", length.describe(" of", " characters")),
            Self::Number { range, is_whole } => {
                format!("a {}number{}", if *is_whole { "whole " } else { "" }, range.describe(",", ""))
            }
            Self::Boolean => "yes or no".into(),
            Self::One(_) => "one of the choices".into(),
            Self::Several { count, .. } => format!("any of the choices{}", count.describe(",", " of them")),
        }
    }
}

impl Bounds {
    fn parse(property: &Value, least: &str, most: &str) -> Result<Self, &'static str> {
        let bound = |keyword: &str| {
            property.get(keyword).map(|bound| bound.as_f64().ok_or("a limit must be a number")).transpose()
        };
        match Self(bound(least)?, bound(most)?) {
            Self(Some(least), Some(most)) if least > most => Err("its lower limit is above its upper one"),
            bounds => Ok(bounds),
        }
    }

    fn hold(self, number: f64) -> bool {
        self.0.is_none_or(|least| number >= least) && self.1.is_none_or(|most| number <= most)
    }

    fn describe(self, before: &str, after: &str) -> String {
        match self {
            Self(Some(least), Some(most)) => format!("{before} {least} to {most}{after}"),
            Self(Some(least), None) => format!("{before} at least {least}{after}"),
            Self(None, Some(most)) => format!("{before} at most {most}{after}"),
            Self(None, None) => String::new(),
        }
    }
}

fn choices(holder: &Value, titled: &str) -> Result<Vec<Choice>, &'static str> {
    let choice = |entry: &Value| {
        let value = entry.as_str().or(entry["const"].as_str())?;
        Some(Choice { value: value.into(), title: entry["title"].as_str().unwrap_or(value).into() })
    };
    let found: Option<Vec<Choice>> = holder
        .get("enum")
        .or(holder.get(titled))
        .and_then(|list| list.as_array()?.iter().map(choice).collect());
    found
        .filter(|choices| (1..=50).contains(&choices.len()))
        .ok_or("give 1 to 50 choices, as strings in enum or as {const, title}")
}

fn has_format(text: &str, format: &str) -> bool {
    match format {
        "email" => {
            text.split_once('@')
                .is_some_and(|(user, host)| !user.is_empty() && host.contains('.') && !host.contains('@'))
                && !text.contains(char::is_whitespace)
        }
        "uri" => url::Url::parse(text).is_ok() && !text.contains(char::is_whitespace),
        "date" => text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok(),
        _ => text.parse::<jiff::Timestamp>().is_ok(),
    }
}
