// The MCP SDK behind Effects: requests with decoded replies, and the server's notifications.

import {
  Client,
  isJSONRPCRequest,
  type Notification,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import { Effect, Queue, Schema, type Scope } from "effect";

import { BROKEN_OFF, type Failure, toFailure } from "./failure.ts";

type Fields = Readonly<Record<string, unknown>>;

/** Only in this revision does dropping a reply cancel its request, which is what frees a listener's place. */
const PROTOCOL = "2026-07-28";
const TIMEOUT_MS = 30_000;
const Anything = Schema.standardSchemaV1(Schema.Unknown);

export interface CallOptions {
  readonly meta?: Fields;
  readonly timeoutMs?: number;
}

export interface Connection {
  request<A, I>(
    method: string,
    params: Fields,
    reply: Schema.Schema<A, I>,
    options?: CallOptions,
  ): Effect.Effect<A, Failure>;
  tool<A, I>(
    name: string,
    input: Fields,
    reply: Schema.Schema<A, I>,
    options?: CallOptions,
  ): Effect.Effect<A, Failure>;
  /** Everything that the server announces while the scope is open. One taker at a time. */
  readonly notifications: Effect.Effect<Queue.Dequeue<Notification>, never, Scope.Scope>;
}

export const connect = (
  url: URL,
  token: string | undefined,
): Effect.Effect<Connection, Failure, Scope.Scope> =>
  Effect.gen(function* () {
    const client = new Client(
      { name: "appliance-client", version: "0.1.0" },
      { versionNegotiation: { mode: { pin: PROTOCOL } } },
    );
    const headers = token === undefined ? {} : { authorization: `Bearer ${token}` };
    const transport = new Transport(url, { requestInit: { headers } });
    yield* Effect.addFinalizer(() => Effect.promise(() => transport.close()));
    yield* Effect.tryPromise({
      try: (signal) => client.connect(transport, { signal, timeout: TIMEOUT_MS }),
      catch: toFailure,
    });

    const request: Connection["request"] = (method, params, reply, options = {}) =>
      Effect.tryPromise({
        try: (signal) =>
          client.request({ method, params: { ...params, _meta: { ...options.meta } } }, Anything, {
            signal,
            timeout: options.timeoutMs ?? TIMEOUT_MS,
          }),
        catch: toFailure,
      }).pipe(Effect.flatMap(decode(reply)));

    return {
      request,
      tool: (name, input, reply, options) =>
        request(
          "tools/call",
          { name, arguments: input },
          Schema.Struct({ structuredContent: Schema.Unknown }),
          options,
        ).pipe(Effect.flatMap(({ structuredContent }) => decode(reply)(structuredContent))),
      notifications: Effect.acquireRelease(
        Effect.tap(Queue.unbounded<Notification>(), (queue) => {
          client.fallbackNotificationHandler = async (notification) => {
            queue.unsafeOffer(notification);
          };
        }),
        Queue.shutdown,
      ),
    };
  });

const decode =
  <A, I>(schema: Schema.Schema<A, I>) =>
  (value: unknown) =>
    Effect.mapError(Schema.decodeUnknown(schema)(value), (error): Failure => ({
      kind: "garbled",
      detail: error.message,
    }));

/** Fails a request as soon as its streamed reply breaks off. The SDK would wait out the timeout. */
class Transport extends StreamableHTTPClientTransport {
  override send(...[message, options]: Parameters<StreamableHTTPClientTransport["send"]>) {
    if (!isJSONRPCRequest(message)) return super.send(message, options);
    const error = { code: BROKEN_OFF, message: "the connection was closed" };
    // After a whole reply the id is no longer awaited, and the SDK drops this second one.
    const onRequestStreamEnd = () => this.onmessage?.({ jsonrpc: "2.0", id: message.id, error });
    return super.send(message, { ...options, onRequestStreamEnd });
  }
}
