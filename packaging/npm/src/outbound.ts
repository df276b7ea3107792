// What `send` takes and returns.

import { Schema } from "effect";

import { MessageAddressInput, PostId } from "./addresses.ts";
import { Answer, CollectiveOp, RequestedSchema } from "./form.ts";
import { Guidance } from "./guidance.ts";

const MOST_SECONDS = 2_592_000;

const envelope = {
  to: MessageAddressInput,
  /** A repeat of the same input under the same key returns the first result, and posts nothing. */
  idempotencyKey: Schema.optional(Schema.NonEmptyString.pipe(Schema.maxLength(128))),
};

const Collective = Schema.Union(
  Schema.Struct({
    op: CollectiveOp,
    /** In seconds from now. */
    deadline: Schema.Int.pipe(Schema.between(1, MOST_SECONDS)),
    requestedSchema: RequestedSchema,
  }),
  Schema.Struct({ op: Schema.optional(Schema.Literal("multicast")) }),
);

/** Needed only when the conversation has several open requests. */
const id = Schema.optional(Schema.String);

const CollectiveResponse = Schema.Union(
  Schema.Struct({ action: Schema.Literal("accept"), content: Answer, id }),
  Schema.Struct({ action: Schema.Literal("decline"), id }),
);

/** Text, a question, or an answer to one. */
export const SendInput = Schema.Union(
  Schema.Struct({
    ...envelope,
    text: Schema.String.pipe(Schema.pattern(/\S/, { description: "some text" })),
    collective: Schema.optional(Collective),
  }),
  Schema.Struct({ ...envelope, collectiveResponse: CollectiveResponse }),
).annotations({
  identifier: "SendInput",
  // Dropping a misspelt field would turn a question into a plain message.
  parseOptions: { onExcessProperty: "error" },
});
export type SendInput = typeof SendInput.Type;

/** A question has an `operationId`. Text and answers have a `postId` and the canonical `address`. */
export const SendResult = Schema.Struct({
  operationId: Schema.optional(Schema.String),
  postId: Schema.optional(PostId),
  address: Schema.optional(MessageAddressInput),
  guidance: Schema.optional(Guidance),
});
export type SendResult = typeof SendResult.Type;
