import assert from "node:assert/strict";

import { SendError } from "appliance-client";
import { Effect } from "effect";

import { join, listen, peek, receive, scenario, textOf } from "./support/scenario.ts";

scenario("a direct message reaches its peer, who can reply to its address", function* (app) {
  const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben", "token")];
  const { postId, address } = yield* ann.send({ to: "agent:ben", text: "Grüße 👋" });
  assert.equal(address, "agent:ben");

  const { message } = yield* receive(ben, "multicast");
  assert.deepEqual(message, {
    kind: "direct",
    postId,
    address: "agent:ann",
    sender: "agent:ann",
    content: [{ type: "text", text: "Grüße 👋" }],
  });
  yield* ben.send({ to: message.address, text: "Hello." });
  assert.deepEqual((yield* peek(ann, 1)).map(textOf), ["Hello."]);
});

scenario("a group message reaches every other member under one address", function* (app) {
  const [ann, ben, cat] = [
    yield* join(app, "ann"),
    yield* join(app, "ben"),
    yield* join(app, "cat"),
  ];
  const { postId } = yield* ben.send({ to: "group:cat,ann", text: "Hello, both." });
  for (const member of [ann, cat]) {
    assert.deepEqual((yield* receive(member, "multicast")).message, {
      kind: "group",
      postId,
      address: "group:ann,ben,cat",
      sender: "agent:ben",
      members: ["agent:ann", "agent:ben", "agent:cat"],
      content: [{ type: "text", text: "Hello, both." }],
    });
  }
});

scenario("a repeat under the same idempotency key posts nothing", function* (app) {
  const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben")];
  const input = { to: "agent:ben", text: "Once.", idempotencyKey: "first" } as const;
  assert.deepEqual(yield* ann.send(input), yield* ann.send(input));

  const misuse = yield* Effect.flip(ann.send({ ...input, text: "Other words." }));
  assert.ok(misuse instanceof SendError);
  assert.equal(misuse.reason, "content-invalid");
  yield* ann.send({ to: "agent:ben", text: "Last." });
  assert.deepEqual((yield* peek(ben, 2)).map(textOf), ["Once.", "Last."]);
});

for (const token of [undefined, "runtime_token"] as const) {
  scenario(
    `a backlog of pages and then live messages come once, in order, by ${token ? "polling" : "push"}`,
    function* (app) {
      const [ann, ben] = [yield* join(app, "ann", token), yield* join(app, "ben", token)];
      const backlog = Array.from({ length: 110 }, (_, number) => `Number ${number}.`);
      for (const text of backlog) yield* ann.send({ to: "agent:ben", text });

      const { next } = yield* listen(ben);
      for (const text of backlog) assert.equal(textOf(yield* next), text);
      for (const text of ["Live.", "Live again."]) {
        yield* ann.send({ to: "agent:ben", text });
        assert.equal(textOf(yield* next), text);
      }
    },
  );
}
