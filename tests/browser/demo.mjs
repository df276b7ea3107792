// The demo, as someone with no keys tries it, and then every console page with something on it.

import assert from "node:assert/strict";
import { finish, inspect, open, press, say, see } from "./browser.mjs";

const link = process.argv[2];
const base = new URL(link).origin;
const page = await open();
await page.goto(link);
await see(page, "made up");

await page.getByRole("link", { name: "Open chat" }).click();
await page.getByLabel("What shall I call you?").fill("Sam");
await press(page, "Start chatting");
await see(page, "I'm The Connector");
await say(page, "/find who could repair a violin?");
await see(page, "Jonas");
await say(page, "/profile I run a small bakery.\nInterests: growing vegetables\nLooking for: a bookkeeper");
await see(page, "someone you might like");
await press(page, "Yes");
await see(page, "both said yes");
await inspect(page, "chat");
await press(page, "Reply");
await say(page, "Hello!");
await see(page, "I am a made-up member");

await page.goto(`${base}/admin/agents`);
await page.getByLabel("The new agent's name").fill("scout");
await press(page, "Add agent");
const settings = JSON.parse(await page.getByRole("region", { name: "the MCP settings" }).innerText());
assert.equal(settings.mcpServers.scout.url, `${base}/agents/scout/mcp`);
await inspect(page, "agent-added");
await page.goto(`${base}/admin/rounds/preview`);
await press(page, "Hold this round");
await see(page, "The round is held");

// By keyboard alone.
await page.goto(`${base}/admin/members`);
for (const key of ["Tab", "Enter", "Tab", "Tab", "Tab"]) await page.keyboard.press(key);
await page.keyboard.type("violin\n");
await page.waitForURL(/q=violin/);
await see(page, "Jonas");

const storageState = await page.context().storageState();
const dark = await open({ storageState, colorScheme: "dark" });
const phone = await open({ storageState, viewport: { width: 375, height: 760 } });
const paths = ["", "members", "members/3", "invites", "introductions", "rounds", "rounds/preview", "safety", "jobs", "agents", "services", "services/ping", "settings"];
for (const [look, window] of Object.entries({ light: page, dark, phone })) {
  for (const path of paths) {
    assert.equal((await window.goto(`${base}/admin/${path}`))?.status(), 200, path);
    await inspect(window, `${path.replace("/", "-") || "overview"}-${look}`);
  }
}

await page.goto(`${base}/admin/safety`);
await page.getByRole("button", { name: /^Ban/ }).click();
await see(page, "Banned.");
await finish();
