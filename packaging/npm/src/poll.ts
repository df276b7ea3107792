// Listening by polling, which is all that a runtime token may do. A lease holds the listener's place.

import { Chunk, Effect, Schedule, Schema, Stream } from "effect";

import type { Connection } from "./connection.ts";
import { Entry, type InboundDelivery, toDelivery } from "./delivery.ts";
import type { Failure } from "./failure.ts";

export const ITEM_EVENT = "org.social-harness/inbox.item";

const CONSUMER = "org.social-harness/consumer";
/** A third of the lease. */
const RENEWAL = "20 seconds";
/** A lease that cannot be released runs out anyway, so it is not worth holding up an exit. */
const RELEASE_TIMEOUT_MS = 2000;

const Lease = Schema.Struct({
  cursor: Schema.String,
  _meta: Schema.Struct({ [CONSUMER]: Schema.Struct({ generation: Schema.String }) }),
});

const Page = Schema.Struct({
  events: Schema.Array(
    Schema.Struct({
      eventId: Schema.String,
      data: Schema.Union(
        Schema.Struct({ kind: Schema.Literal("item"), ...Entry.fields }),
        // Too big for a page.
        Schema.Struct({ kind: Schema.Literal("reference") }),
      ),
    }),
  ),
  cursor: Schema.String,
  hasMore: Schema.Boolean,
  nextPollMs: Schema.Number,
});

export const listenByPolling = (connection: Connection): Stream.Stream<InboundDelivery, Failure> =>
  Stream.unwrapScoped(
    Effect.gen(function* () {
      const lease = yield* acquireLease(connection);
      const held = { meta: { [CONSUMER]: lease._meta[CONSUMER] } };
      let { cursor } = lease;
      let pauseMs = 0;

      // Polls stop while the host works on an item, and that may outlast the lease.
      // If a renewal fails for good, the next poll reports it.
      yield* Effect.suspend(() =>
        connection.request("events/poll", { ...from(cursor), maxEvents: 1 }, Schema.Unknown, held),
      ).pipe(Effect.ignore, Effect.schedule(Schedule.spaced(RENEWAL)), Effect.forkScoped);

      const nextPage = Effect.gen(function* () {
        yield* Effect.sleep(pauseMs);
        const page = yield* connection.request("events/poll", from(cursor), Page, held);
        cursor = page.cursor;
        pauseMs = page.hasMore ? 0 : page.nextPollMs;
        return Chunk.fromIterable(page.events);
      });
      return Stream.repeatEffectChunk(nextPage).pipe(
        Stream.mapEffect(({ eventId, data }) =>
          Effect.map(
            data.kind === "item"
              ? Effect.succeed(data)
              : connection.tool("read_event", { eventId }, Entry),
            (entry) => toDelivery(connection, eventId, entry, held),
          ),
        ),
      );
    }),
  );

const acquireLease = (connection: Connection) =>
  Effect.acquireRelease(connection.request("events/poll", from(null), Lease), ({ cursor, _meta }) =>
    Effect.ignore(
      connection.request("events/poll", from(cursor), Schema.Unknown, {
        meta: { [CONSUMER]: { ..._meta[CONSUMER], release: true } },
        timeoutMs: RELEASE_TIMEOUT_MS,
      }),
    ),
  );

const from = (cursor: string | null) => ({ name: ITEM_EVENT, arguments: {}, cursor });
