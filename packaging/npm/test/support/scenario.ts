// Tests as Effect generators, each against a server of its own.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  acquireHarnessEndpoint,
  type HarnessEndpoint,
  type InboundDelivery,
  type InboundItem,
  renderContent,
} from "appliance-client";
import { Chunk, Effect, Queue, type Scope, Stream } from "effect";
import type { YieldWrap } from "effect/Utils";

import { Appliance } from "./appliance.ts";

type Steps = Generator<YieldWrap<Effect.Effect<unknown, unknown, Scope.Scope>>, void, never>;

export function scenario(
  claim: string,
  steps: (app: Appliance) => Steps,
  settings: Record<string, string> = {},
): void {
  test(claim, async (context) => {
    const app = await Appliance.create(settings);
    context.after(() => app.destroy());
    await app.start();
    await Effect.runPromise(
      Effect.gen(() => steps(app)).pipe(Effect.scoped, Effect.timeout("40 seconds")),
    );
  });
}

/** Adds an agent, and connects to it by its own port or with one of its tokens. */
export const join = (app: Appliance, name: string, token?: "token" | "runtime_token") =>
  Effect.gen(function* () {
    const agent = yield* Effect.promise(() => app.add(name));
    const connect = acquireHarnessEndpoint(new URL(token ? agent.url : agent.local_url), {
      credential: token && agent[token],
    });
    return { ...(yield* connect), connect };
  });

/** Subscribes for just long enough to get `count` deliveries, and acknowledges none. */
export const peek = (endpoint: HarnessEndpoint, count: number) =>
  endpoint.messages.pipe(Stream.take(count), Stream.runCollect, Effect.map(Chunk.toArray));

/** Subscribes until the scope closes. `ended` is the error that ends the subscription sooner. */
export const listen = (endpoint: HarnessEndpoint) =>
  Effect.gen(function* () {
    const queue = yield* Queue.unbounded<InboundDelivery>();
    const fiber = yield* Effect.forkScoped(
      Stream.runForEach(endpoint.messages, (delivery) => queue.offer(delivery)),
    );
    const next = Effect.raceFirst(queue.take, Effect.zipRight(fiber, Effect.never));
    return { next, ended: Effect.flip(fiber) };
  });

/** Takes the oldest item, which must be of `kind`, and acknowledges it. */
export const receive = <Kind extends InboundItem["kind"]>(endpoint: HarnessEndpoint, kind: Kind) =>
  Effect.gen(function* () {
    const { item, acknowledge } = yield* (yield* listen(endpoint)).next;
    yield* acknowledge;
    assert.equal(item.kind, kind);
    return item as Extract<InboundItem, { kind: Kind }>;
  }).pipe(Effect.scoped);

export function textOf({ item }: InboundDelivery): string {
  assert.equal(item.kind, "multicast");
  return renderContent(item.message.content);
}
