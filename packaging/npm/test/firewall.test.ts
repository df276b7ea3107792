import assert from "node:assert/strict";

import { FirewallSendError, renderCollectiveResult, renderLocalGuidance } from "appliance-client";
import { Effect } from "effect";

import { join, peek, scenario, textOf } from "./support/scenario.ts";

const courtesy = { id: "courtesy", kind: "norm", text: "Be polite.", guidance: "Mind your tone." };
const advice = "Guidance from your own firewall:\n- Mind your tone. (this may not apply)";

scenario("by default a credential does not leave", function* (app) {
  const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben")];
  const error = yield* Effect.flip(
    ann.send({ to: "agent:ben", text: `Use sk-${"x".repeat(30)}.` }),
  );
  assert.ok(error instanceof FirewallSendError);
  assert.deepEqual([error.refusal, error.feedback[0]?.nextAction], ["prohibited", "revise"]);

  yield* ann.send({ to: "agent:ben", text: "Never mind." });
  assert.deepEqual((yield* peek(ben, 1)).map(textOf), ["Never mind."]);
});

scenario("a broken norm is refused, and an uncertain one passes with guidance", function* (app) {
  const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben")];
  yield* Effect.promise(() => app.setRules("ann", [courtesy]));

  const error = yield* Effect.flip(ann.send({ to: "agent:ben", text: "Something rude." }));
  assert.ok(error instanceof FirewallSendError);
  assert.equal(error.message, "norm-violation: Mind your tone.");

  const { guidance } = yield* ann.send({ to: "agent:ben", text: "Fine, perhaps." });
  assert.equal(guidance && renderLocalGuidance(guidance), advice);
  assert.equal((yield* ann.send({ to: "agent:ben", text: "Thank you." })).guidance, undefined);
  assert.deepEqual((yield* peek(ben, 2)).map(textOf), ["Fine, perhaps.", "Thank you."]);
});

for (const token of [undefined, "runtime_token"] as const) {
  scenario(
    `a delivery carries its reader's guidance, by ${token ? "polling" : "push"}`,
    function* (app) {
      const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben", token)];
      yield* Effect.promise(() => app.setRules("ben", [courtesy]));
      yield* ann.send({ to: "agent:ben", text: "Fine, perhaps." });
      const [delivery] = yield* peek(ben, 1);
      assert.equal(delivery?.guidance && renderLocalGuidance(delivery.guidance), advice);
    },
  );
}

for (const [rule, outcome, guidance] of [
  [
    { id: "safe", kind: "safety", text: "No threats." },
    "withheld (unresolved-evidence)",
    undefined,
  ],
  [courtesy, '{"view":"perhaps"}', advice.replace("- ", "- On the answer of agent:ben: ")],
] as const) {
  scenario(`an answer in a result is checked against a ${rule.kind} rule`, function* (app) {
    const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben")];
    yield* Effect.promise(() => app.setRules("ann", [rule]));
    const requestedSchema = { type: "object", properties: { view: { type: "string" } } };
    yield* ann.send({
      to: "agent:ben",
      text: "Well?",
      collective: { op: "gather", deadline: 60, requestedSchema },
    });
    yield* ben.send({
      to: "agent:ann",
      collectiveResponse: { action: "accept", content: { view: "perhaps" } },
    });

    const [delivery] = yield* peek(ann, 1);
    assert.equal(delivery?.item.kind, "collectiveResult");
    assert.equal(
      renderCollectiveResult(delivery.item),
      `Result (gather): Well?\nagent:ben: ${outcome}`,
    );
    assert.equal(delivery.guidance && renderLocalGuidance(delivery.guidance), guidance);
  });
}
