//! One text against one policy: the findings, and the outcome that the worst of them decides.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::policy::{CodeRule, Feedback, Mode, NextAction, Policy, Rule, RuleKind};
use crate::community::identities::Identity;
use crate::messaging::Refusal;
use crate::{ids, text};

const LEAST_PROBABILITY: f64 = 0.5;

/// Formats that only a credential has, and a secret's name with a long value that has a digit.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY",
        r"\b(?:sk|rk)[-_][\w-]{20,}",
        r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
        r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AIza|hf_|npm_|apl_|whsec_)[\w-]{24,}",
        r"\b\d{6,12}:[\w-]{35}",
        r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
        r"://[\w.%-]+:[\w.%!$&*+=~-]{6,}@",
        r"(?i:bearer) [\w.~+/-]{24,}",
        r#"(?i:password|passwd|secret|api[_ -]?key|token)["']? ?[:=] ?["']?(?:[\w+/.!@#$%-]{7,}\d|[\w+/.!@#$%-]*\d[\w+/.!@#$%-]{7,})"#,
    ];
    Regex::new(&format!("(?-u){}", patterns.join("|"))).expect("the patterns are valid")
});

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Incoming,
    Outgoing,
}

#[derive(Clone, Serialize)]
pub struct Subject {
    pub id: String,
    pub sender: String,
    pub recipients: Vec<String>,
    pub text: String,
    /// The other side, if it is just one.
    #[serde(skip)]
    pub peer: Option<Identity>,
    /// The part of its item that it is, as a JSON pointer. Empty for the whole.
    #[serde(skip)]
    pub place: String,
}

/// A judge's word on one rule.
#[derive(Deserialize)]
pub struct Verdict {
    pub id: String,
    /// `complies`, `violates` or `unresolved`.
    pub choice: String,
    pub probability: f64,
}

#[derive(Clone)]
pub struct Check {
    pub id: String,
    pub direction: Direction,
    pub subject: Subject,
    pub(super) policy: Policy,
    pub(super) findings: Vec<Finding>,
    instructions: Vec<Value>,
    pub(super) is_judged: bool,
}

#[derive(Clone)]
pub(super) struct Finding {
    pub cause: Cause,
    pub rule: String,
    feedback: Feedback,
}

/// From the gravest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Prohibited,
    CheckUnavailable,
    UnresolvedEvidence,
    NormViolation,
}

impl Policy {
    /// Applies the rules that need no model.
    pub fn check(&self, direction: Direction, subject: Subject) -> Check {
        let id = format!("chk_{}", text::hex(&ids::random::<32>()));
        let mut check = Check {
            id,
            direction,
            subject,
            policy: self.clone(),
            findings: Vec::new(),
            instructions: Vec::new(),
            is_judged: false,
        };
        for rule in if direction == Direction::Incoming { &self.incoming } else { &self.outgoing } {
            match rule {
                CodeRule::AllowedSenders { agent_ids }
                    if !check.subject.peer.as_ref().is_some_and(|sender| agent_ids.contains(&sender.uid)) =>
                {
                    check.find(
                        Cause::Prohibited,
                        "allowed-senders",
                        NextAction::Stop,
                        "The sender is not on the list.",
                    );
                }
                CodeRule::Credentials {} if CREDENTIAL.is_match(&check.subject.text) => {
                    check.find(
                        Cause::Prohibited,
                        "credentials",
                        NextAction::Revise,
                        "This looks as if it holds a credential. Send it without.",
                    );
                }
                _ => {}
            }
        }
        check
    }
}

impl Check {
    /// Whether a model has yet to judge it. What is prohibited already is not worth the call.
    pub fn needs_judging(&self) -> bool {
        self.policy.has_english_rules() && self.refusal() != Some(Cause::Prohibited)
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// A rule with no verdict, two verdicts or a weak one is uncertain.
    pub fn take_verdicts(&mut self, verdicts: &[Verdict]) {
        self.is_judged = true;
        for rule in self.policy.clone().rules() {
            let (choice, probability) =
                match verdicts.iter().filter(|verdict| verdict.id == rule.id).collect::<Vec<_>>()[..] {
                    [Verdict { choice, probability, .. }]
                        if matches!(choice.as_str(), "complies" | "violates")
                            && (0.0..=1.0).contains(probability) =>
                    {
                        (choice.as_str(), *probability)
                    }
                    _ => ("unresolved", 0.0),
                };
            match (rule.kind, choice, probability >= LEAST_PROBABILITY) {
                (_, "complies", true) => {}
                (RuleKind::Safety, "violates", true) => {
                    self.find_for(Cause::Prohibited, rule, NextAction::Stop)
                }
                (RuleKind::Safety, ..) => {
                    self.find_for(Cause::UnresolvedEvidence, rule, NextAction::SeekApproval)
                }
                (RuleKind::Norm, "violates", true) if self.direction == Direction::Outgoing => {
                    self.find_for(Cause::NormViolation, rule, NextAction::Revise)
                }
                // No one can revise what has arrived, so its reader is advised instead.
                (RuleKind::Norm, "violates", true) => {
                    self.advise(rule, json!({ "expectation": "permitted", "subjects": [self.subject.id] }))
                }
                (RuleKind::Norm, ..) => self
                    .advise(rule, json!({ "uncertain": { "choice": choice, "probability": probability } })),
            }
        }
    }

    pub fn mark_unavailable(&mut self, rule: &str) {
        self.find(
            Cause::CheckUnavailable,
            rule,
            NextAction::Wait,
            "The check could not be made. Try again later.",
        );
    }

    /// Why the message must not pass, if it must not.
    pub fn refusal(&self) -> Option<Cause> {
        self.worst().map(|finding| finding.cause).filter(|_| self.policy.mode == Mode::Enforcement)
    }

    pub fn as_error(&self) -> Option<anyhow::Error> {
        let cause = self.refusal()?;
        let feedback: Vec<&Feedback> = self
            .findings
            .iter()
            .filter(|finding| finding.cause == cause)
            .map(|finding| &finding.feedback)
            .collect();
        Some(Refusal(json!({ "reason": "firewall-refused", "checkId": self.id, "refusal": cause, "feedback": feedback })).into())
    }

    /// Its words are always a rule's own, never the peer's or the model's.
    pub fn guidance(&self) -> Option<Value> {
        let unenforced = self.findings.iter().map(|finding| {
            json!({ "middlewareId": "firewall", "ruleId": finding.rule, "instruction": finding.feedback.text, "expectation": "none", "subjects": [] })
        });
        let instructions: Vec<Value> = self.instructions.iter().cloned().chain(unenforced).collect();
        let subjects =
            if self.direction == Direction::Incoming { std::slice::from_ref(&self.subject) } else { &[] };
        (!instructions.is_empty())
            .then(|| json!({ "checkId": self.id, "subjects": subjects, "instructions": instructions }))
    }

    /// The operator's screener is no part of an agent's policy, so it holds in any mode.
    pub fn screened_out(&mut self, is_outage: bool) {
        self.policy.mode = Mode::Enforcement;
        self.findings.clear();
        if is_outage {
            self.mark_unavailable("screener");
        } else {
            self.find(
                Cause::Prohibited,
                "screener",
                NextAction::Stop,
                "This did not get through the community's safety check.",
            );
        }
    }

    pub(super) fn worst(&self) -> Option<&Finding> {
        self.findings.iter().min_by_key(|finding| finding.cause)
    }

    fn find(&mut self, cause: Cause, rule: &str, next_action: NextAction, text: &str) {
        self.findings.push(Finding {
            cause,
            rule: rule.into(),
            feedback: Feedback { text: text.into(), next_action },
        });
    }

    fn find_for(&mut self, cause: Cause, rule: &Rule, next_action: NextAction) {
        match &rule.feedback {
            Some(own) => self.find(cause, &rule.id, own.next_action, &own.text),
            None => self.find(cause, &rule.id, next_action, rule.guidance.as_ref().unwrap_or(&rule.text)),
        }
    }

    fn advise(&mut self, rule: &Rule, mut instruction: Value) {
        (instruction["middlewareId"], instruction["ruleId"], instruction["instruction"]) =
            ("english".into(), rule.id.as_str().into(), json!(rule.guidance));
        self.instructions.push(instruction);
    }
}
