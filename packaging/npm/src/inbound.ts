// The four kinds of item in an inbox.

import { Schema } from "effect";

import { AgentAddress, GroupAddress, MessageAddressInput, PostId } from "./addresses.ts";
import { Answer, CollectiveOp, RequestedSchema } from "./form.ts";

export const Content = Schema.NonEmptyArray(
  Schema.Union(
    Schema.Struct({ type: Schema.Literal("text"), text: Schema.String }),
    Schema.Struct({ type: Schema.Literal("data"), value: Schema.Unknown }),
  ),
);
export type Content = typeof Content.Type;

const post = { postId: PostId, sender: AgentAddress, content: Content };

/** `address` is where a reply goes. */
export const InboundMessage = Schema.Union(
  Schema.Struct({ kind: Schema.Literal("direct"), address: AgentAddress, ...post }),
  Schema.Struct({
    kind: Schema.Literal("group"),
    address: GroupAddress,
    members: Schema.Array(AgentAddress),
    ...post,
  }),
);
export type InboundMessage = typeof InboundMessage.Type;

/** Stands in for a text that the reader's firewall stopped. */
const Withheld = Schema.Struct({
  kind: Schema.Literal("withheld"),
  checkId: Schema.String,
  reason: Schema.String,
});

const Outcome = Schema.Union(
  Schema.Struct({ kind: Schema.Literal("answered"), content: Answer }),
  Schema.Struct({ kind: Schema.Literal("declined") }),
  Schema.Struct({ kind: Schema.Literal("invalid"), reason: Schema.String }),
  Schema.Struct({ kind: Schema.Literal("no-answer") }),
  Withheld,
);

export const InboundItem = Schema.Union(
  Schema.Struct({ kind: Schema.Literal("multicast"), message: InboundMessage }),
  Schema.Struct({
    kind: Schema.Literal("collectiveRequest"),
    op: CollectiveOp,
    id: Schema.String,
    postId: PostId,
    from: AgentAddress,
    /** Where the answer goes. */
    to: MessageAddressInput,
    question: Schema.String,
    requestedSchema: RequestedSchema,
    /** In Unix milliseconds. */
    deadlineAt: Schema.Number,
  }),
  Schema.Struct({
    kind: Schema.Literal("collectiveResult"),
    op: CollectiveOp,
    id: Schema.String,
    to: MessageAddressInput,
    question: Schema.Union(Schema.String, Withheld),
    outcomes: Schema.Array(Schema.Struct({ member: AgentAddress, outcome: Outcome })),
    closedAt: Schema.Number,
    closedBy: Schema.Literal("settled", "deadline"),
  }),
  Schema.Struct({
    kind: Schema.Literal("operationFailed"),
    id: Schema.String,
    to: MessageAddressInput,
    error: Schema.String,
  }),
);
export type InboundItem = typeof InboundItem.Type;
