import assert from "node:assert/strict";
import { test } from "node:test";

import { MessageTextError, parseMessageText, renderContent, SendInput } from "appliance-client";
import { Either, Schema } from "effect";

const to = "agent:ben";
const requestedSchema = { type: "object", properties: {} };

test("content is rendered a part to a line", () => {
  assert.equal(
    renderContent([
      { type: "text", text: "Look:" },
      { type: "data", value: { size: 1 } },
    ]),
    'Look:\n{"size":1}',
  );
});

test("SendInput refuses what the server would", () => {
  for (const input of [
    { to: "ben", text: "Hello." },
    { to: "agent:be", text: "Hello." },
    { to: "group:ben,", text: "Hello." },
    { to: `group:ben,${"c".repeat(33)}`, text: "Hello." },
    { to, text: " " },
    { to, text: "Hello.", colective: {} },
    { to, text: "Hello.", collectiveResponse: { action: "decline" } },
    { to, text: "When?", collective: { deadline: 60, requestedSchema } },
    { to, text: "When?", collective: { op: "gather", deadline: 0, requestedSchema } },
    { to, collectiveResponse: { action: "accept" } },
  ]) {
    assert.ok(Either.isLeft(Schema.decodeUnknownEither(SendInput)(input)), JSON.stringify(input));
  }
});

test("text becomes a question, an answer or a plain message", () => {
  const parse = (text: string) => Either.merge(parseMessageText(to, text));
  for (const text of ["Hello.", "{not JSON", '{"size":1}', '["action"]', "null"]) {
    assert.deepEqual(parse(text), { to, text });
  }
  for (const op of ["gather", "all_gather"]) {
    assert.deepEqual(parse(JSON.stringify({ [op]: "When?", deadline: 60, requestedSchema })), {
      to,
      text: "When?",
      collective: { op, deadline: 60, requestedSchema },
    });
  }
  assert.deepEqual(parse(' {"action":"decline"}'), {
    to,
    collectiveResponse: { action: "decline" },
  });
  for (const text of ['{"gather":"When?"}', '{"action":"shrug"}', ""]) {
    assert.ok(parse(text) instanceof MessageTextError, text);
  }
});
