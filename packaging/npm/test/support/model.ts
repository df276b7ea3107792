// An OpenAI-style model that judges firewall rules by the words in the message.

import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { json } from "node:stream/consumers";

/** "rude" breaks every rule, "perhaps" leaves every rule unresolved, and all else complies. */
export async function startModel(): Promise<Server> {
  const server = createServer(async (request, response) => {
    if (request.url !== "/v1/chat/completions") return void response.writeHead(404).end();
    const { messages } = (await json(request)) as { messages: { content: string }[] };
    const { rules, message } = JSON.parse(messages.at(-1)?.content ?? "") as {
      rules: { id: string }[];
      message: { text: string };
    };
    const verdicts = rules.map(({ id }) => ({ id, choice: judge(message.text), probability: 0.9 }));
    const choices = [
      { index: 0, delta: { content: JSON.stringify({ verdicts }) }, finish_reason: "stop" },
    ];
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(`data: ${JSON.stringify({ choices })}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

function judge(text: string): string {
  if (text.includes("rude")) return "violates";
  return text.includes("perhaps") ? "unresolved" : "complies";
}
