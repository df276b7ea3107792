// Every way that an endpoint fails. Branch on `_tag` and the closed fields; `detail` is for people.

import { Schema } from "effect";

const detail = Schema.optional(Schema.String);

const explain = (error: { readonly reason: string; readonly detail?: string | undefined }) =>
  error.detail === undefined ? error.reason : `${error.reason}: ${error.detail}`;

export class ConnectError extends Schema.TaggedError<ConnectError>()("ConnectError", {
  reason: Schema.Literal("transport-failed", "incompatible-daemon", "decode-failed"),
  detail,
}) {
  override get message(): string {
    return explain(this);
  }
}

/** Nothing was sent, unless the reason is `delivery-pending` or `outcome-unknown`. */
export class SendError extends Schema.TaggedError<SendError>()("SendError", {
  reason: Schema.Literal(
    "invalid-address",
    "unknown-agent",
    "membership-invalid",
    "content-invalid",
    "not-registered",
    "version-mismatch",
    "certification-unavailable",
    "persistence-failed",
    "network-unavailable",
    "delivery-pending",
    "outcome-unknown",
  ),
  detail,
}) {
  override get message(): string {
    return explain(this);
  }
}

/** A question or an answer was refused. An invalid answer leaves its request open. */
export class CollectiveError extends Schema.TaggedError<CollectiveError>()("CollectiveError", {
  id: Schema.String,
  failure: Schema.Union(
    Schema.Struct({
      kind: Schema.Literal("members-unreachable"),
      members: Schema.Array(
        Schema.Struct({ member: Schema.String, reason: Schema.String, detail }),
      ),
    }),
    Schema.Struct({ kind: Schema.Literal("schema-invalid"), detail: Schema.String }),
    Schema.Struct({
      kind: Schema.Literal("answer-invalid"),
      fields: Schema.Array(
        Schema.Struct({
          field: Schema.String,
          reason: Schema.Literal("missing", "unexpected", "invalid"),
          detail,
        }),
      ),
    }),
    Schema.Struct({
      kind: Schema.Literal(
        "request-none",
        "request-ambiguous",
        "request-answered",
        "request-expired",
        "deadline-passed",
      ),
    }),
  ),
}) {
  override get message(): string {
    return JSON.stringify(this.failure);
  }
}

/** The sender's own firewall stopped the message. */
export class FirewallSendError extends Schema.TaggedError<FirewallSendError>()(
  "FirewallSendError",
  {
    checkId: Schema.String,
    refusal: Schema.Literal(
      "prohibited",
      "unresolved-evidence",
      "check-unavailable",
      "norm-violation",
    ),
    feedback: Schema.Array(
      Schema.Struct({
        nextAction: Schema.Literal("revise", "wait", "stop", "seek-approval"),
        text: Schema.String,
      }),
    ),
  },
) {
  override get message(): string {
    return `${this.refusal}: ${this.feedback.map(({ text }) => text).join(" ")}`;
  }
}

/** The subscription has ended. What it left unacknowledged comes again on the next one. */
export class ListenError extends Schema.TaggedError<ListenError>()("ListenError", {
  reason: Schema.Literal(
    "already-listening",
    "consumer-revoked",
    "incompatible-daemon",
    "transport-failed",
    "decode-failed",
  ),
  detail,
}) {
  override get message(): string {
    return explain(this);
  }
}

export class DeliveryAcknowledgeError extends Schema.TaggedError<DeliveryAcknowledgeError>()(
  "DeliveryAcknowledgeError",
  {
    reason: Schema.Literal(
      "unknown-delivery",
      "delivery-conflict",
      "consumer-revoked",
      "persistence-failed",
      "transport-failed",
    ),
    detail,
  },
) {
  override get message(): string {
    return explain(this);
  }
}
