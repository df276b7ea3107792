// A real Chromium in which a console error, a request to another host or a serious accessibility fault fails the run.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

export const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--disable-component-update"],
});
/** @type {string[]} */
const faults = [];
let refusalsDue = 0;

/** The browser logs each 4xx as an error, so a test says when it means to cause one. */
export function expectRefusal() {
  refusalsDue += 1;
}

/** @param {import("playwright-core").BrowserContextOptions} options */
export async function open(options = {}) {
  const page = await (await browser.newContext({ viewport: { width: 1280, height: 860 }, ...options })).newPage();
  page.on("dialog", (dialog) => (dialog.type() === "confirm" ? dialog.accept() : faults.push(`a script ran: ${dialog.message()}`)));
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("request", (request) => new URL(request.url()).hostname === "127.0.0.1" || faults.push(`it loaded ${request.url()}`));
  page.on("console", (message) => {
    if (refusalsDue > 0 && /status of 4\d\d/.test(message.text())) refusalsDue -= 1;
    else if (["error", "warning"].includes(message.type())) faults.push(`${page.url()}: ${message.text()}`);
  });
  return page;
}

/**
 * Checks the page as it stands. With SCREENSHOTS naming a folder, it saves a picture there.
 * @param {Page} page
 * @param {string} name
 */
export async function inspect(page, name) {
  await page.waitForLoadState();
  await page.evaluate(axe.source);
  /** @type {import("axe-core").AxeResults} */
  const { violations } = await page.evaluate("axe.run()");
  for (const { id, impact, nodes } of violations) {
    if (impact === "serious" || impact === "critical") faults.push(`${name}: ${id} at ${nodes[0].html}`);
  }
  if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) faults.push(`${name} is wider than its window`);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
}

/**
 * @param {Page} page
 * @param {string} name
 */
export const press = (page, name) => page.getByRole("button", { name, exact: true }).last().click();

/**
 * @param {Page} page
 * @param {string | RegExp} text
 */
export const see = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();

/**
 * @param {Page} page
 * @param {string} words
 */
export async function say(page, words) {
  await page.getByRole("textbox").fill(words);
  await page.keyboard.press("Enter");
}

export async function finish() {
  await browser.close();
  assert.deepEqual(faults, []);
  assert.equal(refusalsDue, 0);
}
