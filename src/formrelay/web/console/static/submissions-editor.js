// The editor. It posts in the background, so that chosen files, and the page itself, outlast whatever the reply is.

const editor = () => document.getElementById("editor");
const parse = async (reply) => new DOMParser().parseFromString(await reply.text(), "text/html");
const SIGNED_OUT = "You are signed out. Sign in again in another tab, then come back and save.";
const NO_REPLY = "No reply came, so it is not known whether this was saved. Try again in a moment: nothing is saved twice.";
const searches = new WeakMap();
let unsaved = false;
let filledOffset = "";

// A page that is fetched with this header leaves the "Saved" message to the one that is shown.
const ask = (address, options) => fetch(address, { headers: { "X-Refresh": "1" }, ...options });

function post(form, button) {
  const body = new FormData();
  const fields = new URLSearchParams();
  for (const [name, value] of new FormData(form, button)) {
    if (typeof value !== "string") value.name && body.append(name, value);
    else (name === "csrf" ? body : fields).append(name, value);
  }
  if (fields.has("do")) for (const name of [...body.keys()]) name === "csrf" || body.delete(name);
  body.append("fields", fields.toString());
  return ask(form.action, { method: "POST", body });
}

async function submit(form, button) {
  let reply = await post(form, button);
  if (reply.status === 403) {
    // After signing in again, the first half of the token is the last session's. The second half still names this page.
    const token = (await parse(await ask(location.href))).querySelector("[name=csrf]");
    form.elements.csrf.value = form.elements.csrf.value.replace(/^[^.]*/, token?.value.split(".")[0] ?? "");
    reply = await post(form, button);
  }
  if (reply.redirected) {
    if (new URL(reply.url).pathname === "/sign-in") return refuse(SIGNED_OUT);
    unsaved = false;
    location.assign(reply.url);
    return true;
  }
  const page = await parse(reply);
  const fresh = page.getElementById("editor");
  if (fresh) replace(form, fresh);
  else refuse(...(page.querySelector("[role=alert]")?.childNodes ?? [NO_REPLY]));
}

function refuse(...words) {
  const notice = document.getElementById("refusal");
  // An earlier try may have been saved, and only the editor's own reply can rule that out.
  notice.querySelector("strong").textContent = "What you typed is still here.";
  notice.querySelector("p").replaceChildren(...words);
  for (const earlier of notice.querySelectorAll("ul, .buttons")) earlier.remove();
  notice.hidden = false;
  editor().inert = false;
  notice.focus();
}

function replace(form, fresh) {
  const chosen = new Map([...form.querySelectorAll("[type=file]")].map((input) => [input.name, input.files]));
  for (const note of fresh.querySelectorAll("[data-without-script]")) note.remove();
  fresh.elements.csrf.value = form.elements.csrf.value; // it stays the same page, which saves only once
  const { scrollX, scrollY } = window;
  form.replaceWith(fresh);
  for (const input of fresh.querySelectorAll("[type=file]")) if (chosen.has(input.name)) input.files = chosen.get(input.name);
  scrollTo(scrollX, scrollY);
  unsaved = true;
  refresh(fresh);
  const place = document.getElementById(fresh.dataset.focus);
  const onward = place?.querySelector(":scope > .finder input, :scope > .buttons button");
  const first = place?.querySelector("input:not([type=hidden]), select, textarea");
  (fresh.querySelector("#conflict, #refusal:not([hidden])") ?? onward ?? first)?.focus();
}

function refresh(root) {
  for (const total of root.querySelectorAll("[data-total]")) {
    const sum = [...total.parentNode.querySelectorAll(".rows input:not([type=hidden])")].reduce((all, box) => all + Number(box.value), 0);
    total.querySelector("output").textContent = Number.isNaN(sum) ? "" : `Now ${Number(sum.toPrecision(15))}.`;
  }
  for (const typed of root.querySelectorAll("select ~ .typed")) {
    typed.hidden = typed.parentNode.querySelector("select").value !== typed.dataset.typedFor;
  }
}

// The offset that the typist's zone had at that time, which in summer may differ from today's. One that was typed stays.
function fillOffset(time) {
  const box = time.form.elements[`${time.name}:offset`];
  if (!box || !time.value || (box.value && box.value !== filledOffset)) return;
  const minutes = -Math.round(new Date(time.value).getTimezoneOffset());
  if (Number.isNaN(minutes)) return;
  const parts = [Math.trunc(minutes / 60), minutes % 60].map((part) => String(Math.abs(part)).padStart(2, "0"));
  box.value = filledOffset = (minutes < 0 ? "-" : "+") + parts.join(":");
}

// Enter moves to the next box, as typists expect, and never saves.
function focusNext(box) {
  const boxes = [...editor().querySelectorAll("input, select, textarea")].filter((each) => each.checkVisibility());
  const sameGroup = (each) => each.type === "radio" && each.name === box.name;
  boxes.slice(boxes.indexOf(box) + 1).find((each) => !sameGroup(each))?.focus();
}

// Percent-encoding, as the server's tokens have it.
const token = encodeURIComponent;

function suggestion(finder, [key, text]) {
  const value = `pick ${finder.dataset.control} ${token(key)} ${token(text)}`;
  const button = Object.assign(document.createElement("button"), { name: "do", value, formNoValidate: true, dir: "auto" });
  button.append(text);
  if (key !== text) button.append(" ", Object.assign(document.createElement("span"), { className: "quiet", textContent: key }));
  return button;
}

async function search(finder) {
  const [box, list, status] = finder.children;
  const words = box.value.trim();
  searches.get(finder)?.abort();
  const { signal } = searches.set(finder, new AbortController()).get(finder);
  list.replaceChildren();
  status.textContent = "";
  box.setCustomValidity("");
  if (!words) return;
  await new Promise((resolve) => setTimeout(resolve, 120));
  const found = new Map();
  try {
    for (let after = "", looked = 0; after !== null && finder.isConnected; ) {
      const reply = await (await fetch(`${finder.dataset.search}&${new URLSearchParams({ q: words, after })}`, { signal })).json();
      for (const [key, text] of reply.found) if (!found.has(key)) found.set(key, list.appendChild(suggestion(finder, [key, text])));
      looked += reply.looked_at;
      const more = reply.more || (reply.continue_at !== null && found.size >= 20);
      after = more ? null : reply.continue_at;
      if (more) status.textContent = "There are more. Keep typing to see fewer.";
      else if (after) status.textContent = `Looked through ${looked.toLocaleString()} so far…`;
      else status.textContent = found.size ? "" : "Nothing matches.";
      box.setCustomValidity(found.has(words) ? "" : "Select one of the results, or clear this box.");
    }
  } catch {
    if (!signal.aborted) status.textContent = "The search does not answer. Type the exact id or key.";
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form !== editor()) return;
  event.preventDefault();
  // A date that is half typed would be posted as none, even by the buttons that skip the browser's checks.
  const unfinished = [...form.elements].find((each) => each.validity.badInput);
  if (unfinished) return unfinished.reportValidity();
  // Nothing can be typed, or saved twice, while the reply that replaces the form is on its way.
  form.inert = true;
  const leaving = await submit(form, event.submitter).catch(() => refuse(NO_REPLY));
  form.inert = leaving === true;
});

document.addEventListener("input", ({ target }) => {
  if (!editor().contains(target)) return;
  unsaved = true;
  if (target.matches(".finder input")) search(target.parentNode);
  if (target.closest(".offer > .typed") && target.value) target.closest(".offer").querySelector(".check input").checked = true;
  if (target.name === "submitted_at") fillOffset(target);
  refresh(target.closest(".question"));
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-leave]")) unsaved = false;
  if (target.matches("[data-leave-blank]")) {
    for (const box of editor().querySelectorAll("[name=blank]")) box.checked = true;
    document.getElementById("save").focus();
  }
  if (!target.matches("[data-move]")) return;
  const offer = target.closest(".offer");
  // Its neighbour is what moves, since an element that is moved loses the focus.
  if (target.dataset.move === "up") offer.after(offer.previousElementSibling ?? "");
  else offer.before(offer.nextElementSibling ?? "");
  offer.querySelector("input").checked = unsaved = true;
});

document.addEventListener("keydown", (event) => {
  const finder = event.target.closest(".finder");
  if (event.isComposing) return;
  if (!finder) {
    if (event.key !== "Enter" || !event.target.matches("#editor input:not([type=file])")) return;
    event.preventDefault();
    return focusNext(event.target);
  }
  const stops = [...finder.querySelectorAll("input, button")];
  const at = stops.indexOf(event.target);
  if (event.key === "ArrowDown") stops[at + 1]?.focus();
  else if (event.key === "ArrowUp") stops[at - 1]?.focus();
  else if (event.key === "Enter" && at === 0) stops[1]?.click();
  else return;
  event.preventDefault();
});

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
addEventListener("pageshow", () => (editor().inert = false));
refresh(editor());
