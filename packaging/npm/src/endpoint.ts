// Connects to one agent's endpoint, and picks the way of listening that its credential allows.

import { Effect, Redacted, Schema, type Scope, Stream } from "effect";

import { connect } from "./connection.ts";
import type { InboundDelivery } from "./delivery.ts";
import { ConnectError, ListenError } from "./errors.ts";
import type { Failure } from "./failure.ts";
import type { SendInput, SendResult } from "./outbound.ts";
import { ITEM_EVENT, listenByPolling } from "./poll.ts";
import { listenByPush, PENDING_EVENT } from "./push.ts";
import { send, type SendFailure, type SendOptions } from "./send.ts";

export interface HarnessEndpoint {
  /** Resolves once the post is certified. Each call is a new post, unless it repeats an `idempotencyKey`. */
  readonly send: (
    input: SendInput,
    options?: SendOptions,
  ) => Effect.Effect<SendResult, SendFailure>;
  /** Everything unacknowledged, oldest first, and then whatever arrives. One subscription at a time. */
  readonly messages: Stream.Stream<InboundDelivery, ListenError>;
}

export interface EndpointOptions {
  /** The agent's owner token or runtime token. Its own loopback port needs neither. */
  readonly credential?: string | Redacted.Redacted | undefined;
}

const Events = Schema.Struct({
  events: Schema.Array(
    Schema.Struct({ name: Schema.String, delivery: Schema.Array(Schema.String) }),
  ),
});

/** By preference. */
const WAYS = [
  { event: PENDING_EVENT, mode: "push", listen: listenByPush },
  { event: ITEM_EVENT, mode: "poll", listen: listenByPolling },
];

/** The endpoint works until the scope closes, and outlives a restart of the server. */
export const acquireHarnessEndpoint = (
  url: URL,
  { credential }: EndpointOptions = {},
): Effect.Effect<HarnessEndpoint, ConnectError, Scope.Scope> =>
  Effect.gen(function* () {
    const token = credential === undefined ? undefined : yield* toToken(credential);
    const connection = yield* Effect.mapError(connect(url, token), toConnectError);
    const { events } = yield* Effect.mapError(
      connection.request("events/list", {}, Events),
      toConnectError,
    );
    const way = WAYS.find(({ event, mode }) =>
      events.some(({ name, delivery }) => name === event && delivery.includes(mode)),
    );
    if (way === undefined) {
      return yield* new ConnectError({
        reason: "incompatible-daemon",
        detail: "the server offers no inbox events",
      });
    }
    return {
      send: (input, options) => send(connection, input, options),
      messages: exclusive(Stream.mapError(way.listen(connection), toListenError)),
    };
  });

/** `fetch` would refuse a malformed header too, but would quote the secret in its error. */
function toToken(credential: string | Redacted.Redacted): Effect.Effect<string, ConnectError> {
  const token = (typeof credential === "string" ? credential : Redacted.value(credential)).trim();
  return /^[!-~]+$/.test(token)
    ? Effect.succeed(token)
    : new ConnectError({ reason: "transport-failed", detail: "the credential is not a token" });
}

/** A second subscription is refused here, before it can take the first one's notifications. */
function exclusive<A>(stream: Stream.Stream<A, ListenError>): Stream.Stream<A, ListenError> {
  let isListening = false;
  const enter = Effect.suspend(() => {
    if (isListening) return new ListenError({ reason: "already-listening" });
    isListening = true;
    return Effect.succeed(stream);
  });
  return Stream.unwrapScoped(
    Effect.acquireRelease(enter, () => Effect.sync(() => (isListening = false))),
  );
}

const REASONS = {
  refused: "incompatible-daemon",
  unreached: "transport-failed",
  lost: "transport-failed",
  garbled: "decode-failed",
} as const;

const toConnectError = ({ kind, detail }: Failure) =>
  new ConnectError({ reason: REASONS[kind], detail });

function toListenError({ kind, detail, data }: Failure): ListenError {
  const reason = data?.reason;
  if (reason === "already-listening" || reason === "consumer-revoked")
    return new ListenError({ reason, detail });
  // A store that cannot be read just now is worth another try, as a broken connection is.
  return new ListenError({
    reason: reason === "persistence-failed" ? "transport-failed" : REASONS[kind],
    detail,
  });
}
