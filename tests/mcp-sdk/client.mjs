// Uses the server through both generations of the official SDK, and prints what each one saw.
import { Client as Client2, StreamableHTTPClientTransport as Transport2 } from "@modelcontextprotocol/client";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as Transport1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const url = new URL(process.env.MCP_URL ?? "");
const info = { name: "appliance-test", version: "1.0.0" };

/** @param {string} token */
const bearer = (token) => ({ requestInit: { headers: { Authorization: `Bearer ${token}` } } });

/** @param {string} token */
async function connectFirst(token) {
  const [client, transport] = [new Client1(info), new Transport1(url, bearer(token))];
  await client.connect(transport);
  return { client, protocol: transport.protocolVersion };
}

/** @param {string} token */
async function connectSecond(token) {
  const client = new Client2(info, { versionNegotiation: { mode: "auto" } });
  const transport = new Transport2(url, bearer(token));
  await client.connect(transport);
  return { client, protocol: transport.protocolVersion };
}

const reports = [];
for (const connect of [connectFirst, connectSecond]) {
  const { client, protocol } = await connect(process.env.MCP_TOKEN ?? "");
  const { tools } = await client.listTools();
  const found = await client.callTool({ name: "search_users", arguments: { query: "chess" } });
  const wrong = await client.callTool({ name: "search_users", arguments: {} });
  await client.callTool({ name: "send_message_to_user", arguments: { recipient: "Ben", message: "Hello" } });
  await client.close();
  const strangerIsRefused = await connect("wrong").then(
    () => false,
    () => true,
  );
  reports.push({ protocol, tools: tools.length, found: found.content, wrongCallIsError: wrong.isError, strangerIsRefused });
}
console.log(JSON.stringify(reports));
