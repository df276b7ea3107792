// From the link that a server with no settings prints, through set-up, to two members meeting in the web chat.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { expectRefusal, finish, inspect, open, press, say, see } from "./browser.mjs";

const [link, modelUrl, modelKey, botToken] = process.argv.slice(2);
const page = await open();
await page.goto(link);
await see(page, "Choose a model");
await page.getByLabel("Ollama").check();
await see(page, "OLLAMA_CONTEXT_LENGTH");
await page.getByLabel("OpenAI", { exact: true }).check();
assert.equal(await page.getByLabel("Address").inputValue(), "https://api.openai.com/v1");
await inspect(page, "setup-model");

await page.getByLabel("Address").fill(modelUrl);
await page.getByLabel("Model", { exact: true }).fill("");
await press(page, "List its models");
await see(page, "It offers 2");
await page.getByLabel("Model", { exact: true }).fill(await page.locator("datalist option").first().evaluate((option) => option.textContent ?? ""));
expectRefusal();
await press(page, "Test and save");
await page.getByRole("alert").getByText(/key/).waitFor();
await page.getByLabel("API key").fill(modelKey);
await press(page, "Rehearse");
await see(page, "got 4 of 12 conversations right");
await page.getByText("Is there anyone here who repairs bicycles?").click();
await see(page, "Stuart is a bicycle mechanic");
await inspect(page, "setup-rehearsal");
await press(page, "Test and save");

await page.getByLabel("Bot token").fill("1:wrong");
expectRefusal();
await press(page, "Test and save");
await page.getByRole("alert").getByText(/BotFather/).waitFor();
await inspect(page, "setup-telegram");
await page.getByLabel("Bot token").fill(botToken);
await press(page, "Test and save");

await page.getByLabel("Name", { exact: true }).fill("Harbour <b>Makers</b>");
await page.getByLabel("Who may join").selectOption("invite");
await inspect(page, "setup-community");
await press(page, "Save and finish");
await page.getByRole("img", { name: "QR code" }).waitFor();
await see(page, "https://t.me/Connector_Bot");
await inspect(page, "setup-done");

// The operator's first answer, as it is written, and then a consent tap.
await page.getByRole("link", { name: "Say hello" }).click();
await page.getByLabel("What shall I call you?").fill("Olga");
await press(page, "Start chatting");
await see(page, "I help the people of Harbour <b>Makers</b>");
await say(page, "Tell me slowly");
await page.locator("#draft").getByText("First half").waitFor();
await say(page, "/help");
await see(page, "Peace and quiet");
console.log("the draft was seen");
await page.getByRole("log").getByText("First half. Second half.").waitFor();
await see(page, "Shall I publish this");
await press(page, "Publish");
await see(page, "Others can find you now");
await page.getByRole("button", { name: "Not now" }).waitFor({ state: "detached" });

// A member by invite, on a phone, whose text stays text everywhere.
const markup = "<img src=x onerror=alert(1)> [x](javascript:alert(1)) **not bold**";
const base = new URL(link).origin;
await page.goto(`${base}/admin/invites`);
await press(page, "Make invite");
const invite = await page.getByRole("region", { name: "the web link" }).innerText();
await inspect(page, "invites");
const phone = await open({ viewport: { width: 375, height: 700 }, colorScheme: "dark" });
await phone.goto(invite);
await phone.getByLabel("What shall I call you?").fill("<script>alert(1)</script>");
await inspect(phone, "chat-join");
await phone.keyboard.press("Enter");
await see(phone, "I'm The Connector");
await say(phone, `/profile Welder ${markup}`);
await see(phone, "Published");
await say(phone, `Repeat ${markup} ![picture](http://localhost:1/x.png)`);
await see(phone, "Heard: Repeat <img");
await say(phone, `/send Olga ${markup}`);
await see(phone, "On its way");

// It has waited for her.
await page.goto(`${base}/chat`);
await see(page, markup);
await press(page, "Reply");
await say(page, "Come by on Friday");
await see(phone, "Come by on Friday");
await inspect(phone, "chat-phone");
await phone.getByRole("textbox").fill("/exp");
await phone.getByRole("button", { name: /export get all/ }).click();
const [download] = await Promise.all([phone.waitForEvent("download"), phone.getByRole("link", { name: "Download my data" }).click()]);
assert.match(JSON.parse(await readFile(await download.path(), "utf8")).card[0].summary, /^Welder/);

await page.goto(`${base}/admin/members`);
await page.getByRole("link", { name: "<script>" }).click();
await see(page, markup);
await page.goto(`${base}/admin/settings`);
await page.getByLabel("Day and time").fill("whenever");
expectRefusal();
await press(page, "Save rounds");
await see(page, "as in monday 10:00");
await page.getByLabel("Day and time").fill("friday 18:00");
await press(page, "Save rounds");
await see(page, "Saved, and in force now");

// Each page while it has little or nothing to show.
for (const name of await page.getByRole("navigation").getByRole("link").allInnerTexts()) {
  await page.getByRole("navigation").getByRole("link", { name }).click();
  await page.getByRole("heading", { name, level: 1 }).waitFor();
  await inspect(page, `new-${name.toLowerCase()}`);
}
await press(page, "Sign out");
await see(page, "appliance login");
await inspect(page, "login");
await finish();
