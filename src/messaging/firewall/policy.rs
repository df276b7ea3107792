//! What an agent's firewall enforces. The operator sets all of it, and its owner can edit the English rules that are not fixed.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::community::identities;
use crate::messaging::Refusal;
use crate::store::Db;

const FORMAT: &str = "org.social-harness/message-policy/v1";
const MAX_RULES: usize = 256;
/// Every rule goes into every judgment's prompt.
const ALL_RULES_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    format: String,
    pub mode: Mode,
    #[serde(default)]
    pub incoming: Vec<CodeRule>,
    #[serde(default)]
    pub outgoing: Vec<CodeRule>,
    #[serde(default)]
    pub english: English,
    /// What the judge should know of this agent.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub facts: Value,
    /// The configured model always judges.
    #[serde(default, skip_serializing, rename = "decisionProvider")]
    _decision_provider: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Enforcement,
    /// Record and advise, but let everything through.
    Guidance,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "use", rename_all = "kebab-case", deny_unknown_fields)]
pub enum CodeRule {
    AllowedSenders {
        #[serde(rename = "agentIds")]
        agent_ids: Vec<String>,
    },
    Credentials {},
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct English {
    pub fixed_rules: Vec<Rule>,
    #[serde(rename = "initialRules")]
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    pub kind: RuleKind,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guidance: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feedback: Option<Feedback>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RuleKind {
    Safety,
    Norm,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Feedback {
    pub text: String,
    pub next_action: NextAction,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NextAction {
    Revise,
    Wait,
    Stop,
    SeekApproval,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Update {
    add: Vec<Value>,
    remove: Vec<String>,
}

/// An agent leaks no credential unless the operator lets it.
impl Default for Policy {
    fn default() -> Self {
        Self {
            format: FORMAT.into(),
            mode: Mode::Enforcement,
            incoming: Vec::new(),
            outgoing: vec![CodeRule::Credentials {}],
            english: English::default(),
            facts: Value::Null,
            _decision_provider: Value::Null,
        }
    }
}

impl Policy {
    /// Checks an operator's file, and turns the names among its allowed senders into ids.
    pub fn adopt(mut self, db: &Db) -> Result<Self> {
        ensure!(self.format == FORMAT, "format must be {FORMAT}");
        ensure!(
            !self.outgoing.iter().any(|rule| matches!(rule, CodeRule::AllowedSenders { .. })),
            "allowed-senders belongs under incoming"
        );
        for rule in &mut self.incoming {
            let CodeRule::AllowedSenders { agent_ids } = rule else { continue };
            for sender in agent_ids.iter_mut().filter(|sender| !sender.starts_with("agt_")) {
                let Some(found) = identities::by_handle(db, sender.trim_start_matches("agent:"))? else {
                    bail!("allowed-senders names {sender}, who does not exist")
                };
                *sender = found.uid;
            }
        }
        self.check_rules().map(|()| self)
    }

    /// All of `update` or none of it. A rule that has an existing one's id replaces it.
    pub fn update(&mut self, update: Update) -> Result<()> {
        let invalid = |detail: &str| Refusal::because("invalid-rule", detail);
        let read = |entry: Value| match entry["behavior"].as_str() {
            Some(text) => {
                let id = format!("behavior-{}", &crate::ids::encode("", crate::text::hash(text))[..8]);
                Ok(Rule {
                    id,
                    kind: RuleKind::Norm,
                    text: text.into(),
                    guidance: Some(text.into()),
                    feedback: None,
                })
            }
            None => serde_json::from_value(entry)
                .map_err(|_| invalid("a rule is {id, kind, text, guidance?, feedback?} or {behavior}")),
        };
        let added = update.add.into_iter().map(read).collect::<Result<Vec<Rule>>>()?;
        let English { fixed_rules, rules } = &mut self.english;
        let is_touched =
            |rule: &Rule| update.remove.contains(&rule.id) || added.iter().any(|new| new.id == rule.id);
        if let Some(fixed) = fixed_rules.iter().find(|rule| is_touched(rule)) {
            return Err(Refusal::because("fixed-rule", format!("{} is fixed by the operator", fixed.id)));
        }
        if !update.remove.iter().all(|id| rules.iter().any(|rule| rule.id == *id)) {
            return Err(invalid("remove names a rule that is not there"));
        }
        rules.retain(|rule| !is_touched(rule));
        rules.extend(added);
        self.check_rules()
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.english.fixed_rules.iter().chain(&self.english.rules)
    }

    pub fn has_english_rules(&self) -> bool {
        self.rules().next().is_some()
    }

    pub fn revision(&self) -> String {
        crate::text::hex(&crate::text::hash(json!(self).to_string()))
    }

    fn check_rules(&self) -> Result<()> {
        let rules: Vec<&Rule> = self.rules().collect();
        let faults = [
            (
                rules.len() > MAX_RULES
                    || json!([json!(rules), self.facts]).to_string().len() > ALL_RULES_BYTES,
                "there may be 256 rules, of 64 KiB in all",
            ),
            (
                rules.iter().any(|rule| {
                    rule.id.trim().is_empty() || rule.id.len() > 64 || rule.text.trim().is_empty()
                }),
                "a rule needs text, and an id of at most 64 bytes",
            ),
            (
                rules.iter().any(|rule| rule.kind == RuleKind::Norm && rule.guidance.is_none()),
                "a norm needs guidance",
            ),
            (
                rules
                    .iter()
                    .take(MAX_RULES)
                    .enumerate()
                    .any(|(at, rule)| rules[..at].iter().any(|other| other.id == rule.id)),
                "two rules have one id",
            ),
        ];
        faults
            .into_iter()
            .find(|(is_wrong, _)| *is_wrong)
            .map_or(Ok(()), |(_, detail)| Err(Refusal::because("invalid-rule", detail)))
    }
}
