// What an agent's own firewall advises about a message that it let through.

import { Schema } from "effect";

export const Guidance = Schema.Struct({
  checkId: Schema.String,
  subjects: Schema.Array(
    Schema.Struct({
      id: Schema.String,
      sender: Schema.String,
      recipients: Schema.Array(Schema.String),
      text: Schema.String,
    }),
  ),
  instructions: Schema.Array(
    Schema.Struct({
      middlewareId: Schema.String,
      ruleId: Schema.String,
      instruction: Schema.String,
      expectation: Schema.optional(Schema.Literal("required", "permitted", "wait", "none")),
      subjects: Schema.optional(Schema.Array(Schema.String)),
      uncertain: Schema.optional(
        Schema.Struct({ choice: Schema.String, probability: Schema.Number }),
      ),
    }),
  ),
});
export type Guidance = typeof Guidance.Type;

/** A collective's question and each of its answers are checked alone. */
export const ResultGuidance = Schema.Struct({
  question: Schema.optional(Guidance),
  answers: Schema.Array(Schema.Struct({ ...Guidance.fields, member: Schema.String })),
});
export type ResultGuidance = typeof ResultGuidance.Type;
