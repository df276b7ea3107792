import assert from "node:assert/strict";

import { CollectiveError, renderCollectiveRequest, renderCollectiveResult } from "appliance-client";
import { Effect } from "effect";

import { join, receive, scenario } from "./support/scenario.ts";

const requestedSchema = {
  type: "object",
  properties: { day: { type: "string", enum: ["mon", "tue"] } },
  required: ["day"],
};

const question = (op: "gather" | "all_gather", deadline = 60) => ({
  text: "Which day?",
  collective: { op, deadline, requestedSchema },
});
const answer = (day: string) =>
  ({ collectiveResponse: { action: "accept", content: { day } } }) as const;

scenario("a gather brings the answers to its requester", function* (app) {
  const [ann, ben, cat] = [
    yield* join(app, "ann"),
    yield* join(app, "ben"),
    yield* join(app, "cat", "runtime_token"),
  ];
  const { operationId } = yield* ann.send({ to: "group:ben,cat", ...question("gather") });

  const request = yield* receive(ben, "collectiveRequest");
  assert.deepEqual(
    [request.id, request.from, request.to, request.requestedSchema],
    [operationId, "agent:ann", "agent:ann", requestedSchema],
  );
  assert.match(
    renderCollectiveRequest(request, "Write JSON."),
    /^agent:ann asks \(gather\): Which day\?\nAnswer to agent:ann by .*"mon".*\nWrite JSON\.$/,
  );
  yield* ben.send({ to: request.to, ...answer("tue") });
  const { to } = yield* receive(cat, "collectiveRequest");
  yield* cat.send({ to, collectiveResponse: { action: "decline" } });

  const result = yield* receive(ann, "collectiveResult");
  assert.deepEqual([result.id, result.closedBy], [operationId, "settled"]);
  assert.equal(
    renderCollectiveResult(result),
    'Result (gather): Which day?\nagent:ben: {"day":"tue"}\nagent:cat: declined',
  );
});

scenario("an all_gather brings one result to everyone, across a kill -9", function* (app) {
  const [ann, ben, cat] = [
    yield* join(app, "ann"),
    yield* join(app, "ben"),
    yield* join(app, "cat"),
  ];
  yield* ann.send({ to: "group:ben,cat", ...question("all_gather") });
  const { to } = yield* receive(ben, "collectiveRequest");
  assert.equal(to, "group:ann,ben,cat");
  yield* ben.send({ to, ...answer("mon") });

  yield* Effect.promise(() => app.kill().then(() => app.start()));
  yield* receive(cat, "collectiveRequest");
  yield* cat.send({ to, ...answer("tue") });

  const result = yield* receive(ann, "collectiveResult");
  assert.deepEqual(result.outcomes, [
    { member: "agent:ben", outcome: { kind: "answered", content: { day: "mon" } } },
    { member: "agent:cat", outcome: { kind: "answered", content: { day: "tue" } } },
  ]);
  for (const member of [ben, cat])
    assert.deepEqual(yield* receive(member, "collectiveResult"), result);
});

scenario("a deadline closes a question that no one answers", function* (app) {
  const ann = yield* join(app, "ann");
  yield* join(app, "ben");
  yield* ann.send({ to: "agent:ben", ...question("gather", 1) });
  const { outcomes, closedBy } = yield* receive(ann, "collectiveResult");
  assert.deepEqual(
    [closedBy, outcomes],
    ["deadline", [{ member: "agent:ben", outcome: { kind: "no-answer" } }]],
  );
});

scenario("an invalid answer is refused, and leaves the request open", function* (app) {
  const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben")];
  const { operationId } = yield* ann.send({ to: "agent:ben", ...question("gather") });

  const error = yield* Effect.flip(ben.send({ to: "agent:ann", ...answer("sun") }));
  assert.ok(error instanceof CollectiveError);
  assert.equal(error.id, operationId);
  assert.equal(error.failure.kind, "answer-invalid");
  assert.deepEqual(
    error.failure.fields.map(({ field, reason }) => [field, reason]),
    [["day", "invalid"]],
  );
  yield* ben.send({ to: "agent:ann", ...answer("mon") });
  yield* receive(ann, "collectiveResult");
});

scenario("a refused question is an error, or on request an item", function* (app) {
  const ann = yield* join(app, "ann");
  const input = { to: "agent:nobody", ...question("gather") } as const;
  const error = yield* Effect.flip(ann.send(input));
  assert.ok(error instanceof CollectiveError);
  assert.deepEqual(error.failure, {
    kind: "members-unreachable",
    members: [{ member: "agent:nobody", reason: "unknown-agent" }],
  });

  const { operationId } = yield* ann.send(input, { failureDelivery: "inbound" });
  assert.equal((yield* receive(ann, "operationFailed")).id, operationId);
});
