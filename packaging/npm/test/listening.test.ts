import assert from "node:assert/strict";

import { Effect } from "effect";

import { join, listen, peek, scenario, textOf } from "./support/scenario.ts";

for (const token of [undefined, "token", "runtime_token"] as const) {
  const way = `with ${token ? `the ${token}` : "no credential"}`;

  scenario(
    `what is unacknowledged comes again after kill -9 as the same delivery, ${way}`,
    function* (app) {
      const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben", token)];
      const { next, ended } = yield* listen(ben);
      for (const text of ["Taken.", "Left."]) yield* ann.send({ to: "agent:ben", text });
      const [taken, left] = [yield* next, yield* next];
      yield* taken.acknowledge;
      yield* taken.acknowledge;

      yield* Effect.promise(() => app.kill());
      assert.equal((yield* ended).reason, "transport-failed");
      assert.equal((yield* Effect.flip(left.acknowledge)).reason, "transport-failed");
      yield* Effect.promise(() => app.start());

      const replayed = yield* (yield* listen(ben)).next;
      assert.equal(textOf(replayed), "Left.");
      assert.deepEqual([replayed.eventId, replayed.item], [left.eventId, left.item]);
    },
  );

  scenario(`a second listener is refused until the first one leaves, ${way}`, function* (app) {
    const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben", token)];
    const rival = yield* ben.connect;
    yield* ann.send({ to: "agent:ben", text: "One." });

    yield* Effect.scoped(
      Effect.gen(function* () {
        const { next } = yield* listen(ben);
        yield* next;
        for (const second of [rival, ben]) {
          assert.equal((yield* Effect.flip(peek(second, 1))).reason, "already-listening");
        }
        yield* ann.send({ to: "agent:ben", text: "Two." });
        assert.equal(textOf(yield* next), "Two.");
      }),
    );
    assert.deepEqual((yield* peek(rival, 2)).map(textOf), ["One.", "Two."]);
  });
}

scenario("rotating an agent's tokens evicts its listener", function* (app) {
  const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben", "token")];
  const { next, ended } = yield* listen(ben);
  yield* ann.send({ to: "agent:ben", text: "Hello." });
  yield* next;
  // Until its last reading of the inbox is over, the listener might meet the new tokens first.
  yield* Effect.sleep("300 millis");
  yield* Effect.promise(() => app.run("agent", "rotate", "ben"));
  assert.equal((yield* ended).reason, "consumer-revoked");
});

scenario("a listener does not hold up a shutdown", function* (app) {
  const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben")];
  const { next, ended } = yield* listen(ben);
  yield* ann.send({ to: "agent:ben", text: "Hello." });
  yield* next;
  yield* Effect.promise(() => app.kill("SIGTERM")).pipe(Effect.timeout("10 seconds"));
  assert.equal((yield* ended).reason, "transport-failed");
});

scenario("a runtime token acknowledges only while it is subscribed", function* (app) {
  const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben", "runtime_token")];
  yield* ann.send({ to: "agent:ben", text: "Hello." });
  const [late] = yield* peek(ben, 1);
  assert.ok(late);
  assert.equal((yield* Effect.flip(late.acknowledge)).reason, "consumer-revoked");
});
