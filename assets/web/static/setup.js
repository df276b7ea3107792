// The model's step of set-up: a provider fills in its address, its models are offered by name, and one can be rehearsed.

import { post } from "./forms.js";

/** @param {string} id */
const input = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {HTMLFormElement} form */
async function listModels(form) {
  input("found").textContent = "Asking the provider…";
  /** @type {string[] | undefined} */
  const names = await (await post(form, "/admin/setup/models"))?.json();
  input("models").replaceChildren(...(names ?? []).map((name) => new Option(name)));
  input("found").textContent = names ? `It offers ${names.length}. Clear the field above, or type a few letters, to pick one.` : "";
  if (names?.length === 1 && !input("model.name").value) input("model.name").value = names[0];
}

/** @param {DOMStringMap} provider */
function choose({ url = "", model = "", keys = "", note = "" }) {
  input("model.url").value = url;
  if (!input("model.name").disabled) input("model.name").value = model;
  input("models").replaceChildren();
  input("found").textContent = "";
  input("note").textContent = note;
  input("keys").hidden = !keys;
  input("keys").querySelector("a")?.setAttribute("href", keys);
}

let lookAgain = 0;

/**
 * Shows the latest rehearsal, and follows it while it runs.
 * @param {Response | undefined} response
 */
async function showRehearsal(response) {
  const place = input("rehearsal");
  if (response?.ok) place.replaceChildren(...new DOMParser().parseFromString(await response.text(), "text/html").body.children);
  clearTimeout(lookAgain);
  if (place.querySelector("[data-running]") && response?.status !== 401) lookAgain = setTimeout(followRehearsal, 1000);
}

async function followRehearsal() {
  await showRehearsal(await fetch("/admin/rehearsal").catch(() => undefined));
}

const form = input("rehearse")?.form;
if (form) {
  input("list")?.addEventListener("click", () => listModels(form));
  input("rehearse").addEventListener("click", async () => {
    const response = await post(form, "/admin/rehearsal");
    await showRehearsal(response);
    if (response) input("rehearsal").scrollIntoView({ block: "nearest" });
  });
  void followRehearsal();
  form.addEventListener("change", ({ target }) => {
    if (!(target instanceof HTMLInputElement)) return;
    if (target.name === "provider") choose(target.dataset);
    // Not on choosing a provider, which would send it a key that was typed for another.
    if (target.name === "model.key" && input("model.url").value) void listModels(form);
  });
}
