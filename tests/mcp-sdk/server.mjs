// A server built on the official SDK: over standard streams, or with sessions over HTTP if PORT is set.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const server = new McpServer({ name: "appliance-test", version: "1.0.0" });
server.registerTool("show-env", { description: "Show the environment." }, () => ({
  content: [{ type: "text", text: JSON.stringify(process.env) }],
}));
server.registerTool("crash", { description: "Exit." }, () => process.exit(1));

if (process.env.PORT) {
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  await server.connect(transport);
  const listener = createServer((request, response) => transport.handleRequest(request, response));
  listener.listen(Number(process.env.PORT), "127.0.0.1", () => console.log(JSON.stringify(listener.address())));
  process.stdin.resume().on("end", () => process.exit(0));
} else {
  await server.connect(new StdioServerTransport());
}
