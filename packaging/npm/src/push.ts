// Listening by push: the server says that something is pending, and the inbox says what.

import { Chunk, Effect, Fiber, Option, Queue, Schedule, Schema, Stream } from "effect";

import type { Connection } from "./connection.ts";
import { Entry, type InboundDelivery, toDelivery } from "./delivery.ts";
import type { Failure } from "./failure.ts";

export const PENDING_EVENT = "org.social-harness/inbox.pending";

/** Three missed heartbeats. */
const SILENCE = "60 seconds";
/** The SDK gives every request a timer, and this is the longest that a timer runs: 24 days. */
const LONGEST_MS = 2 ** 31 - 1;
/** The server frees a listener's place a moment after it hangs up, and that may have been us. */
const HANDOVER = { schedule: Schedule.spaced("50 millis"), times: 6 };

const Page = Schema.Struct({
  items: Schema.Array(Schema.Struct({ deliveryToken: Schema.String, ...Entry.fields })),
  nextCursor: Schema.optional(Schema.String),
});

const decodeTermination = Schema.decodeUnknownOption(
  Schema.Struct({
    error: Schema.Struct({
      message: Schema.String,
      data: Schema.Struct({ reason: Schema.String }),
    }),
  }),
);

export const listenByPush = (connection: Connection): Stream.Stream<InboundDelivery, Failure> =>
  Stream.unwrapScoped(
    Effect.gen(function* () {
      // News that comes while the host is busy needs only one more reading of the inbox.
      const news = yield* Queue.sliding<void>(1);
      const subscription = yield* Effect.forkScoped(subscribe(connection, news));
      let emitted = new Set<string>();

      const readNew = Stream.suspend(() => {
        // Only what is still pending can come again, so the rest is forgotten.
        const before = emitted;
        emitted = new Set();
        return readInbox(connection).pipe(
          Stream.filter(({ deliveryToken }) => {
            emitted.add(deliveryToken);
            return !before.has(deliveryToken);
          }),
        );
      });
      return Stream.repeatEffect(Effect.raceFirst(Fiber.join(subscription), Queue.take(news))).pipe(
        Stream.flatMap(() => readNew),
        Stream.map((entry) => toDelivery(connection, entry.deliveryToken, entry)),
      );
    }),
  );

/** Holds the event stream open, and only ever ends by failing. */
const subscribe = (connection: Connection, news: Queue.Enqueue<void>) =>
  Effect.gen(function* () {
    const notifications = yield* connection.notifications;
    const hear = Queue.take(notifications).pipe(
      Effect.timeoutFail({
        duration: SILENCE,
        onTimeout: () => lost("the server has gone silent"),
      }),
      Effect.flatMap(({ method, params }): Effect.Effect<unknown, Failure> => {
        switch (method) {
          case "notifications/events/active":
          case "notifications/events/event":
            return Queue.offer(news, undefined);
          case "notifications/events/terminated":
            return Effect.fail(toTermination(params));
          default:
            return Effect.void;
        }
      }),
    );
    const hold = connection
      .request(
        "events/stream",
        { name: PENDING_EVENT, arguments: {}, cursor: null },
        Schema.Unknown,
        { timeoutMs: LONGEST_MS },
      )
      .pipe(
        Effect.retry({ ...HANDOVER, while: ({ data }) => data?.reason === "already-listening" }),
        // A `terminated` just before the end says why, so it gets the time to be heard first.
        Effect.zipRight(
          Effect.delay(Effect.fail(lost("the server ended the stream")), "50 millis"),
        ),
      );
    return yield* Effect.raceFirst(Effect.forever(hear), hold);
  }).pipe(Effect.scoped);

const readInbox = (connection: Connection) =>
  Stream.paginateChunkEffect<{ cursor?: string }, (typeof Page.Type.items)[number], Failure, never>(
    {},
    (input) =>
      Effect.map(connection.tool("read_inbox", input, Page), ({ items, nextCursor }) => [
        Chunk.fromIterable(items),
        Option.map(Option.fromNullable(nextCursor), (cursor) => ({ cursor })),
      ]),
  );

const lost = (detail: string): Failure => ({ kind: "lost", detail });

const toTermination = (params: unknown): Failure =>
  Option.match(decodeTermination(params), {
    onNone: () => lost("the server ended the stream"),
    onSome: ({ error }) => ({ kind: "refused", detail: error.message, data: error.data }),
  });
