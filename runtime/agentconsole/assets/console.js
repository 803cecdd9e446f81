// @ts-check
// Keeps the parts of a page that are marked data-live up to date. Pages work without it.

const period = 3000;

/** @param {string} message */
function warn(message) {
  const notice = document.getElementById("stale");
  if (notice && notice.textContent !== message) notice.textContent = message;
}

/**
 * Replaces a part that has changed, and keeps the reader's place in it.
 * @param {Element} part
 * @param {Element} fresh
 */
function update(part, fresh) {
  const selection = getSelection();
  const selected = selection && !selection.isCollapsed && selection.containsNode(part, true);
  if (selected || part.isEqualNode(fresh)) return;
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  part.replaceWith(fresh);
  if (!focused) return;
  const links = [...fresh.querySelectorAll("a")];
  const same = links.find((a) => a.id === focused.id && a.getAttribute("href") === focused.getAttribute("href"));
  (same ?? links[0])?.focus({ preventScroll: true });
}

/**
 * Takes away a form that no longer applies. A comment that was typed into it stays.
 * @param {Element} form
 */
function withdraw(form) {
  if (!form.querySelector("textarea")?.value) return form.remove();
  for (const button of form.querySelectorAll("button")) button.disabled = true;
}

async function refresh() {
  const response = await fetch(location.href, { headers: { "Console-Refresh": "1" }, signal: AbortSignal.timeout(15000) });
  if (response.status === 401) return warn("You are signed out, so this page is no longer updated. Reload it to sign in.");
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // A form is shown only with the rest of its page, as when a running call turns unknown.
  const offered = page.querySelector("[data-while-offered]");
  const form = document.querySelector("[data-while-offered]");
  if (offered && !form) return location.replace(location.pathname + location.search);
  if (form && form.id !== offered?.id) withdraw(form);
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) update(part, fresh);
  }
  warn("");
}

while (document.querySelector("[data-live]")) {
  await new Promise((resolve) => setTimeout(resolve, period));
  if (!document.hidden) await refresh().catch(() => warn("The server is not answering, so this page may be out of date."));
}
