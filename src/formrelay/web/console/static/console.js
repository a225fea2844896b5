// What every page gains from script: local times, copy buttons, and parts that keep themselves up to date.

const REFRESH_MILLISECONDS = 2000;
const PRESS_MILLISECONDS = 10_000;
let pressedAt = -Infinity;
const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

function enhance(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    const text = localTime.format(new Date(time.dateTime));
    if ("local" in time.dataset) [time.title, time.textContent] = [time.textContent, text];
    else time.title = text;
  }
  for (const button of root.querySelectorAll("[data-copy]")) button.hidden = !navigator.clipboard;
  for (const box of root.querySelectorAll("[data-select-all]")) box.hidden = false;
}

// Rows and buttons are told apart, so that a selection or the focus never passes to another one.
const identity = (node) => [node.nodeName, node.getAttribute?.("id"), node.getAttribute?.("data-does")].join();

// Changes `shown` into `fresh` in place, which keeps what is checked, opened, selected and focused.
function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || shown.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) shown.setAttribute(name, fresh.getAttribute(name));
    else shown.removeAttribute(name);
  }
  const left = [...shown.childNodes];
  const pairs = [...fresh.childNodes].map((child) => {
    const at = left.findIndex((old) => identity(old) === identity(child));
    return [at < 0 ? null : left.splice(at, 1)[0], child];
  });
  for (const gone of left) gone.remove();
  // Only text and new nodes are moved into place: an element that is moved loses the focus.
  let next = shown.firstChild;
  for (const [old, child] of pairs) {
    const node = old ?? child;
    if (old) morph(old, child);
    if (old?.nodeType === Node.ELEMENT_NODE) {
      while (next && next !== old && next.nodeType !== Node.ELEMENT_NODE) next = next.nextSibling;
    }
    if (node === next) next = next.nextSibling;
    else shown.insertBefore(node, next);
  }
}

async function refresh() {
  const reply = await fetch(location.href, { headers: { "X-Refresh": "1" } });
  if (reply.redirected || reply.status === 404) return location.reload();
  if (!reply.ok) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  // A refresh gives each button a new token, which would make the second click of a double click a new action.
  if (performance.now() < pressedAt + PRESS_MILLISECONDS) return;
  enhance(page);
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    // A list stands still rather than lose a row that is selected or has the focus.
    const inUse = [...part.querySelectorAll("tr[id]:has(:checked, :focus-visible)")];
    if (fresh && inUse.every((row) => page.getElementById(row.id))) morph(part, fresh);
  }
}

async function keepFresh() {
  const started = performance.now();
  if (!document.hidden) {
    document.getElementById("out-of-touch").hidden = await refresh().then(() => true, () => false);
  }
  // A page that is costly to make is asked for less often.
  setTimeout(keepFresh, Math.min(Math.max(REFRESH_MILLISECONDS, 20 * (performance.now() - started)), 10_000));
}

document.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-select-all]")) {
    for (const box of target.closest("table").querySelectorAll("tbody [type=checkbox]")) box.checked = target.checked;
  } else if (target.matches("[data-copy]")) {
    await navigator.clipboard.writeText(target.dataset.copy);
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  }
});

document.addEventListener("submit", () => (pressedAt = performance.now()));

// A page that Back restores from memory counts as a new showing, like one that is loaded again.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  pressedAt = -Infinity;
  if (location.pathname === "/confirm") return location.reload();
  const page = crypto.getRandomValues(new Uint32Array(4)).join("-");
  for (const token of document.querySelectorAll("[name=csrf]")) token.value = `${token.value.split(".")[0]}.${page}`;
});

// A page that shows a new secret is the reply to a POST. Reloading it must not ask to send that again.
const address = document.querySelector("[data-address]")?.dataset.address;
if (address) history.replaceState(null, "", address);

enhance(document);
if (document.querySelector("[data-live]")) setTimeout(keepFresh, REFRESH_MILLISECONDS);
