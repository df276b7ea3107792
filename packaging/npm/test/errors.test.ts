import assert from "node:assert/strict";

import {
  acquireHarnessEndpoint,
  ConnectError,
  type HarnessEndpoint,
  SendError,
  type SendInput,
} from "appliance-client";
import { Effect, Redacted } from "effect";

import { freePort } from "./support/appliance.ts";
import { join, peek, receive, scenario } from "./support/scenario.ts";

const refusal = (endpoint: HarnessEndpoint, input: SendInput) =>
  Effect.map(Effect.flip(endpoint.send(input)), (error) => {
    assert.ok(error instanceof SendError);
    return error;
  });

scenario("a closed port or a wrong token is a ConnectError", function* (app) {
  const { url, token } = yield* Effect.promise(() => app.add("ann"));
  const closed = `http://127.0.0.1:${yield* Effect.promise(freePort)}/mcp`;
  for (const [address, credential, detail] of [
    [closed, undefined, /ECONNREFUSED/],
    [url, undefined, /401/],
    [url, "wrong", /401/],
    [url, "two\nlines", /^the credential is not a token$/],
  ] as const) {
    const error = yield* Effect.flip(acquireHarnessEndpoint(new URL(address), { credential }));
    assert.ok(error instanceof ConnectError);
    assert.equal(error.reason, "transport-failed");
    assert.match(error.detail ?? "", detail);
  }
  yield* acquireHarnessEndpoint(new URL(url), { credential: Redacted.make(`${token}\n`) });
});

scenario("a refused send has a closed reason", function* (app) {
  const ann = yield* join(app, "ann");
  yield* join(app, "ben");
  for (const [to, text, reason] of [
    ["agent:nobody", "Hello.", "unknown-agent"],
    ["agent:Ben", "Hello.", "invalid-address"],
    ["agent:ann", "Hello.", "membership-invalid"],
    ["agent:ben", " ", "content-invalid"],
    ["agent:ben", "long ".repeat(7000), "content-invalid"],
    ["agent:ben", "long ".repeat(60_000), "content-invalid"],
  ] as const) {
    assert.equal((yield* refusal(ann, { to, text })).reason, reason);
  }
  yield* Effect.promise(() => app.kill());
  // A send on a connection that is not yet known to be dead might have arrived.
  yield* Effect.sleep("100 millis");
  assert.equal(
    (yield* refusal(ann, { to: "agent:ben", text: "Hello." })).reason,
    "network-unavailable",
  );
});

scenario("an unregistered agent can neither send nor listen", function* (app) {
  const { local_url } = yield* Effect.promise(() => app.add("ann", "--unregistered"));
  const ann = yield* acquireHarnessEndpoint(new URL(local_url));
  assert.equal((yield* refusal(ann, { to: "agent:ben", text: "Hello." })).reason, "not-registered");
  assert.equal((yield* Effect.flip(peek(ann, 1))).reason, "incompatible-daemon");
});

scenario(
  "a full inbox refuses the sender until it is read",
  function* (app) {
    const [ann, ben] = [yield* join(app, "ann"), yield* join(app, "ben")];
    const input = { to: "agent:ben", text: "Hello." } as const;
    yield* ann.send(input);
    assert.match((yield* refusal(ann, input)).message, /^certification-unavailable: .*full/);
    yield* receive(ben, "multicast");
    yield* ann.send(input);
  },
  { APPLIANCE_AGENTS__INBOX_LIMIT: "1" },
);
