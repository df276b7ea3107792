// The web chat. The server sends every line, the member's own too, so each open page shows the same.

/**
 * @typedef {[number, number]} Target
 * @typedef {{ kind: "member", text: string }} Said
 * @typedef {{ kind: "connector", html: string, choices: { label: string, value: string }[], reply_to: Target | null, has_export: boolean }} Told
 */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [scroller, lines, draft, status, commands, replying] = ["scroller", "lines", "draft", "status", "commands", "replying"].map(element);
const text = /** @type {HTMLTextAreaElement} */ (element("text"));
const menu = [...commands.querySelectorAll("button")];
/** @type {Target | undefined} */
let replyTo;
let statusTimer = 0;
let seenTimer = 0;
/** Each line on the page, with the data that it was made from. @type {Map<number, { row: HTMLElement, data: string }>} */
const shown = new Map();

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 */
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** @param {string | undefined} words */
function note(words = "", lasts = 6000) {
  status.textContent = words;
  clearTimeout(statusTimer);
  if (lasts) statusTimer = setTimeout(() => (status.textContent = ""), lasts);
}

/**
 * @param {string} path
 * @param {object} body
 */
async function post(path, body) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, request).catch(() => undefined);
  if (response?.status === 401) location.reload();
  else if (!response?.ok) note(status.dataset.unsent);
  return response?.ok;
}

/**
 * Keeps the newest in view, unless the reader has scrolled back.
 * @param {() => void} change
 */
function following(change) {
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 120;
  change();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

/** @param {string} words */
function compose(words) {
  text.value = words;
  text.focus();
  offerCommands();
}

/** @param {Target | undefined} target */
function answer(target) {
  replyTo = target;
  replying.hidden = target === undefined;
  text.focus();
}

/**
 * Sends a command that is whole, and otherwise leaves it to be finished.
 * @param {string} command
 */
function run(command) {
  const needsMore = menu.some(({ dataset }) => dataset.command === command && /^ [A-Z]/.test(dataset.arguments ?? ""));
  if (needsMore) compose(`${command} `);
  else void post("/chat/send", { text: command });
}

/**
 * Makes commands and addresses in the Connector's own words work by a click. Quotations are other people's.
 * @param {HTMLElement} words
 */
function enliven(words) {
  const walker = document.createTreeWalker(words, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(/** @type {Text} */ (walker.currentNode));
  for (const node of nodes.filter(({ parentElement }) => !parentElement?.closest("blockquote, pre, a"))) {
    if (node.parentElement?.matches("code")) {
      const example = node.data.replace(/^(\/(?:intro|send|unblock) \S+|\/\w+).*/s, "$1 ");
      if (node.data.startsWith("/")) node.replaceWith(make("button", { textContent: node.data, onclick: () => compose(example) }));
      continue;
    }
    const parts = node.data.split(/(?<=^|\s)(\/[a-z][a-z0-9_]*(?![\w/])|https?:\/\/\S*[\w/])/);
    node.replaceWith(
      ...parts.map((part, index) => {
        if (index % 2 === 0) return part;
        if (part.startsWith("/")) return make("button", { textContent: part, onclick: () => run(part) });
        return make("a", { textContent: part, href: part });
      }),
    );
  }
  for (const link of words.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
}

/** @param {Told} line */
function buttonsOf(line) {
  const buttons = make("div", { className: "buttons" });
  for (const { label, value } of line.choices) {
    buttons.append(make("button", { className: "choice", textContent: label, onclick: () => post("/chat/tap", { choice: value }) }));
  }
  const target = line.reply_to;
  if (target) buttons.append(make("button", { textContent: lines.dataset.reply, onclick: () => answer(target) }));
  if (line.has_export) buttons.append(make("a", { className: "button", textContent: lines.dataset.download, href: "/chat/export", download: "my-data.json" }));
  return buttons;
}

/**
 * Adds a line, or replaces one that has changed.
 * @param {string} data
 */
function show(data) {
  /** @type {{ id: number, at: number, line: Said | Told }} */
  const { id, at, line } = JSON.parse(data);
  const earlier = shown.get(id);
  if (earlier?.data === data) return;
  const row = make("div", { id: `line-${id}`, className: `line ${line.kind}`, title: new Date(at).toLocaleString() });
  const words = row.appendChild(make("div", { className: "words", dir: "auto" }));
  if (line.kind === "member") {
    words.textContent = line.text;
  } else {
    // The server has made it from Markdown, with all markup as text.
    words.innerHTML = line.html;
    enliven(words);
    row.append(buttonsOf(line));
    if (!earlier) draft.hidden = true;
  }
  if (earlier?.row.contains(document.activeElement)) scroller.focus();
  if (earlier) earlier.row.replaceWith(row);
  else lines.append(row);
  shown.set(id, { row, data });
  reportSeen();
}

/**
 * Takes away the lines that have been erased, cleared or withdrawn.
 * @param {number[]} ids
 */
function keep(ids) {
  const kept = new Set(ids);
  for (const [id, { row }] of shown) {
    if (kept.has(id)) continue;
    row.remove();
    shown.delete(id);
  }
}

/** Tells the server how far the member has read. A page in the background has shown them nothing. */
function reportSeen() {
  clearTimeout(seenTimer);
  seenTimer = setTimeout(() => {
    if (document.hidden || shown.size === 0) return;
    const body = JSON.stringify({ line: Math.max(...shown.keys()) });
    void fetch("/chat/seen", { method: "POST", headers: { "content-type": "application/json" }, body }).catch(() => undefined);
  }, 300);
}

function offerCommands() {
  for (const button of menu) button.hidden = !button.dataset.command?.startsWith(text.value.toLowerCase());
  commands.hidden = !text.value.startsWith("/") || menu.every((button) => button.hidden);
}

function listen() {
  const events = new EventSource("/chat/events");
  events.addEventListener("open", () => note());
  events.addEventListener("keep", ({ data }) => keep(JSON.parse(data)));
  events.addEventListener("line", ({ data }) => following(() => show(data)));
  events.addEventListener("notice", ({ data }) => note(JSON.parse(data)));
  events.addEventListener("draft", ({ data }) => {
    /** @type {string | null} */
    const html = JSON.parse(data);
    following(() => {
      draft.hidden = html === null;
      /** @type {Element} */ (draft.firstElementChild).innerHTML = html ?? "";
    });
  });
  events.addEventListener("error", async () => {
    note(status.dataset.offline, 0);
    draft.hidden = true;
    // A browser gives up for good on any status but 200: an ended session, or a proxy's while the server restarts.
    while (events.readyState === EventSource.CLOSED) {
      const page = await fetch("/chat").catch(() => undefined);
      if (page && page.status < 500 && (!text.value || page.status === 401)) return location.reload();
      await new Promise((resolve) => setTimeout(resolve, 3000));
    }
  });
}

element("composer").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [words, target] = [text.value, replyTo];
  if (!words.trim()) return;
  compose("");
  answer(undefined);
  scroller.scrollTop = scroller.scrollHeight;
  if (await post("/chat/send", { text: words, reply_to: target })) return;
  compose(words + text.value);
  answer(target);
});
document.addEventListener("visibilitychange", reportSeen);
text.addEventListener("input", offerCommands);
text.addEventListener("keydown", (event) => {
  if (event.key === "Escape") answer(undefined);
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  text.form?.requestSubmit();
});
replying.querySelector("button")?.addEventListener("click", () => answer(undefined));
for (const button of menu) {
  button.addEventListener("click", () => {
    compose("");
    run(button.dataset.command ?? "");
  });
}
listen();
