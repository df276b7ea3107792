// Posts each form in place, so that a refusal shows beside it and nothing that was typed is lost.

/**
 * Shows why a form's request failed.
 * @param {HTMLFormElement} form
 * @param {string} reason
 */
export function complain(form, reason) {
  // The server speaks of settings by their keys, and the form by their labels.
  const label = (/** @type {string} */ key) => form.querySelector(`label[for="${key}"]`)?.textContent;
  const plain = reason.replace(/^bad value for (\S+) \(from .*?\):/, "$1:").replace(/\b[a-z]+\.[a-z_]+\b/g, (key) => (label(key) ? `“${label(key)}”` : key));
  const notice = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert", textContent: plain });
  form.append(notice);
  notice.scrollIntoView({ block: "nearest" });
}

/**
 * Posts a form's fields. Returns nothing if that failed, and has been shown.
 * @param {HTMLFormElement} form
 * @param {string} address
 * @returns {Promise<Response | undefined>}
 */
export async function post(form, address) {
  form.querySelector("[role=alert]")?.remove();
  const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  const response = await fetch(address, { method: "POST", body }).catch(() => undefined);
  if (response?.ok) return response;
  if (response?.status === 401) location.reload();
  else complain(form, response ? await response.text() : "The server cannot be reached.");
  return undefined;
}

/** @param {Response} response */
async function follow(response) {
  if (response.redirected) return location.assign(response.url);
  // It holds something that is shown only once.
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  document.body.replaceWith(page.body);
  document.querySelector("main")?.focus();
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (!(form instanceof HTMLFormElement) || form.method !== "post" || !button) return;
  event.preventDefault();
  if (button.ariaDisabled || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const label = [...button.childNodes];
  button.ariaDisabled = "true";
  if (button.dataset.busy) button.textContent = button.dataset.busy;
  const response = await post(form, form.action);
  if (response) await follow(response);
  button.ariaDisabled = null;
  button.replaceChildren(...label);
});

document.addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLElement) || !target.matches("[data-copy]") || !target.previousElementSibling) return;
  // Selected too, since plain HTTP has no clipboard.
  getSelection()?.selectAllChildren(target.previousElementSibling);
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(target.previousElementSibling.textContent);
  target.textContent = "Copied";
});

const done = new URLSearchParams(location.search).get("done");
if (done) {
  document.querySelector(`[data-done="${CSS.escape(done)}"]`)?.removeAttribute("hidden");
  history.replaceState(null, "", location.pathname);
}
