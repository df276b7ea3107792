// Items as plain text, for a log or a model's prompt.

import type { Guidance, ResultGuidance } from "./guidance.ts";
import type { Content, InboundItem } from "./inbound.ts";

type Request = Extract<InboundItem, { kind: "collectiveRequest" }>;
type Result = Extract<InboundItem, { kind: "collectiveResult" }>;

/** One part to a line, with data as JSON. */
export const renderContent = (content: Content): string =>
  content.map((part) => (part.type === "text" ? part.text : JSON.stringify(part.value))).join("\n");

/** `howToAnswer` tells the reader how your host takes an answer. */
export const renderCollectiveRequest = (
  item: Request,
  howToAnswer: string,
  guidance?: Guidance | ResultGuidance,
): string =>
  [
    `${item.from} asks (${item.op}): ${item.question}`,
    `Answer to ${item.to} by ${new Date(item.deadlineAt).toISOString()}, in this form: ${JSON.stringify(item.requestedSchema)}`,
    howToAnswer,
    ...(guidance ? [renderLocalGuidance(guidance)] : []),
  ].join("\n");

export function renderCollectiveResult({ op, question, outcomes }: Result): string {
  const asked = typeof question === "string" ? question : `withheld (${question.reason})`;
  const lines = outcomes.map(({ member, outcome }) => `${member}: ${renderOutcome(outcome)}`);
  return [`Result (${op}): ${asked}`, ...lines].join("\n");
}

/** Only the rules' own words: a peer's text must never pass for the firewall's advice. */
export function renderLocalGuidance(guidance: Guidance | ResultGuidance): string {
  const lines =
    "answers" in guidance
      ? [
          ...(guidance.question ? advise(guidance.question, "On the question: ") : []),
          ...guidance.answers.flatMap((answer) =>
            advise(answer, `On the answer of ${answer.member}: `),
          ),
        ]
      : advise(guidance, "");
  return ["Guidance from your own firewall:", ...lines].join("\n");
}

const advise = ({ instructions }: Guidance, topic: string) =>
  instructions.map(
    ({ instruction, uncertain }) =>
      `- ${topic}${instruction}${uncertain ? " (this may not apply)" : ""}`,
  );

function renderOutcome(outcome: Result["outcomes"][number]["outcome"]): string {
  switch (outcome.kind) {
    case "answered":
      return JSON.stringify(outcome.content);
    case "declined":
      return "declined";
    case "no-answer":
      return "no answer";
    case "invalid":
    case "withheld":
      return `${outcome.kind} (${outcome.reason})`;
  }
}
