// `send_message`, with its refusals as closed errors.

import { ProtocolErrorCode } from "@modelcontextprotocol/client";
import { Effect, Option, Schema } from "effect";

import type { Connection } from "./connection.ts";
import { CollectiveError, FirewallSendError, SendError } from "./errors.ts";
import type { Failure } from "./failure.ts";
import { type SendInput, SendResult } from "./outbound.ts";

/** The firewall's model may take 150 seconds. */
const TIMEOUT_MS = 180_000;

export interface SendOptions {
  /** With `inbound`, a refused question or answer is an `operationFailed` item instead of an error. */
  readonly failureDelivery?: "result" | "inbound";
}

export type SendFailure = SendError | CollectiveError | FirewallSendError;

export const send = (
  connection: Connection,
  input: SendInput,
  options: SendOptions = {},
): Effect.Effect<SendResult, SendFailure> =>
  connection
    .tool("send_message", { input }, SendResult, {
      meta: { "org.social-harness/send": options },
      timeoutMs: TIMEOUT_MS,
    })
    .pipe(Effect.mapError(toSendFailure));

const decodeRefusal = Schema.decodeUnknownOption(
  Schema.Union(SendError, CollectiveError, FirewallSendError),
);

const TAGS = new Map<unknown, SendFailure["_tag"]>([
  ["collective-failed", "CollectiveError"],
  ["firewall-refused", "FirewallSendError"],
]);

function toSendFailure({ kind, detail, code, data }: Failure): SendFailure {
  if (kind === "unreached") return new SendError({ reason: "network-unavailable", detail });
  if (kind !== "refused") return new SendError({ reason: "outcome-unknown", detail });
  return Option.getOrElse(
    decodeRefusal({ detail, ...data, _tag: TAGS.get(data?.reason) ?? "SendError" }),
    // Until an agent is registered, the server says that it has no such tool.
    () =>
      new SendError({
        reason: code === ProtocolErrorCode.InvalidParams ? "not-registered" : "version-mismatch",
        detail,
      }),
  );
}
