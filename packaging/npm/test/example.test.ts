import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";

import { Effect } from "effect";

import { scenario } from "./support/scenario.ts";

const example = join(import.meta.dirname, "../examples/two-agents.ts");

scenario("the example runs to its end", function* (app) {
  const { stdout } = yield* Effect.promise(async (signal) => {
    const urls = [(await app.add("planner")).local_url, (await app.add("cook")).local_url];
    return promisify(execFile)(process.execPath, [example, ...urls], { signal });
  });
  assert.deepEqual(stdout.trimEnd().split("\n"), [
    "agent:planner says: Good morning.",
    "agent:planner asks: What is for lunch?",
    "Result (gather): What is for lunch?",
    'agent:cook: {"dish":"soup"}',
  ]);
});
