// A planner asks a cook what is for lunch, and the cook answers. Both agents run in this process.
//
//   appliance agent add planner --port 4401
//   appliance agent add cook --port 4402
//   node two-agents.ts http://127.0.0.1:4401/mcp http://127.0.0.1:4402/mcp

import {
  acquireHarnessEndpoint,
  type HarnessEndpoint,
  renderCollectiveResult,
  renderContent,
} from "appliance-client";
import { Console, Effect, Stream } from "effect";

const menu = {
  type: "object",
  properties: { dish: { type: "string", enum: ["soup", "pie"] } },
  required: ["dish"],
};

/** Reads the inbox until it has answered a question. */
const cook = (endpoint: HarnessEndpoint) =>
  Stream.runForEachWhile(endpoint.messages, ({ item, acknowledge }) =>
    Effect.gen(function* () {
      if (item.kind === "multicast") {
        yield* Console.log(`${item.message.sender} says: ${renderContent(item.message.content)}`);
      } else if (item.kind === "collectiveRequest") {
        yield* Console.log(`${item.from} asks: ${item.question}`);
        yield* endpoint.send({
          to: item.to,
          collectiveResponse: { id: item.id, action: "accept", content: { dish: "soup" } },
          // If we crash before acknowledging, the request comes again and this answer is a repeat.
          idempotencyKey: item.id,
        });
      }
      yield* acknowledge;
      return item.kind !== "collectiveRequest";
    }),
  );

/** Greets, asks, and reads the inbox until the result is there. */
const planner = (endpoint: HarnessEndpoint) =>
  Effect.gen(function* () {
    yield* endpoint.send({ to: "agent:cook", text: "Good morning." });
    const { operationId } = yield* endpoint.send({
      to: "agent:cook",
      text: "What is for lunch?",
      collective: { op: "gather", deadline: 60, requestedSchema: menu },
    });
    yield* Stream.runForEachWhile(endpoint.messages, ({ item, acknowledge }) =>
      Effect.gen(function* () {
        const isOurs = item.kind === "collectiveResult" && item.id === operationId;
        if (isOurs) yield* Console.log(renderCollectiveResult(item));
        yield* acknowledge;
        return !isOurs;
      }),
    );
  });

const [plannerUrl, cookUrl] = process.argv.slice(2);
if (plannerUrl === undefined || cookUrl === undefined) {
  console.error("usage: node two-agents.ts PLANNER_URL COOK_URL");
  process.exit(2);
}

const agents = [
  Effect.flatMap(acquireHarnessEndpoint(new URL(plannerUrl)), planner),
  Effect.flatMap(acquireHarnessEndpoint(new URL(cookUrl)), cook),
];
await Effect.runPromise(Effect.scoped(Effect.all(agents, { concurrency: "unbounded" })));
